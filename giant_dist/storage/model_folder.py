"""The model folder, which is enough by itself to recommend and explain."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from giant_dist.errors import GiantError
from giant_dist.storage.arrays import Arrays, load_arrays
from giant_dist.storage.components import WEIGHTS, Components
from giant_dist.storage.folder import MANIFEST, Kind, Manifest
from giant_dist.storage.generations import generation_name, generation_of
from giant_dist.storage.large_files import group_segments, join_segments
from giant_dist.storage.location import Location
from giant_dist.storage.migrations import is_early_model_file, read_early_model, read_early_weights

CONFIG = "config.yaml"
METRICS = "metrics.json"
CURVES = "curves.json"
SEARCH = "search.json"
REPORT = "report.html"
REPORT_MARK = b'<meta name="generator" content="giant-dist">'


def is_report(file: Location) -> bool:
    if not file.info().is_file:
        return False
    with file.open() as stream:
        return REPORT_MARK in stream.read(200)


MODEL = Kind(
    noun="model",
    format="giant-dist-model",
    version=3,
    entries=(CONFIG, METRICS, CURVES, SEARCH),
    has_generations=True,
    was_written=is_early_model_file,
    derived_files=lambda folder: [REPORT] if is_report(folder / REPORT) else [],
)


@dataclass(frozen=True)
class StoredModel:
    """The files of the one model that `manifest` describes. Get one from `read_model`."""

    folder: Location
    manifest: Manifest

    @property
    def generation(self) -> Location:
        """The folder that holds the components."""
        number = generation_of(self.manifest)
        return self.folder / generation_name(number) if number else self.folder

    @property
    def bytes_to_fetch(self) -> int:
        """How much of an object store must be copied before the model can answer."""
        if self.folder.is_local:
            return 0
        files = [name for name in MODEL.files(self.folder, self.manifest) if f"/{WEIGHTS}/" not in name]
        sizes = self.folder.filesystem.get_file_info([(self.folder / name).path for name in files])
        return sum(each.size or 0 for each in sizes)

    @property
    def _is_early(self) -> bool:
        return bool(self.manifest["format_version"] < MODEL.version)

    def read_components(self) -> tuple[Manifest, Components]:
        """Return the manifest as the current format has it, and map the arrays that serving reads."""
        if self._is_early:
            return read_early_model(self.folder, self.manifest)
        listed = self.manifest["components"].items()
        return self.manifest, {name: load_arrays(self.generation / name, arrays) for name, arrays in listed}

    def read_component(self, name: str) -> Arrays:
        """Map one component's arrays, if the model has it. The model must be of the current format."""
        listed = self.manifest["components"]
        return load_arrays(self.generation / name, listed[name]) if name in listed else {}

    def read_weights(self, only: str | None = None) -> Components:
        """Map the weights of each component that has any, or `only` the one weight of that name."""
        if self._is_early:
            return read_early_weights(self.folder, self.manifest, only)
        names: dict[str, list[str]] = {}
        for file in group_segments(self.manifest["files"]):
            if found := re.fullmatch(rf"[^/]+/([^/]+)/{WEIGHTS}/(.+)\.npy", file):
                if only not in (None, found[2]):
                    continue
                names.setdefault(found[1], []).append(found[2])
        return {name: load_arrays(self.generation / name / WEIGHTS, arrays) for name, arrays in names.items()}

    def read_json(self, name: str) -> Any:
        return self._read_entry(name, Location.read_json)

    def read_entries(self) -> dict[str, bytes]:
        """Return the small files beside the manifest, such as `metrics.json`."""
        names = [name for name in MODEL.files(self.folder, self.manifest) if name in MODEL.entries]
        return {name: self._read_entry(name, Location.read_bytes) for name in names}

    def _read_entry[Content](self, name: str, read: Callable[[Location], Content]) -> Content:
        """A new model's small files are moved out of its generation just after the manifest is written."""
        try:
            return read(self.generation / name)
        except OSError:
            if not (self.folder / name).exists():
                raise GiantError(f"the model at {self.folder} is incomplete: it lacks {name}") from None
            return read(self.folder / name)

    def check_not_swapped(self) -> None:
        """Refuse a folder that has been deleted and trained anew, which uses the same paths again."""
        current = MODEL.manifest_in(self.folder) or {}
        same_paths = generation_of(current) <= generation_of(self.manifest)
        if (same_paths and current.get("job") != self.manifest["job"]) or not self.generation.exists():
            raise GiantError(f"the model at {self.folder} was replaced while it was in use: run this again")

    def copy_to(self, target: Location, entries: bool = True) -> "StoredModel":
        """Copy the model to a disk, without the user's own files. `entries` includes the small files."""
        files = group_segments(MODEL.files(self.folder, self.manifest))
        for name, segments in files.items():
            if name not in MODEL.entries:
                join_segments([self.folder / segment for segment in segments], target / name)
            elif entries:
                (target / name).write_bytes(self._read_entry(name, Location.read_bytes))
        manifest = self.manifest | {"files": list(files)}
        (target / MANIFEST).write_json(manifest)
        return StoredModel(target, manifest)


def read_model[Content](folder: Location, read: Callable[[StoredModel], Content]) -> Content:
    """Return what `read` makes of one whole model, even if the model is replaced meanwhile."""
    return MODEL.read(folder, lambda manifest: read(StoredModel(folder, manifest)))
