"""The table files that commands take and write."""

import tempfile
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.parquet as pq

from giant_dist.console import stage
from giant_dist.errors import GiantError
from giant_dist.formats.pairs import COLUMNS
from giant_dist.formats.storage import Location

_MARK = {b"written_by": b"giant-dist"}


def read_pairs(path: str) -> pa.Table:
    """`user_id` and `item_id` of a file in any form that preprocess reads. No row may be lost."""
    from spark_jobs.readers.files import InputFile
    from spark_jobs.readers.layout import detect_layout
    from spark_jobs.readers.values import ReviewCleaner

    file, cleaner = InputFile(Location.of(path)), ReviewCleaner(None, None)
    if not file.location.exists() or file.location.is_dir():
        raise GiantError(f"no pairs file at {path}")
    try:
        layout = detect_layout(file, ("user", "item"), {})
        parts = [cleaner.clean(rows) for rows in layout.format.read(file, layout.positions)]
    except GiantError as error:
        cause = str(error).partition(". ")[0]
        raise GiantError(f"{path}: {cause}. Pairs need a header with user_id and item_id") from None
    if rejects := [reject for part in parts for reject in part.rejects]:
        raise GiantError(f"{path}: {rejects[0].problem} in the row {rejects[0].row.strip()[:80]!r}")
    if blank := cleaner.dropped.total():
        raise GiantError(f"{path}: the user or the item is blank in {blank} of its rows")
    tables = [part.table.select(COLUMNS) for part in parts]
    return (
        pa.concat_tables(tables) if tables else pa.schema(dict.fromkeys(COLUMNS, pa.string())).empty_table()
    )


def write_result(path: str, tables: Iterable[pa.Table], rows: int, overwrite: bool) -> None:
    """Write one Parquet file of about `rows` rows. It appears only once it is whole."""
    out = Location.of(path)
    if out.exists() and not _is_result(out):
        raise GiantError(f"{out} is not a result of giant-dist, and is never replaced: choose another --out")
    if out.exists() and not overwrite:
        raise GiantError(f"{out} exists: add --overwrite to replace it")
    out.parent.mkdir()
    beside = out.parent.path if out.is_local else None
    with (
        stage(f"Writing {path}") as progress,
        tempfile.TemporaryDirectory(prefix=".giant-dist-", dir=beside) as scratch,
    ):
        draft, done, writer = Location.of(scratch) / out.name, 0, None
        for table in tables:
            writer = writer or pq.ParquetWriter(draft.path, table.schema.with_metadata(_MARK))
            writer.write_table(table)
            done += len(table)
            progress.update(done, rows, f"{done:,} rows")
        if writer:
            writer.close()
        (draft.move_to if out.is_local else draft.copy_to)(out)


def _is_result(file: Location) -> bool:
    try:
        return not file.is_dir() and pq.read_schema(file.path, filesystem=file.filesystem).metadata == _MARK
    except pa.ArrowInvalid:
        return False
