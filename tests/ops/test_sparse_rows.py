import numpy as np
import pytest
from scipy import sparse

from giant_dist.ops.sparse_rows import largest_of_each_row, largest_of_product


def plainly_largest(dense, most):
    cuts = np.sort(np.pad(dense, [(0, 0), (most, 0)]))[:, -most - 1]
    return dense * (dense > cuts[:, None])


def small_integers(shape, seed):
    """They have many ties."""
    random = np.random.default_rng(seed)
    return random.integers(1, 9, shape) * (random.random(shape) < 0.3) * 1.0


@pytest.mark.parametrize("most", [1, 2, 7, 100])
def test_the_largest_values_are_those_of_a_full_sort(most):
    dense = small_integers((40, 60), 0)
    kept = largest_of_each_row(sparse.csr_matrix(dense), most)
    np.testing.assert_array_equal(kept.toarray(), plainly_largest(dense, most))


@pytest.mark.parametrize("most", [1, 6, 100])
def test_a_products_largest_values_leave_out_its_diagonal(most):
    left, right = small_integers((50, 12), 1), small_integers((12, 50), 2)
    kept = largest_of_product(sparse.csr_matrix(left[10:30]), sparse.csr_matrix(right), 10, most)
    np.testing.assert_array_equal(
        kept.toarray(), plainly_largest(left @ right * (1 - np.eye(50)), most)[10:30]
    )
