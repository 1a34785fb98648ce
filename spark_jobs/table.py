"""A Spark DataFrame as an input. Its rows are converted where they lie, and never pass the driver."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import StructType

from giant_dist.errors import GiantError
from giant_dist.preprocess.readers.files import Rows
from giant_dist.preprocess.readers.tables import InputTable, PartitionedTable, TableSource
from spark_jobs.executor import collect_from_partitions

_FIRST_ROWS = 10_000


@dataclass(frozen=True)
class SparkTable(TableSource):
    frame: DataFrame

    def open(self, name: str, roles: Sequence[str], chosen: Mapping[str, str], item: str = "") -> InputTable:
        """Find the columns from the first rows, as for any table, and take a digest of all their values."""
        names, columns = zip(*_flat_columns(self.frame.schema), strict=True)
        first = self.frame.select(*(column.alias(f"c{at}") for at, column in enumerate(columns))).limit(
            _FIRST_ROWS
        )
        if not (batches := [batch for found in collect_from_partitions(first, list) for batch in found]):
            raise GiantError(f"{name}: it has no rows")
        head = InputTable.of(pa.Table.from_batches(batches).rename_columns(names), name, roles, chosen, item)
        positions = head.layout.positions | head.layout.rivals
        used = self.frame.select(*(columns[at].alias(key) for key, at in positions.items()))
        # A sum does not depend on the order of the rows, and decimals hold it without overflow.
        hashes = functions.xxhash64(*used.columns, *(used[key].isNull() for key in used.columns))
        (digest,) = used.select(functions.sum(hashes.cast("decimal(38, 0)"))).collect()[0]
        version: list[object] = [name, used.schema.simpleString(), str(digest)]
        return PartitionedTable(
            id(self.frame), name, head.layout, head.table, head.sample, version, partial(_scan, used)
        )


def _flat_columns(schema: StructType, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Column]]:
    """Yield each column, and each field of a struct, with its dotted name."""
    for field in schema.fields:
        names = (*path, field.name)
        if isinstance(field.dataType, StructType):
            yield from _flat_columns(field.dataType, names)
        else:
            yield ".".join(names), functions.col(".".join(f"`{each.replace('`', '``')}`" for each in names))


def _scan(frame: DataFrame, task: Callable[[Iterator[Rows]], Any]) -> list[Any]:
    return collect_from_partitions(frame, lambda batches: task(Rows(pa.table(batch)) for batch in batches))
