"""What the workers are asked to train."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from giant_dist.config import Config
from giant_dist.data.dataset import Dataset
from giant_dist.storage.location import Location
from giant_dist.storage.model_folder import StoredModel
from giant_dist.training.tracker import Tracker

if TYPE_CHECKING:
    from giant_dist.distributed.world import World


@dataclass(frozen=True)
class WarmStart:
    """The model that a run goes on from."""

    model: StoredModel
    metrics: dict[str, Any]
    """How it did on the rows that are new to it."""
    new_fraction: float
    """The part of the data set's rows that it has not seen."""
    forgotten_users: np.ndarray
    """The data set's numbers of the users whom it has forgotten."""


@dataclass(frozen=True)
class Job:
    dataset: Dataset
    config: Config
    work: Location
    """Checkpoints and finished stages."""
    shared: tuple[Location, ...] = ()
    """Other jobs' `work`, whose finished stages are used, and never written to."""
    sample_users: int = 0
    """If not 0, only this many users take part."""
    stop_file: Location | None = None
    """Training ends with an error once this exists."""
    start: WarmStart | None = None

    @property
    def counts(self) -> dict[str, int]:
        """The data set's counts or, for a sample, an estimate of them."""
        counts = self.dataset.manifest["counts"]
        fraction = min(self.sample_users / counts["users"], 1) or 1
        scaled = {name: round(counts[name] * fraction) or 1 for name in ("users", "kept", "train", "tokens")}
        return counts | scaled | {"items": min(counts["items"], scaled["kept"])} if fraction < 1 else counts


Work = Callable[[Job, "World", Tracker], Any]
"""Runs on every worker. The first worker's result counts."""
Runner = Callable[[Work, Job, Tracker], Any]


def run_in_process(work: Work, job: Job, tracker: Tracker) -> Any:
    from giant_dist.distributed.world import World, choose_device

    return work(job, World(choose_device(job.config.device)), tracker)
