"""What the user asks of Ray. Free of Ray itself, so that the command line loads quickly."""

from dataclasses import dataclass

from giant_dist.errors import GiantError


@dataclass(frozen=True)
class Request:
    workers: int = 1
    min_workers: int | None = None
    """If given, the run may also start on this many."""
    retries: int = 5
    patience: int = 600
    """Seconds to wait for a silent worker, or for missing nodes."""

    def __post_init__(self) -> None:
        if self.fewest > self.workers:
            raise GiantError(f"--min-workers {self.min_workers} is more than --workers {self.workers}")

    @property
    def fewest(self) -> int:
        """The workers on which a run still goes on."""
        return self.min_workers or (self.workers + 1) // 2
