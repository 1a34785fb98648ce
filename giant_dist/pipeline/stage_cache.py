"""The `FitContext` of a run, which stores the result of each stage.

A stage hands its result on through storage: each worker writes its part, and later reads what it needs.
"""

import gc
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from giant_dist.data.dataset import SPLITS
from giant_dist.distributed.node_copy import per_node
from giant_dist.distributed.snapshots import Snapshot
from giant_dist.distributed.splits import read_splits
from giant_dist.distributed.world import World
from giant_dist.evaluation.held_out import Validation
from giant_dist.models.context import FitContext, Result
from giant_dist.models.spec import WEIGHT_PREFIX
from giant_dist.pipeline.allocator import release_freed_memory
from giant_dist.pipeline.job import Job
from giant_dist.storage.arrays import Arrays, save_pieces
from giant_dist.storage.location import Location, digest
from giant_dist.storage.model_folder import MODEL
from giant_dist.training.checkpoints import blocks_of, load_tensors
from giant_dist.training.loop import Task, Trainer
from giant_dist.training.numbered import numbered_weights
from giant_dist.training.tracker import Tracker

RESULT, TRAINED_WEIGHTS, _CHECKPOINTS = "result", "weights", "checkpoints"
_PASS_PREFIXES = ("", "with_valid_", "refit_")
"""These name the curves of a pass, by the last split that it trains on."""


@dataclass(frozen=True)
class Refit:
    """What a later pass over more rows takes from the passes before it."""

    last_split: int
    """The number of the last split that joins the training rows."""
    rated: bool
    choices: dict[str, Any]
    stages: dict[str, Location]
    """The folder of each stage's latest result, by its title."""
    effort: float = 1
    """Scales the steps and the learning rate."""


class StageCache(FitContext):
    """A stage's result is stored under a digest of all that it depends on.

    A run that is started again therefore skips what is finished, and never meets the results or the
    checkpoints of other data or settings.
    """

    validator: Validation

    def __init__(self, job: Job, world: World, tracker: Tracker, refit: Refit | None = None) -> None:
        config, last_split = job.config, refit.last_split if refit else None
        splits = read_splits(
            job.dataset, world, job.sample_users, last_split, job.start.forgotten_users if job.start else None
        )
        if refit:
            splits.rated = refit.rated  # Ratings that only held-out rows have come too late to be tuned for.
        super().__init__(job.dataset, splits, config, tracker, Validation(splits, config))
        self.job, self.refit = job, refit
        self.curves: dict[str, list[dict[str, float]]] = {}
        self.choices: dict[str, Any] = dict(refit.choices) if refit else {}
        """What validation data has chosen in the stages so far."""
        self.used_settings: dict[str, Any] = {}
        """The values that the stages so far have derived or tuned."""
        self.results: dict[str, Snapshot] = {}
        """The results of the stages so far, by their digests."""
        self.stages: dict[str, Location] = dict(refit.stages) if refit else {}
        """The folder of each stage's latest result, by its title."""
        self._running: tuple[Location, Location | None] | None = None
        """The running stage's folder, and its folder in the pass before."""
        self._common_key = (
            *(MODEL.version, job.dataset.fingerprint, job.sample_users, config.seed, config.precision),
            *(config.validation_sample, config.max_steps, config.repeats, last_split),
        )

    def refit_through(self, split: str) -> Refit:
        """Return what the next pass needs, which also trains on the splits up to this one."""
        return Refit(SPLITS.index(split), self.splits.rated, self.choices, self.stages)

    def release(self) -> None:
        """Let go of the rows and of all that was made from them, before the next pass reads its own."""
        vars(self).clear()
        gc.collect()  # The splits refer to themselves, and would otherwise stay through the next pass.
        release_freed_memory()

    def cached(self, title: str, settings: object, compute: Callable[[], Result]) -> Snapshot:
        earlier = self.refit.stages.get(title) if self.refit else None
        key = digest(title, self._common_key, settings, earlier and earlier.name)
        if key not in self.results:
            assert self._running is None, f"{title} is begun inside another stage"
            self.tracker.begin(title)
            places = [work / key / RESULT for work in (self.job.work, *self.job.shared)]
            finished = self.world.from_main(lambda: next(filter(Snapshot.exists, places), None))
            if not finished:
                self._run(self.job.work / key, earlier, compute)
            self.stages[title] = (finished or places[0]).parent
            result = self.results[key] = Snapshot(finished or places[0])
            self.curves |= result.facts.get("curves", {})
            self.choices |= result.facts["choices"]
            self.used_settings = result.facts.get("used", {}) | self.used_settings
            self.tracker.end("already trained" if finished else result.facts["note"])
        return self.results[key]

    def _run(self, folder: Location, earlier: Location | None, compute: Callable[[], Result]) -> None:
        """Compute a stage, and store its result in `folder`."""
        earlier_choices = set(self.choices)
        self._running, self.earlier = (folder, earlier), Snapshot(earlier / RESULT) if earlier else None
        try:
            arrays, facts = compute()
        finally:
            self._running = self.earlier = None
        facts["choices"] = {name: self.choices[name] for name in self.choices.keys() - earlier_choices}
        Snapshot.save(folder / RESULT, arrays.items(), facts, self.world)
        del arrays
        self.world.from_main((folder / _CHECKPOINTS).delete)
        release_freed_memory()

    def choose[Choice](self, name: str, decide: Callable[[], Choice]) -> Choice:
        if not self.refit:
            self.choices[name] = decide()
        return cast(Choice, self.choices[name])

    def chosen(self, name: str) -> Any:
        return self.choices[name]

    def train(self, name: str, task: Task) -> dict[str, Any]:
        assert self._running, f"{name} is trained outside a stage"
        (folder, earlier), seconds = self._running, self.config.checkpoint_seconds
        weights = {key: (each, task.shard_offsets.get(key)) for key, each in task.model.state_dict().items()}
        if earlier and self.refit:
            load_tensors(Snapshot(earlier / TRAINED_WEIGHTS), weights)
            task.schedule = task.schedule.continuation(self.choices[name], self.refit.effort)
        label = _PASS_PREFIXES[self.splits.last_split or 0] + name
        release_freed_memory()
        progress = Trainer(task, self.world).fit(
            label, self.tracker, folder / _CHECKPOINTS, seconds, self.job.stop_file
        )
        release_freed_memory()
        facts = {"numbered_by": numbered_weights(task.model)}
        Snapshot.save(folder / TRAINED_WEIGHTS, blocks_of(weights, self.world), facts, self.world)
        if not earlier:
            self.choices[name] = progress.kept_step / task.schedule.steps
        note = (
            f"{progress.step:,} more steps"
            if earlier
            else f"step {progress.kept_step:,} of {progress.step:,} kept"
        )
        if progress.kept_score is not None:
            note += f", {task.schedule.objective} {progress.kept_score:.4f}"
        kept = next(point for point in progress.history if point["step"] == progress.kept_step)
        return {"note": note, "curves": {label: progress.history}, "kept": kept}

    def serving_arrays(self, result: Snapshot) -> Arrays:
        names = [name for name in result if not name.startswith(WEIGHT_PREFIX)]
        if self.world.size == 1:
            return {name: result[name] for name in names}

        def copy(folder: Path | None) -> None:
            for name in names if folder else ():
                save_pieces(Location.of(f"{folder}/{name}.npy"), result.shape(name), result.pieces(name))

        return per_node(self.world, copy)
