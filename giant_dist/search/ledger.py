"""A search's trials. They are its whole state, so a search that is started again goes on from them."""

import time
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from giant_dist.config import Config
from giant_dist.configure import find_setting
from giant_dist.formats.storage import Location
from giant_dist.search.objective import Metrics, Objective
from giant_dist.search.space import Range, Space

RANDOM_TRIALS = 5


@dataclass
class Trial:
    number: int
    settings: dict[str, Any]
    outcome: Literal["running", "finished", "stopped", "failed"] = "running"
    metrics: Metrics = field(default_factory=dict)
    """On validation data: the latest, and for a finished trial those of the weights that it kept."""
    error: str = ""
    seconds: float = 0


class Ledger:
    def __init__(self, folder: Location, space: Space, objective: Objective, base: Config) -> None:
        self._file, self._folder = folder / "trials.json", folder
        self.space, self.objective, self._base = space, objective, base
        saved: dict[str, Any] = (
            self._file.read_json() if self._file.exists() else {"trials": [], "seconds": 0}
        )
        self.trials = [Trial(**trial) for trial in saved["trials"]]
        self._interrupted = [trial for trial in self.trials if trial.outcome == "running"]
        self._started = time.monotonic() - saved["seconds"]

    @property
    def seconds(self) -> float:
        """Since the search began, without the time between an interruption and its resumption."""
        return time.monotonic() - self._started

    @property
    def finished(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.outcome == "finished"]

    def score(self, metrics: Metrics) -> float:
        return self.objective.score(metrics, [trial.metrics for trial in self.finished])

    def winner(self) -> Trial:
        return max(self.finished, key=lambda trial: self.score(trial.metrics))

    def work_of(self, trial: Trial) -> Location:
        return self._folder / f"trial-{trial.number}"

    def save(self) -> None:
        """Also deletes the weights of every trial that can no longer win."""
        self._file.write_json({"trials": [asdict(trial) for trial in self.trials], "seconds": self.seconds})
        others = [trial.metrics for trial in self.finished]
        for trial in self.trials:
            contends = trial.outcome == "finished" and self.objective.could_win(trial.metrics, others)
            if trial.outcome != "running" and not contends:
                self.work_of(trial).delete()

    def forget(self) -> None:
        self._folder.delete()

    def next_trial(self, most: int) -> Trial | None:
        """An interrupted one, else a new one, until there are `most` or every combination has been tried."""
        if self._interrupted:
            return self._interrupted.pop(0)
        if len(self.trials) >= most or (settings := self._propose()) is None:
            return None
        self.trials.append(Trial(len(self.trials) + 1, settings))
        self.save()
        return self.trials[-1]

    def _propose(self) -> dict[str, Any] | None:
        """Optuna's study is built anew each time, since every score depends on the best RMSE so far."""
        import optuna
        from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

        def distribution(values: list[Any] | Range) -> Any:
            if isinstance(values, list):
                return CategoricalDistribution(values)
            kind: Any = IntDistribution if isinstance(values.low, int) else FloatDistribution
            return kind(values.low, values.high, log=values.log)

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        distributions = {key: distribution(values) for key, values in self.space.items()}
        seed = (self._base.seed * 1000 + len(self.trials)) % 2**32
        sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for trial in self.trials:
            if trial.outcome != "running":
                value = self.score(trial.metrics) if trial.metrics and trial.outcome != "failed" else -1e9
                study.add_trial(
                    optuna.trial.create_trial(params=trial.settings, distributions=distributions, value=value)
                )
        if not self.trials:
            # The settings that `train` would use come first, so that a search never ends below them.
            usual = {key: getattr(*find_setting(self._base, key)[1:3]) for key in self.space}
            study.enqueue_trial({key: value for key, value in usual.items() if value in self.space[key]})
        tried = [trial.settings for trial in self.trials]
        for attempt in range(200):
            if attempt == 3:
                study.sampler = optuna.samplers.RandomSampler(seed)
            settings = {
                key: self._rounded(key, value) for key, value in study.ask(distributions).params.items()
            }
            if settings not in tried:
                return settings
        return None

    def _rounded(self, key: str, value: Any) -> Any:
        """Three digits read better, and no setting is so delicate as to need more."""
        values = self.space[key]
        if isinstance(values, Range) and isinstance(value, float):
            return min(max(float(f"{value:.3g}"), values.low), values.high)
        return value
