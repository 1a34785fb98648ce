"""How long and how fast a task trains, and how far it has got."""

import math
from dataclasses import dataclass, field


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
    stop_share: float = 1.0
    """The share of the steps that is taken."""

    @property
    def last_step(self) -> int:
        return math.ceil(self.stop_share * self.steps)

    def next_validation(self, step: int) -> int:
        return min((step // self.validate_every + 1) * self.validate_every, self.last_step)

    def rate(self, step: int) -> float:
        rise = min((step + 1) / (self.warm_up * self.steps + 1), 1)
        return self.learning_rate * rise * (1 - step / self.steps if self.decay else 1)


@dataclass
class Progress:
    step: int = 0
    kept_step: int = 0
    kept_score: float | None = None
    best_score: float | None = None
    misses: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    totals: dict[str, float] = field(default_factory=dict)
    """The loss and its terms, summed over the steps since the last validation."""

    def add(self, terms: dict[str, float]) -> None:
        self.step += 1
        self.totals = {name: self.totals.get(name, 0) + value for name, value in terms.items()}

    def take_means(self) -> dict[str, float]:
        steps = self.step - (self.history[-1]["step"] if self.history else 0)
        totals, self.totals = self.totals, {}
        return {f"train_{name}": total / steps for name, total in totals.items()}

    def is_over(self, schedule: Schedule) -> bool:
        return self.step >= schedule.last_step or 0 < schedule.patience <= self.misses

    def record(self, metrics: dict[str, float], schedule: Schedule) -> None:
        self.history.append({"step": self.step, **metrics})
        if self.step < min(schedule.first_candidate, schedule.last_step):
            return
        score = metrics.get(schedule.objective)
        sign = 1 if schedule.maximize else -1
        gain = 0.0 if score is None or self.best_score is None else sign * (score - self.best_score)
        self.misses = 0 if gain >= 0 else self.misses + 1
        if gain >= 0:
            self.best_score = score
        if gain >= -schedule.tolerance:
            self.kept_step, self.kept_score = self.step, score
