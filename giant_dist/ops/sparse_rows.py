"""Keeps the largest values of each row of a sparse matrix, or of a product that is never held whole."""

import numba
import numpy as np
from scipy import sparse

from giant_dist.data.ragged import offsets_of


def largest_of_each_row(matrix: sparse.csr_matrix, most: int) -> sparse.csr_matrix:
    """Return the matrix with the `most` largest values of each row, in the order of their columns.

    Values that tie at the cut all go.
    """
    return _matrix(*_largest(*_parts(matrix), most), matrix.shape)


def largest_of_product(
    left: sparse.csr_matrix, right: sparse.csr_matrix, first_row: int, most: int
) -> sparse.csr_matrix:
    """Do as `largest_of_each_row` does with `left @ right`, whose values must all be positive.

    `left` has the rows of a square product from `first_row` on. The diagonal is left out.
    """
    shape = left.shape[0], right.shape[1]
    return _matrix(*_largest_of_product(*_parts(left), *_parts(right), first_row, shape[1], most), shape)


def _parts(matrix: sparse.csr_matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the values, columns and offsets. With fixed types, Numba compiles each kernel only once."""
    return matrix.data, matrix.indices.astype(np.int32, copy=False), matrix.indptr.astype(np.int64)


def _matrix(
    values: np.ndarray, columns: np.ndarray, lengths: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_matrix:
    matrix = sparse.csr_matrix((values, columns, offsets_of(lengths)), shape)
    matrix.sort_indices()
    return matrix


@numba.njit(cache=True, nogil=True)
def _keep(
    values: np.ndarray, columns: np.ndarray, most: int, kept: np.ndarray, kept_columns: np.ndarray
) -> int:
    """Copy one row's largest values and their columns, and return how many there are."""
    cut, count = _next_largest(values, most) if len(values) > most else -np.inf, 0
    for at in range(len(values)):
        if values[at] > cut:
            kept[count], kept_columns[count] = values[at], columns[at]
            count += 1
    return count


@numba.njit(cache=True, nogil=True)
def _next_largest(values: np.ndarray, most: int) -> float:
    """Return the largest value after the `most` largest, by a heap whose root is its smallest."""
    heap = np.full(most + 1, -np.inf)
    for value in values:
        if value > heap[0]:
            at = 0
            while 2 * at < most:
                child = 2 * at + 1
                if child < most and heap[child + 1] < heap[child]:
                    child += 1
                if heap[child] >= value:
                    break
                heap[at], at = heap[child], child
            heap[at] = value
    return heap[0]


@numba.njit(cache=True, nogil=True)
def _largest(
    values: np.ndarray, columns: np.ndarray, offsets: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    lengths = np.minimum(np.diff(offsets), most)
    kept, kept_columns, size = np.empty(lengths.sum(), values.dtype), np.empty(lengths.sum(), np.int32), 0
    for row in range(len(lengths)):
        span = slice(offsets[row], offsets[row + 1])
        lengths[row] = _keep(values[span], columns[span], most, kept[size:], kept_columns[size:])
        size += lengths[row]
    return kept[:size], kept_columns[:size], lengths


@numba.njit(cache=True, nogil=True)
def _largest_of_product(
    left: np.ndarray,
    left_columns: np.ndarray,
    left_offsets: np.ndarray,
    right: np.ndarray,
    right_columns: np.ndarray,
    right_offsets: np.ndarray,
    first_row: int,
    width: int,
    most: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    lengths, size = np.empty(len(left_offsets) - 1, np.int64), 0
    kept, kept_columns = np.empty(len(lengths) * most), np.empty(len(lengths) * most, np.int32)
    sums, values, columns = np.zeros(width), np.empty(width), np.empty(width + 1, np.int32)
    for row in range(len(lengths)):
        count = np.uint64(0)
        sums[first_row + row] = 1  # The diagonal then never counts as newly reached.
        for entry in range(left_offsets[row], left_offsets[row + 1]):
            factor, inner = left[entry], left_columns[entry]
            for at in range(np.uint64(right_offsets[inner]), np.uint64(right_offsets[inner + 1])):
                column = np.uint32(right_columns[at])
                columns[count] = column
                count += np.uint64(sums[column] == 0)
                sums[column] += factor * right[at]
        for at in range(count):
            values[at], sums[np.uint32(columns[at])] = sums[np.uint32(columns[at])], 0
        sums[first_row + row] = 0
        lengths[row] = _keep(values[:count], columns[:count], most, kept[size:], kept_columns[size:])
        size += lengths[row]
    return kept[:size], kept_columns[:size], lengths
