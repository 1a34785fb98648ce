"""The one training loop. It runs in a single process, or on every worker of a distributed run."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import reduce
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from giant_dist.distributed.snapshots import ShardOffset
from giant_dist.distributed.world import World
from giant_dist.errors import GiantError
from giant_dist.storage.location import Location
from giant_dist.training.checkpoint_timer import CheckpointTimer
from giant_dist.training.checkpoints import Checkpoints
from giant_dist.training.cuda_graphs import StepGraphs
from giant_dist.training.data_parallel import DataParallel
from giant_dist.training.dropout import KeyedDropout, seeded_global_generators
from giant_dist.training.optimizer import Adam
from giant_dist.training.prefetch import Prefetcher
from giant_dist.training.schedule import Progress, Schedule
from giant_dist.training.tracker import Tracker


class Task(Protocol):
    """A model together with its data and its schedule."""

    schedule: Schedule

    @property
    def model(self) -> nn.Module:
        """The network. `model(batch)` returns a dict of scalars, of which `loss` is minimised.

        The global batch's loss is the mean of the workers' losses. For dropout, see `training.dropout`.
        """

    @property
    def shard_offsets(self) -> Mapping[str, ShardOffset]:
        """Where this worker's shard starts, for each weight that is sharded among the workers.

        A sharded sparse table must receive the sum of the workers' gradients, as it does through
        `World.all_to_all`. A sharded dense weight must receive the gradient of the global batch's loss.
        """

    def batch(self, step: int) -> Any:
        """Return this worker's slice of the step's global batch, a function of the seed and the step."""

    def validate(self) -> dict[str, float]:
        """Return the same metrics on every worker, or none if there are no validation rows.

        The loop calls this with the model in eval mode, and without gradients.
        """


class Trainer:
    """Trains a task's model with Adam. Every worker makes one, and calls its methods together."""

    def __init__(self, task: Task, world: World) -> None:
        self.task, self.world = task, world
        self.optimizer = Adam(task.model, task.schedule.l2, world, task.shard_offsets)
        self._prefetcher = Prefetcher(task.batch, world.device)
        self._parallel = DataParallel(task.model, {*self.optimizer.tables, *task.shard_offsets}, world)
        self._dropouts = [module for module in task.model.modules() if isinstance(module, KeyedDropout)]
        self._graphs = StepGraphs(self._update, world.device) if task.schedule.cuda_graphs else None

    def step(self, step: int) -> dict[str, Tensor]:
        """Train on the batch of `step`, counted from 0, and return this worker's loss terms."""
        with self._prefetcher.batch(step) as batch:
            return self.learn(batch, step)

    def learn(self, batch: Any, step: int) -> dict[str, Tensor]:
        """Do what `step` does, on a given batch. With one worker, nothing here waits for the GPU."""
        model, schedule = self.task.model, self.task.schedule
        if not model.training:
            model.train()
        if self._graphs:
            return self._graphs(batch, step + 1, schedule.learning_rate_at(step))
        for layer, dropout in enumerate(self._dropouts):
            dropout.start_step(schedule.seed, step, layer)
        with seeded_global_generators(schedule.seed, step, self.world):
            return self._update(batch, step + 1, schedule.learning_rate_at(step))

    def _update(self, batch: Any, number: int | Tensor, learning_rate: float | Tensor) -> dict[str, Tensor]:
        with torch.enable_grad(), self.optimizer.recording_lookups():
            terms = self._parallel.forward_backward(batch)
        self.optimizer.step(number, learning_rate, self.task.schedule.max_gradient_norm)
        return {name: value.detach() for name, value in terms.items()}

    def fit(
        self,
        name: str,
        tracker: Tracker,
        folder: Location,
        checkpoint_seconds: float,
        stop_file: Location | None = None,
    ) -> Progress:
        """Train to the end of the schedule, from the latest checkpoint in `folder` if there is one.

        The model is left with its best weights, in eval mode, and holding no gradients. If `stop_file`
        appears, training ends with a `GiantError`.
        """
        task, schedule, world = self.task, self.task.schedule, self.world
        weights = task.model.state_dict()
        checkpoints = Checkpoints(folder, weights, self.optimizer.moments, task.shard_offsets, world)
        progress = self._resume(name, checkpoints, tracker)
        timer = CheckpointTimer(progress.step, checkpoint_seconds, world)
        while not progress.is_over(schedule):
            if stop_file and world.from_main(stop_file.exists):
                raise GiantError(f"{name}: stopped at step {progress.step}")
            validation_step = schedule.next_validation(progress.step)
            stop = min(progress.step + timer.steps_until_check, validation_step)
            self._train_until(stop, name, progress, tracker)

            if progress.step == validation_step:
                metrics = progress.take_means() | self._validate(progress.step)
                progress.record(metrics, schedule)
                tracker.log(name, progress.step, metrics)
                if progress.kept_step == progress.step:
                    checkpoints.mark_best()

            timer.reached(progress.step)
            if estimate := timer.estimate_remaining(schedule.steps):
                tracker.say(f"{name}: {estimate}")
            if timer.checkpoint_due and not progress.is_over(schedule):
                checkpoints.save(progress.step, asdict(progress))
                timer.saved()
        task.model.load_state_dict(checkpoints.best)
        task.model.eval()
        return progress

    def _resume(self, name: str, checkpoints: Checkpoints, tracker: Tracker) -> Progress:
        """Restore the latest checkpoint and return its progress, or return that of a new run."""
        saved = checkpoints.latest()
        if saved is None:
            return Progress()
        if self.world.size > 1:
            # DDP rearranges its bucket after its first step, which changes the order of its sums. One
            # discarded step gives it the arrangement that an unbroken run would have.
            self.step(0)
        checkpoints.restore(saved)
        progress = Progress(**saved.facts)
        tracker.say(f"{name}: resuming at step {progress.step}")
        return progress

    def _train_until(self, stop: int, name: str, progress: Progress, tracker: Tracker) -> None:
        """Take the steps before `stop`. Their losses are read only afterwards, since reading one waits."""
        step_terms = []
        for step in range(progress.step, stop):
            step_terms.append(self.step(step))
            tracker.advance(step + 1, self.task.schedule.steps)
        values = [value for terms in step_terms for value in terms.values()]
        local = torch.stack(values).view(len(step_terms), -1).double().cpu().numpy()
        for means in reduce(np.add, self.world.gather(local)) / self.world.size:
            if not np.isfinite(means).all():
                raise GiantError(
                    f"{name}: the loss is not finite at step {progress.step + 1}: lower learning_rate"
                )
            progress.add(dict(zip(step_terms[0], means.tolist(), strict=True)))

    def _validate(self, step: int) -> dict[str, float]:
        self.task.model.eval()
        with torch.no_grad(), seeded_global_generators(self.task.schedule.seed, step, self.world):
            return self.task.validate()
