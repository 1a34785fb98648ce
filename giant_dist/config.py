"""A run's settings: the general ones, and a section for each family of models.

Each model's folder declares its own section. `pipeline/configure.py` puts them together.
"""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import yaml

INCIDENTAL = ("device", "layout", "cuda_graphs", "memory_gb", "checkpoint_seconds")


class Within(NamedTuple):
    low: float
    high: float


Count = Annotated[int, Within(1, 10**9)]
CountOrZero = Annotated[int, Within(0, 10**9)]
Width = Annotated[int, Within(1, 4096)]
Positive = Annotated[float, Within(1e-9, 1e6)]
Weight = Annotated[float, Within(0, 1e6)]


@dataclass
class Settings:
    """The base of a section. The line under each field is its entry in the manual's reference."""

    section: ClassVar[str]
    paper: ClassVar[Mapping[str, Any]] = {}
    """The values that `--preset paper` gives."""
    derived: ClassVar[tuple[str, ...]] = ()
    """The settings whose values a run may derive or tune. A stage's facts give those that it `used`."""

    def implied_defaults(self) -> Mapping[str, Any]:
        """Return the defaults that follow from the values chosen so far."""
        return {}

    def unused_on(self, dataset: Mapping[str, Any]) -> Mapping[str, str]:
        """Return the settings that cannot act on the data set with this manifest, each with the reason."""
        return {}


@dataclass
class Config:
    """A section is also an attribute, as in `config.giant.k`."""

    sections: dict[str, Settings] = field(default_factory=dict)
    model: str = "auto"
    """`auto` is GIANT for data with text, else tuned biases."""
    ranker: str = "auto"
    """What ranks for a model that only rates. `auto` is `boosted`."""
    rater: Literal["auto", "best", "model"] = "auto"
    """With `best`, tuned biases rate if they win on validation data. `auto` is that unless `model` is set."""
    repeats: bool = False
    """Whether lists may hold what the user has had. If not, recall leaves out held-out repeats."""
    seed: Annotated[int, Within(0, 2**32 - 1)] = 0
    """Seeds the weights, batches, noise and K-Means."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` takes a GPU if there is one."""
    precision: Literal["auto", "bfloat16", "float32", "float64"] = "auto"
    """`bfloat16` rounds only the tables that are gathered from. `auto` does so where it is faster."""
    word_vectors: str = ""
    """A GloVe text file. With one, sentences are chosen by the paper's method."""
    validation_sample: Count = 5000
    """Users, or pairs, that validation scores during training."""
    evaluation_users: Count = 50_000
    """Users whose full ranking the final metrics score."""
    explanation_sample: CountOrZero = 500
    """Held-out reviews that explanations are scored against."""
    max_steps: CountOrZero = 0
    """Steps that a stage takes at most. Its schedules shrink to fit. 0 sets no limit."""
    layout: Literal["auto", "rows", "columns"] = "auto"
    """How workers divide LightGCN's embeddings. `auto` is by rows where that fits in memory."""
    cuda_graphs: bool = False
    """Whether one GPU replays GIANT's small steps from CUDA graphs. It has yet to run on a GPU."""
    memory_gb: Weight = 0.0
    """What each worker has, on its GPU if it uses one. 0 finds that out."""
    checkpoint_seconds: Weight = 120.0
    """Time between checkpoints."""

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["sections"][name]
        except KeyError:
            raise AttributeError(name) from None

    @property
    def float_type(self) -> str:
        """The type of weights and sums."""
        return "float64" if self.precision == "float64" else "float32"

    def limit(self, steps: int) -> int:
        """Return `steps`, or `max_steps` if that is set and lower."""
        return min(steps, self.max_steps or steps)

    def with_section(self, settings: Settings) -> "Config":
        return replace(self, sections=self.sections | {settings.section: settings})

    def to_dict(self) -> dict[str, Any]:
        """Return the settings as a file holds them."""
        general = asdict(self)
        sections = general.pop("sections")
        return general | sections

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.to_dict(), sort_keys=False)

    def outcome(self) -> dict[str, Any]:
        """Return the settings that decide what is trained, as opposed to where and how safely."""
        return {name: value for name, value in self.to_dict().items() if name not in INCIDENTAL}


def flatten(settings: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield each value with its full name, such as `giant.k`."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from ((f"{key}.{name}", inner) for name, inner in flatten(value))
        else:
            yield str(key), value
