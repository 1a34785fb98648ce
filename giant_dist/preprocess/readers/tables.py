"""Tables in memory as inputs: pandas, Polars, Arrow, and any other that offers Arrow's C stream interface.

Neither pandas nor Polars is imported here. A table goes through the same column detection and cleaning as a
file, so the same rows give the same data set.
"""

import hashlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from giant_dist.errors import GiantError
from giant_dist.preprocess.columns.layout import Layout, TableColumns, match_layout
from giant_dist.preprocess.readers import records
from giant_dist.preprocess.readers.files import BLOCK_BYTES, InputFile, Rows
from giant_dist.preprocess.readers.parquet import flatten

SAMPLE_ROWS = 1000

_Column = tuple[str, Callable[[str, int | None], pa.ChunkedArray]]
"""A column's name, and a function that reads it, given its role and how many rows are wanted."""


@dataclass(frozen=True)
class InputTable:
    """The columns of a caller's table that have a role. Two are equal if they come from the same table."""

    identity: int
    name: str = field(compare=False)
    layout: Layout = field(compare=False)
    table: pa.Table = field(compare=False, repr=False)
    """It has a column for each role and each rival."""
    sample: pa.Table = field(compare=False, repr=False)
    """The first rows of the unused columns, if a role has found no column."""
    version: list[object] = field(compare=False)
    """It changes when the content does."""

    @classmethod
    def of(
        cls, frame: object, name: str, roles: Sequence[str], chosen: Mapping[str, str], item: str = ""
    ) -> "InputTable":
        """Read `roles` from a table, which error messages call `name`. Other columns may hold anything."""
        try:
            if not (columns := list(_pandas_columns(frame) if _is_pandas(frame) else _arrow_columns(frame))):
                raise GiantError("it has no columns")
            names, readers = zip(*columns, strict=True)
            layout = match_layout(TableColumns(names), roles, chosen, item)
            table = pa.table(
                {key: readers[at](key, None) for key, at in (layout.positions | layout.rivals).items()}
            )
            unused = layout.unused if layout.unclaimed and "user" in roles else {}
            sample = pa.table({key: readers[at](key, SAMPLE_ROWS) for key, at in unused.items()})
        except (GiantError, pa.ArrowException) as error:
            raise GiantError(f"{name}: {error}") from None
        return cls(id(frame), name, layout, table, sample, [name, _content_hash(table)])

    def __str__(self) -> str:
        return self.name

    def uncompressed_bytes(self) -> int:
        return int(self.table.nbytes)

    def read(self) -> Iterator[Rows]:
        """Stream the rows in blocks of about the size that a file's have."""
        block_rows = BLOCK_BYTES // (self.table.nbytes // max(len(self.table), 1) + 256) + 1
        for start in range(0, len(self.table), block_rows):
            yield Rows(self.table.slice(start, block_rows))


Scan = Callable[[Callable[[Iterator[Rows]], Any]], list[Any]]
"""Calls a task on the rows of each partition, wherever that lies, and returns the tasks' results."""


@dataclass(frozen=True, eq=False)
class PartitionedTable(InputTable):
    """A table on a cluster. `table` has only its first rows, and `scan` reaches all of them."""

    scan: Scan

    def first_rows(self) -> InputTable:
        """Return the part of it that can be sent to a task."""
        return InputTable(self.identity, self.name, self.layout, self.table, self.sample, self.version)


Input = InputFile | InputTable


class TableSource(ABC):
    """A table that opens itself, as one on a cluster must."""

    @abstractmethod
    def open(self, name: str, roles: Sequence[str], chosen: Mapping[str, str], item: str = "") -> InputTable:
        """Take the arguments of `InputTable.of`."""


def open_table(
    table: object, name: str, roles: Sequence[str], chosen: Mapping[str, str], item: str = ""
) -> InputTable:
    if isinstance(table, TableSource):
        return table.open(name, roles, chosen, item)
    return InputTable.of(table, name, roles, chosen, item)


def is_table(value: object) -> bool:
    return isinstance(value, TableSource) or _is_pandas(value) or hasattr(value, "__arrow_c_stream__")


def _is_pandas(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame)


def _arrow_columns(frame: object) -> Iterator[_Column]:
    table = flatten(
        frame if isinstance(frame, pa.Table) else pa.RecordBatchReader.from_stream(frame).read_all()
    )
    for name, column in zip(table.column_names, table.columns, strict=True):
        yield name, partial(lambda column, _, rows: _plain_column(column[:rows]), column)


def _pandas_columns(frame: Any) -> Iterator[_Column]:
    """Yield a frame's columns. Named index levels count, as they do in Parquet, and so do the keys of dicts.

    Columns are converted one by one, since pandas' own conversion fails on mixed values in any of them.
    """
    columns = [(str(name), values) for name, values in frame.items()]
    for level, name in enumerate(frame.index.names):
        if name is not None and str(name) not in dict(columns):
            columns.append((str(name), frame.index.get_level_values(level).to_series()))
    for name, values in columns:
        first = values.iloc[:SAMPLE_ROWS].dropna().tolist() if values.dtype == object else []
        if first and all(isinstance(cell, dict) for cell in first):
            for key in dict(each for cell in first for each in records.fields_of(cell)):
                yield f"{name}.{key}", partial(_from_dicts, values, key)
        else:
            yield name, partial(_from_pandas, values)


def _from_dicts(values: Any, key: str, role: str, rows: int | None) -> pa.ChunkedArray:
    cells = [records.cell_text(_python_value(records.field(cell, key)), role) for cell in values.iloc[:rows]]
    return pa.chunked_array([cells], pa.large_string())


def _from_pandas(values: Any, role: str, rows: int | None) -> pa.ChunkedArray:
    """Return a Series as an Arrow column.

    Arrow would take a number among datetimes for microseconds, and a period for its ordinal. So Python
    objects other than strings are read as their text, like the values of a JSON file.
    """
    values = values.iloc[:rows]
    if values.dtype != object or sys.modules["pandas"].api.types.infer_dtype(values) == "string":
        try:
            column = pa.array(values, from_pandas=True)
            if not isinstance(column.type, pa.BaseExtensionType):
                return _plain_column(pa.chunked_array(column if hasattr(column, "chunks") else [column]))
        except (pa.ArrowException, TypeError, UnicodeError):
            pass
    cells = zip(values.tolist(), values.isna().tolist(), strict=True)
    texts = [
        None if is_missing else records.cell_text(_python_value(cell), role) for cell, is_missing in cells
    ]
    return pa.chunked_array([texts], pa.large_string())


def _python_value(cell: object) -> object:
    """Return an array or a tuple as a list, and bytes as text."""
    if isinstance(cell, np.ndarray | list | tuple):
        return [_python_value(entry) for entry in cell]
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else cell


def _plain_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the column without dictionaries and string views, for which Arrow lacks many kernels."""
    if pa.types.is_dictionary(column.type):
        plain = _plain_type(column.type)
        return pa.chunked_array(
            [part.dictionary.cast(plain).take(part.indices) for part in column.chunks], plain
        )
    return column.cast(_plain_type(column.type))


def _plain_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _plain_type(kind.value_type)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.large_list(_plain_type(kind.value_type))
    return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(kind, kind)


def _content_hash(table: pa.Table) -> str:
    content = hashlib.sha256(table.schema.serialize())
    for batch in table.to_batches(1 << 14):
        content.update(batch.serialize())
    return content.hexdigest()
