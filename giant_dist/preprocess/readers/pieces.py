"""Unpacks a huge text file into pieces, so that many tasks can parse what only one can decompress."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count

import pyarrow as pa

from giant_dist.preprocess.columns.layout import Layout
from giant_dist.preprocess.readers.delimited import Delimited
from giant_dist.preprocess.readers.files import InputFile
from giant_dist.preprocess.readers.records import Records
from giant_dist.storage.location import Location

PIECE_BYTES = 256 << 20


def can_be_cut(layout: Layout) -> bool:
    format = layout.format
    return isinstance(format, Delimited) or (isinstance(format, Records) and format.syntax == "lines")


def unpack_into_pieces(file: InputFile, layout: Layout, folder: Location) -> Iterator[InputFile]:
    """Write the file's content into `folder`, in pieces of whole rows, and yield each as it is begun.

    The pieces are compressed with LZ4, which is several times as fast as gzip in both directions.
    """
    format, numbers, size = layout.format, count(), 0
    with ExitStack() as piece:
        for block in file.blocks():
            if size >= PIECE_BYTES and (not isinstance(format, Delimited) or format.starts_a_row(block)):
                piece.close()
                size = 0
            if not size:
                location = folder / f"{next(numbers):05}.lz4"
                sink = piece.enter_context(
                    pa.CompressedOutputStream(piece.enter_context(location.create()), "lz4")
                )
                yield InputFile(location)
            size += sink.write(block)
