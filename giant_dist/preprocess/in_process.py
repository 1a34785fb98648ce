"""Preprocessing as a function call, for files and for tables in memory. It needs neither Java nor Spark."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import fields
from typing import Any

from giant_dist.data.dataset import SPLITS, Dataset
from giant_dist.errors import GiantError
from giant_dist.preprocess.executor import StartExecutor
from giant_dist.preprocess.inputs import InputGroups
from giant_dist.preprocess.pipeline import build_dataset
from giant_dist.preprocess.readers.roles import METADATA_ROLES, REVIEW_ROLES
from giant_dist.preprocess.readers.tables import InputTable, is_table, open_table
from giant_dist.preprocess.settings import Settings, parse_integer, parse_settings
from giant_dist.preprocess.thread_executor import ThreadExecutor
from giant_dist.storage.location import Location

OPTION_NAMES = frozenset({*(each.name for each in fields(Settings)), *SPLITS, "partitions", "overwrite"})
"""The options of `giant-dist preprocess`, except those that say how Spark runs."""


def preprocess_in_process(
    reviews: object,
    out: str | os.PathLike[str] | Location,
    meta: object = None,
    is_kept: bool = True,
    start_executor: StartExecutor = lambda _: nullcontext(ThreadExecutor()),
    **options: Any,
) -> Dataset:
    """Write the data set of `reviews` to the folder `out`, and return it.

    `reviews`, `meta` and the options `train`, `valid` and `test` each take a path, a pandas, Polars or Arrow
    table, or a list of those. With `valid` or `test`, the split is given and `reviews` is its training part.
    The other options are the command's. `columns` and `meta_columns` may also be mappings, and `proportions`
    and `rating_scale` numbers.
    """
    if unknown := sorted(options.keys() - OPTION_NAMES):
        raise GiantError(
            f"there is no option {unknown[0]}; the options are {', '.join(sorted(OPTION_NAMES))}"
        )
    groups = _review_groups(reviews, *(_as_list(options.pop(split, None)) for split in SPLITS))
    partitions, overwrite = options.pop("partitions", None), options.pop("overwrite", False)
    if partitions is not None and (partitions := parse_integer("--partitions", partitions)) < 1:
        raise GiantError("--partitions must be 1 or more")
    metadata = _as_list(meta)
    settings = parse_settings(is_split_given=len(groups) > 1, has_metadata=bool(metadata), **options)
    inputs = InputGroups.find(
        [_open_inputs(group, name, REVIEW_ROLES, settings.columns) for name, group in groups.items()],
        _open_inputs(metadata, "meta", METADATA_ROLES, settings.meta_columns, settings.item_column),
        settings,
    )
    folder = Location.of(out)
    build_dataset(inputs, folder, settings, start_executor, partitions, overwrite, is_kept)
    return Dataset.open(folder)


def _review_groups(
    reviews: object, train: list[object], valid: list[object], test: list[object]
) -> dict[str, list[object]]:
    """Return the one group of reviews to split, or the three groups of a given split, by name."""
    given = _as_list(reviews)
    if bool(given) == bool(train):
        raise GiantError("give either reviews, or train (with valid and test, if you have them)")
    groups = {"train": train} if train else {"reviews": given}
    return groups | {"valid": valid, "test": test} if train or valid or test else groups


def _as_list(value: object) -> list[object]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def _open_inputs(
    values: list[object], name: str, roles: Sequence[str], chosen: Mapping[str, str], item: str = ""
) -> list[str | InputTable]:
    """Return each path as a string, and each table with the columns of `roles`."""
    inputs: list[str | InputTable] = []
    for number, value in enumerate(values):
        if isinstance(value, str | os.PathLike | Location):
            inputs.append(str(value))
        elif is_table(value):
            inputs.append(
                open_table(value, f"{name}[{number}]" if len(values) > 1 else name, roles, chosen, item)
            )
        else:
            raise GiantError(
                f"{name} takes paths, or pandas, Polars, Arrow or Spark tables, "
                f"and not a {type(value).__name__}"
            )
    return inputs
