"""Arrays saved for a run that may be interrupted: checkpoints, and the results of finished stages."""

from dataclasses import dataclass
from typing import Any

from giant_dist.formats.arrays import Arrays, load_arrays, save_arrays
from giant_dist.formats.storage import Location

_FACTS = "facts.json"
_KEPT_CHECKPOINTS = 2


@dataclass(frozen=True)
class Snapshot:
    arrays: Arrays
    facts: dict[str, Any]

    def save(self, folder: Location) -> None:
        """The facts go last: without them the folder does not count."""
        save_arrays(folder, self.arrays)
        (folder / _FACTS).write_json(self.facts)

    @classmethod
    def load(cls, folder: Location) -> "Snapshot":
        return cls(load_arrays(folder), (folder / _FACTS).read_json())

    @staticmethod
    def exists(folder: Location) -> bool:
        return (folder / _FACTS).exists()


def checkpoints_in(folder: Location) -> list[Location]:
    """The complete checkpoints, oldest first."""
    return [child for child in folder.children() if Snapshot.exists(child)]


def save_checkpoint(folder: Location, step: int, snapshot: Snapshot) -> None:
    snapshot.save(folder / f"step-{step:012}")
    kept = checkpoints_in(folder)[-_KEPT_CHECKPOINTS:]
    for child in folder.children():
        if child not in kept:
            child.delete()
