"""Divides the converting of the inputs among tasks."""

from collections.abc import Iterator
from dataclasses import replace

from giant_dist.preprocess.executor import Executor
from giant_dist.preprocess.readers import pieces
from giant_dist.preprocess.readers.files import InputFile
from giant_dist.preprocess.readers.tables import PartitionedTable
from giant_dist.preprocess.steps.convert import Conversion, Problem

_LEAST_PIECES = 4
_MOST_SHARES = 1.5
"""A huge file stays one task unless it is this many times one core's share of all the bytes."""


def convert_all(executor: Executor, pending: list[Conversion]) -> Iterator[tuple[Conversion, Problem | None]]:
    """Convert the inputs, and yield each with what went wrong, if anything did.

    An input is one task, unless it is partitioned already, or is so large that the other tasks would end
    long before it. The largest start first.
    """
    files = []
    for conversion in sorted(pending, key=lambda each: -each.input_bytes):
        if isinstance(table := conversion.file, PartitionedTable):
            tallies = table.scan(replace(conversion, file=table.first_rows()).convert_rows)
            yield conversion, conversion.finish(tallies)
        else:
            files.append(conversion)
    if not files:
        return
    huge = [each for each in files if _is_huge(each)]
    fair_share = sum(each.input_bytes for each in files) / executor.cores if huge else 0
    tasks = [(each, each in huge and each.input_bytes > _MOST_SHARES * fair_share) for each in files]
    results = executor.map(lambda task: task[0].unpack() if task[1] else task[0].run(), tasks).collect()
    unpacked = []
    for conversion, result in zip(files, results, strict=True):
        if isinstance(result, list):
            unpacked.append((conversion, result))
        else:
            yield conversion, result
    if unpacked:
        yield from _convert_pieces(executor, unpacked)


def _is_huge(conversion: Conversion) -> bool:
    return conversion.input_bytes > _LEAST_PIECES * pieces.PIECE_BYTES and pieces.can_be_cut(
        conversion.layout
    )


def _convert_pieces(
    executor: Executor, unpacked: list[tuple[Conversion, list[InputFile]]]
) -> Iterator[tuple[Conversion, Problem | None]]:
    tasks = [(conversion, file, file is files[0]) for conversion, files in unpacked for file in files]
    tallies = iter(executor.map(lambda task: Conversion.convert_piece(*task), tasks).collect())
    for conversion, files in unpacked:
        yield conversion, conversion.finish([next(tallies) for _ in files])
