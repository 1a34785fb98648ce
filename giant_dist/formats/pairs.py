"""Users' tables of (user, item) pairs."""

from typing import Any

import pyarrow as pa

from giant_dist.errors import GiantError

COLUMNS = ("user_id", "item_id")


def pair_ids(pairs: Any) -> tuple[pa.Array, pa.Array]:
    """Both id columns as strings, from a data frame, Arrow table, dict of columns or list of tuples."""
    if isinstance(pairs, list | tuple):
        if any(isinstance(pair, str | dict) or len(pair) != 2 for pair in pairs):
            raise GiantError("a list of pairs must hold (user_id, item_id) tuples")
        pairs = {name: [pair[at] for pair in pairs] for at, name in enumerate(COLUMNS)}
    names = list(getattr(pairs, "column_names", pairs))
    if missing := [name for name in COLUMNS if name not in names]:
        raise GiantError(
            f"the pairs lack {' and '.join(missing)}: their columns are {', '.join(map(str, names))}"
        )
    columns = []
    for name in COLUMNS:
        try:
            column = pa.table({name: pairs[name]})[name].combine_chunks().cast(pa.string())
        except pa.ArrowException:
            raise GiantError(f"{name} must be all strings or all whole numbers") from None
        if column.null_count:
            raise GiantError(f"pair {column.is_null().index(True).as_py() + 1} has no {name}")
        columns.append(column)
    return columns[0], columns[1]
