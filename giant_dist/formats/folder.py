"""Output folders that are complete or plainly not: the manifest is written last."""

from dataclasses import dataclass
from typing import Any

from giant_dist.errors import GiantError
from giant_dist.formats.storage import Location

MANIFEST = "manifest.json"
_WORK = "unfinished"
_LITTER = {".DS_Store", "Thumbs.db"}

Manifest = dict[str, Any]


@dataclass(frozen=True)
class Kind:
    """A kind of folder that the project writes."""

    noun: str
    format: str
    version: int
    entries: tuple[str, ...]
    """Every name that may stand beside the manifest. Nothing else in the folder is ever deleted."""

    def manifest_in(self, folder: Location) -> Manifest | None:
        """The manifest, if `folder` is a finished folder of this kind."""
        if not (folder / MANIFEST).exists():
            return None
        try:
            manifest = (folder / MANIFEST).read_json()
        except ValueError:
            return None
        return manifest if isinstance(manifest, dict) and manifest.get("format") == self.format else None

    def marker_in(self, folder: Location) -> Location:
        """The folder that exists while a command is at work in `folder`."""
        return folder / _WORK / self.format

    def open(self, folder: Location) -> Manifest:
        """The manifest of a folder that is about to be read."""
        if not folder.exists():
            raise GiantError(f"no {self.noun} at {folder}: the folder does not exist")
        manifest = self.manifest_in(folder)
        if manifest is None and self.marker_in(folder).exists():
            raise GiantError(
                f"the {self.noun} at {folder} is incomplete: it has no {MANIFEST} yet. "
                "Run the command that wrote it again to resume"
            )
        if manifest is None:
            inside = (
                [child for child in folder.children() if self.manifest_in(child)] if folder.is_dir() else []
            )
            hint = f"; did you mean {inside[0]}?" if inside else ""
            raise GiantError(
                f"{folder} is not a complete {self.noun}: it has no {self.noun} {MANIFEST}{hint}"
            )
        if manifest["format_version"] > self.version:
            raise GiantError(
                f"the {self.noun} at {folder} has format version {manifest['format_version']}, and this "
                f"giant-dist reads up to {self.version}: upgrade giant-dist"
            )
        if missing := [name for name in manifest["entries"] if not (folder / name).exists()]:
            raise GiantError(f"the {self.noun} at {folder} is incomplete: it lacks {', '.join(missing)}")
        return manifest


class Output:
    """A folder that one command writes.

    `job` is a digest of the command's inputs and settings. If `done`, the folder already holds that
    job's result. Otherwise: `begin()`, write the entries under `target`, `commit()`. What is kept
    under `work` survives an interruption, and goes with the commit.
    """

    def __init__(self, folder: Location, kind: Kind, job: str, overwrite: bool) -> None:
        self.folder, self.kind, self.job = folder, kind, job
        self.work = kind.marker_in(folder)
        self._replacement = self.work / "replacement"
        if folder.exists() and not folder.is_dir():
            raise GiantError(f"{folder} is a file: choose another --out")
        if (self._replacement / MANIFEST).exists():
            self._swap()
        finished = kind.manifest_in(folder)
        self.done = finished is not None and finished.get("job") == job and not overwrite
        if finished and not self.done and not overwrite:
            raise GiantError(
                f"{folder} already holds a {kind.noun} made from other input or settings: "
                "add --overwrite to replace it, or choose another --out"
            )
        held = {child.name for child in folder.children()} - _LITTER
        if not finished and not self.work.exists() and held and not self._is_bare(held):
            raise GiantError(
                f"{folder} holds files that are not a giant-dist {kind.noun}, and is never replaced: "
                "choose another --out"
            )
        self.target = self._replacement if finished else folder

    def _is_bare(self, held: set[str]) -> bool:
        """Whether a command was killed while it made its very first folder."""
        return held == {_WORK} and self.work.parent.is_dir() and not self.work.parent.children()

    def begin(self) -> None:
        self.work.mkdir()
        self._replacement.delete()
        for name in self.kind.entries:
            (self.target / name).delete()
        self.target.mkdir()

    def commit(self, facts: Manifest) -> Manifest:
        manifest = {
            "format": self.kind.format,
            "format_version": self.kind.version,
            "job": self.job,
            "entries": [name for name in self.kind.entries if (self.target / name).exists()],
            **facts,
        }
        (self.target / MANIFEST).write_json(manifest)
        if self.target == self.folder:
            self.work.parent.delete()
        else:
            self._swap()
        return manifest

    def _swap(self) -> None:
        """Put a complete replacement in place. Safe to run again after a kill at any point."""
        manifest = (self._replacement / MANIFEST).read_json()
        (self.folder / MANIFEST).delete()
        for name in self.kind.entries:
            new, old = self._replacement / name, self.folder / name
            if name not in manifest["entries"]:
                old.delete()
            elif new.exists():
                # On an object store a move ends by deleting its source piece by piece, so a
                # marker says when the old entry has gone and what stands there is the new one.
                cleared = self._replacement / f"cleared-{name}"
                if not cleared.exists():
                    old.delete()
                    cleared.write_bytes(b"")
                new.move_to(old)
        (self.folder / MANIFEST).write_json(manifest)
        (self._replacement / MANIFEST).delete()
        self.work.parent.delete()
