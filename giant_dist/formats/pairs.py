"""Users' lists of ids, and tables of (user, item) pairs."""

from collections.abc import Iterable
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
    return _strings(pairs[COLUMNS[0]], COLUMNS[0], "pair"), _strings(pairs[COLUMNS[1]], COLUMNS[1], "pair")


def id_list(ids: Any, name: str) -> pa.Array:
    """The distinct ids as strings, in order, from one id or from any collection of them."""
    if isinstance(ids, str) or not isinstance(ids, Iterable):
        return pa.array([str(ids).encode(errors="replace")], pa.string())
    return _strings(ids if isinstance(ids, pa.Array | pa.ChunkedArray) else list(ids), name, "entry").unique()


def _strings(ids: Any, name: str, noun: str) -> pa.Array:
    try:
        column = pa.table({name: ids})[name].combine_chunks().cast(pa.string())
    except pa.ArrowException:
        raise GiantError(f"{name} must be all strings or all whole numbers") from None
    if column.null_count:
        raise GiantError(f"{noun} {column.is_null().index(True).as_py() + 1} has no {name}")
    return column
