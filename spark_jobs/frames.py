"""Preprocessing as a function call, which runs on Spark if any of its inputs is a Spark DataFrame."""

import os
from contextlib import nullcontext
from typing import Any

from giant_dist import console
from giant_dist.data.dataset import SPLITS, Dataset
from giant_dist.preprocess.in_process import preprocess_in_process
from giant_dist.storage.location import Location


def prepare(
    reviews: object,
    out: str | os.PathLike[str],
    meta: object = None,
    *,
    progress: bool = True,
    **options: Any,
) -> str:
    """Write the data set of `reviews` to the folder `out`, and return that folder, for `fit` or `train`.

    The inputs are those of `fit`, and `options` are those of `giant-dist preprocess`. A Spark DataFrame is
    read where it lies, by its own session, so its executors must be able to write to `out`.
    """
    with console.quiet(not progress):
        return str(preprocess_anywhere(reviews, Location.of(out), meta, is_kept=True, **options).folder)


def preprocess_anywhere(
    reviews: object, out: Location, meta: object, is_kept: bool, **options: Any
) -> Dataset:
    frames: list[Any] = []

    def as_input(value: Any) -> object:
        if isinstance(value, list | tuple):
            return [as_input(each) for each in value]
        if not (type(value).__module__.startswith("pyspark.sql") and hasattr(value, "mapInArrow")):
            return value
        from spark_jobs.table import SparkTable

        frames.append(value)
        return SparkTable(value)

    reviews, meta = as_input(reviews), as_input(meta)
    options |= {split: as_input(options[split]) for split in SPLITS if split in options}
    if not frames:
        return preprocess_in_process(reviews, out, meta, is_kept, **options)
    from spark_jobs.executor import SparkExecutor
    from spark_jobs.failures import naming_failures

    executor = SparkExecutor(frames[0].sparkSession)
    with naming_failures():
        return preprocess_in_process(reviews, out, meta, is_kept, lambda _: nullcontext(executor), **options)
