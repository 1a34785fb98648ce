"""Parquet results, which appear only once they are whole and replace nothing but their own kind."""

import tempfile
from collections.abc import Iterable, Mapping

import pyarrow as pa
import pyarrow.parquet as pq

from giant_dist.errors import GiantError
from giant_dist.formats.storage import Location

MARK = {b"written_by": b"giant-dist"}
_SUCCESS, _UNFINISHED = "_SUCCESS", "giant-dist-unfinished"


def _is_result(place: Location) -> bool:
    if place.is_dir():
        return all(
            child.name == _SUCCESS or (not child.is_dir() and _is_result(child)) for child in place.children()
        )
    try:
        return (
            pq.read_schema(place.path, filesystem=place.filesystem).metadata or {}
        ).items() >= MARK.items()
    except pa.ArrowInvalid:
        return False


def check_replaceable(out: Location, overwrite: bool) -> None:
    if out.exists() and not _is_result(out):
        raise GiantError(f"{out} is not a result of giant-dist, and is never replaced: choose another --out")
    whole = (out / _SUCCESS).exists() if out.is_dir() else out.exists()
    if whole and not overwrite:
        raise GiantError(f"{out} exists: add --overwrite to replace it")


def unfinished(out: Location, job: str) -> Location:
    """The folder for a job's parts, beside `out`. Those of other jobs go."""
    work = out.parent / f"{out.name}.{_UNFINISHED}" / job
    for other in work.parent.children():
        if other != work:
            other.delete()
    return work


def write_file(out: Location, tables: Iterable[pa.Table], facts: dict[bytes, bytes]) -> None:
    if out.is_dir():
        raise GiantError(f"{out} is a folder: name a file")
    out.parent.mkdir()
    with tempfile.TemporaryDirectory(
        prefix=".giant-dist-", dir=out.parent.path if out.is_local else None
    ) as scratch:
        draft, writer = Location.of(scratch) / out.name, None
        for table in tables:
            writer = writer or pq.ParquetWriter(draft.path, table.schema.with_metadata(MARK | facts))
            writer.write_table(table)
        if writer:
            writer.close()
        (draft.move_to if out.is_local else draft.copy_to)(out)


def replace_folder(out: Location, files: list[Location], facts: Mapping[str, str]) -> None:
    """The folder counts once it has `_SUCCESS`, as Spark's do."""
    if not out.is_local:
        (out / _SUCCESS).delete()
        out.delete()
        for file in files:
            file.copy_to(out / file.name)
        (out / _SUCCESS).write_json(facts)
        return
    parts = files[0].parent
    for draft in set(parts.children()) - set(files):  # A kill may have left one.
        draft.delete()
    (parts / _SUCCESS).write_json(facts)
    out.delete()
    parts.move_to(out)
