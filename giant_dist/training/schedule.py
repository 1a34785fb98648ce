"""A task's training schedule, and its progress through it."""

import math
from dataclasses import dataclass, field, replace

CONTINUED_FRACTION, CONTINUED_WARM_UP = 0.25, 0.1


@dataclass(frozen=True)
class Schedule:
    steps: int
    validate_every: int
    """The number of steps between validations."""
    learning_rate: float
    decay: bool
    """Whether the learning rate falls linearly to zero over the steps."""
    objective: str
    """The validation metric that picks the best weights."""
    maximize: bool
    warm_up: float = 0.0
    """The fraction of the steps over which the learning rate rises from zero."""
    l2: float = 0.0
    """Adam's weight decay. It is added to the gradient, after any clipping."""
    patience: int = 0
    """Training stops after this many validations in a row that are worse than the best. 0 never stops it."""
    first_candidate: int = 0
    """Weights after fewer steps than this are never picked."""
    tolerance: float = 0.0
    """Later weights are picked over earlier ones unless they are worse than the best by more than this."""
    continues: bool = False
    """Whether training goes on from weights that have been through a whole schedule."""
    continued_rate: float = 1.0
    """The fraction of the learning rate at which training goes on with new rows."""
    max_gradient_norm: float | None = None
    """The limit on the norm of all of a step's gradients together. None turns clipping off."""
    seed: int = 0
    """The seed of the dropout masks. Pass the run's seed if the model has dropout."""
    cuda_graphs: bool = False
    """Whether steps are replayed from CUDA graphs. That needs one GPU, and a model without dropout."""

    def continuation(self, trained_fraction: float, effort: float = 1) -> "Schedule":
        """Return the schedule that takes in new rows, after so much of this one gave the best weights.

        `effort` scales both its length and its learning rate.
        """
        steps = math.ceil(effort * CONTINUED_FRACTION * trained_fraction * self.steps)
        return replace(
            self,
            steps=steps,
            validate_every=steps,
            learning_rate=effort * self.learning_rate * self.continued_rate,
            warm_up=CONTINUED_WARM_UP,
            first_candidate=0,
            continues=True,
        )

    def next_validation(self, step: int) -> int:
        """Return the first number of steps above `step` at which the model is validated."""
        return min((step // self.validate_every + 1) * self.validate_every, self.steps)

    def learning_rate_at(self, step: int) -> float:
        warm_up_factor = min((step + 1) / (self.warm_up * self.steps + 1), 1)
        decay_factor = 1 - step / self.steps if self.decay else 1
        return self.learning_rate * warm_up_factor * decay_factor


@dataclass
class Progress:
    """The state of the loop, which a checkpoint stores beside the weights."""

    step: int = 0
    """The number of steps taken."""
    kept_step: int = 0
    """The step whose weights are picked. Within the schedule's tolerance, it may follow the best one."""
    kept_score: float | None = None
    best_score: float | None = None
    misses: int = 0
    """The number of validations since the best one."""
    history: list[dict[str, float]] = field(default_factory=list)
    """The step and the metrics of each validation."""
    totals: dict[str, float] = field(default_factory=dict)
    """The loss and its terms, summed over the steps since the last validation."""

    def add(self, terms: dict[str, float]) -> None:
        """Count one step with these loss terms."""
        self.step += 1
        self.totals = {name: self.totals.get(name, 0) + value for name, value in terms.items()}

    def take_means(self) -> dict[str, float]:
        """Return the means of the loss terms since the last validation, and reset their totals."""
        last_validation = self.history[-1]["step"] if self.history else 0
        totals, self.totals = self.totals, {}
        return {f"train_{name}": total / (self.step - last_validation) for name, total in totals.items()}

    def is_over(self, schedule: Schedule) -> bool:
        return self.step >= schedule.steps or 0 < schedule.patience <= self.misses

    def record(self, metrics: dict[str, float], schedule: Schedule) -> None:
        """Record a validation, and decide whether to keep the current weights.

        Without a score, as when there are no validation rows, the latest weights are kept.
        """
        self.history.append({"step": self.step, **metrics})
        if self.step < min(schedule.first_candidate, schedule.steps):
            return
        score = metrics.get(schedule.objective)
        improvement = 0.0
        if score is not None and self.best_score is not None:
            improvement = score - self.best_score if schedule.maximize else self.best_score - score
        if improvement >= 0:
            self.best_score, self.misses = score, 0
        else:
            self.misses += 1
        if improvement >= -schedule.tolerance:
            self.kept_step, self.kept_score = self.step, score
