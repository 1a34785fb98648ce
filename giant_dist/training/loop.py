"""The one training loop: in process, or on every worker of a distributed run."""

import math
import time
from dataclasses import asdict, dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from giant_dist.errors import GiantError
from giant_dist.formats.storage import Location
from giant_dist.training.feed import Feed
from giant_dist.training.memory import keep_freed_memory
from giant_dist.training.optimizer import Adam, table_names
from giant_dist.training.snapshots import Snapshot, checkpoints_in, save_checkpoint
from giant_dist.training.tracking import Tracker
from giant_dist.training.world import World


@dataclass(frozen=True)
class Schedule:
    steps: int
    validate_every: int
    learning_rate: float
    decay: bool
    objective: str
    """The validation metric that picks the best weights."""
    maximize: bool
    warm_up: float = 0.0
    """The share of the steps over which the rate rises from zero."""
    l2: float = 0.0
    patience: int = 0
    first_candidate: int = 0
    """Weights after fewer steps than this are never picked."""
    tolerance: float = 0.0
    """Later weights are picked over earlier ones unless they are worse than the best by more than this."""

    def rate(self, step: int) -> float:
        rise = min((step + 1) / (self.warm_up * self.steps + 1), 1)
        return self.learning_rate * rise * (1 - step / self.steps if self.decay else 1)


class Task(Protocol):
    """A model with its data. `model(batch)` returns scalars, of which `loss` is minimised."""

    @property
    def model(self) -> nn.Module: ...
    @property
    def schedule(self) -> Schedule: ...

    def batch(self, step: int) -> Any:
        """This worker's slice of the step's global batch."""

    def validate(self) -> dict[str, float]:
        """The same metrics on every worker; none if there are no validation rows."""


@dataclass
class Progress:
    step: int = 0
    kept_step: int = 0
    kept_score: float | None = None
    best_score: float | None = None
    misses: int = 0
    history: list[dict[str, float]] = field(default_factory=list)

    def record(self, metrics: dict[str, float], schedule: Schedule) -> None:
        self.history.append({"step": self.step, **metrics})
        if self.step < schedule.first_candidate:
            return
        score = metrics.get(schedule.objective)
        sign = 1 if schedule.maximize else -1
        gain = 0.0 if score is None or self.best_score is None else sign * (score - self.best_score)
        self.misses = 0 if gain >= 0 else self.misses + 1
        if gain >= 0:
            self.best_score = score
        if gain >= -schedule.tolerance:
            self.kept_step, self.kept_score = self.step, score


class Trainer:
    def __init__(self, task: Task, world: World) -> None:
        keep_freed_memory()
        self.task, self.world = task, world
        self.optimizer = Adam(task.model, task.schedule.l2, world)
        self._feed, self._forward = Feed(task.batch, world.device), task.model
        if world.size > 1:
            # NCCL cannot reduce sparse gradients, so the optimiser exchanges the tables' rows itself.
            ignored = table_names(task.model)
            DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(task.model, ignored)
            self._forward = DistributedDataParallel(task.model, init_sync=False, broadcast_buffers=False)

    def step(self, step: int) -> dict[str, Tensor]:
        with self._feed.batch(step) as batch:
            return self.learn(batch, step)

    def learn(self, batch: Any, step: int) -> dict[str, Tensor]:
        """With one worker, nothing here waits for the GPU."""
        terms = self._forward(batch)
        terms["loss"].backward()
        self.optimizer.step(step + 1, self.task.schedule.rate(step))
        return {name: value.detach() for name, value in terms.items()}

    def fit(self, name: str, tracker: Tracker, checkpoints: Location, checkpoint_seconds: float) -> Progress:
        """Train from the last checkpoint, if there is one, and leave the best weights in the model."""
        schedule, world, weights = self.task.schedule, self.world, self.task.model.state_dict()
        best = {key: value.to("cpu", copy=True) for key, value in weights.items()}
        state = {**weights, **self.optimizer.moments, **{f"{key}.best": value for key, value in best.items()}}
        progress = Progress()
        if found := world.from_leader(lambda: checkpoints_in(checkpoints)):
            saved = Snapshot.load(found[-1])
            progress = Progress(**saved.facts)
            for key, value in state.items():
                value.copy_(torch.tensor(saved.arrays[key]))
            tracker.say(f"{name}: resuming at step {progress.step}")

        saved_at = time.monotonic()
        while progress.step < schedule.steps and not 0 < schedule.patience <= progress.misses:
            steps = range(progress.step, min(progress.step + schedule.validate_every, schedule.steps))
            totals: dict[str, Tensor] = {}
            for step in steps:
                totals = {key: value + totals.get(key, 0) for key, value in self.step(step).items()}
                tracker.advance(step + 1, schedule.steps)
            means = world.mean(torch.stack(list(totals.values())) / len(steps)).tolist()
            if not all(map(math.isfinite, means)):
                raise GiantError(f"{name}: the loss is not finite by step {steps.stop}: lower learning_rate")
            metrics = {f"train_{key}": value for key, value in zip(totals, means, strict=True)}
            metrics |= self.task.validate()
            progress.step = steps.stop
            progress.record(metrics, schedule)
            tracker.log(name, progress.step, metrics)
            if progress.kept_step == progress.step:
                for key, value in best.items():
                    value.copy_(weights[key])
            if world.leads and time.monotonic() - saved_at >= checkpoint_seconds:
                arrays = {key: value.cpu().numpy() for key, value in state.items()}
                save_checkpoint(checkpoints, progress.step, Snapshot(arrays, asdict(progress)))
                saved_at = time.monotonic()
        self.task.model.load_state_dict(best)
        return progress
