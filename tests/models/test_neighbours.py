"""The sparse item-to-item retrievers against dense versions."""

import numpy as np
import pytest
from scipy import sparse

from giant_dist.data.ragged import Ragged, offsets_of
from giant_dist.distributed.splits import read_splits
from giant_dist.models.neighbours import pair_counts
from giant_dist.models.neighbours.retriever import NeighbourRetriever
from giant_dist.ops.item_item import ItemItemWeights
from giant_dist.ops.sparse_rows import largest_of_each_row
from tests.support import event_rows, query_of, split_dataset, write_dataset


@pytest.mark.parametrize("in_order", [True, False])
@pytest.mark.parametrize("pairs_per_round", [10**6, 100])
def test_the_counts_equal_a_loop_over_all_pairs(tmp_path, monkeypatch, in_order, pairs_per_round):
    monkeypatch.setattr(pair_counts, "PAIRS_PER_ROUND", pairs_per_round)
    splits = read_splits(split_dataset(tmp_path / "set", event_rows()))
    histories, expected = splits.histories(), np.zeros((splits.items, splits.items))
    items, users, times = histories.items.values, histories.items.owners, histories.times
    for one, other in np.ndindex(len(items), len(items)):
        if users[one] == users[other] and items[one] != items[other] and abs(other - one) <= 4:
            days = abs(times[one] - times[other]) // 86_400
            expected[items[one], items[other]] += (
                max(1 / (other - one), 0) if in_order else (1 + days / 3) ** -0.5
            )
    found = sparse.vstack([block for _, block in pair_counts.count_pairs(splits, histories, 4, in_order)])
    np.testing.assert_allclose(found.toarray() / pair_counts.UNIT, expected, atol=1e-3)


def test_rows_of_one_time_are_ordered_by_split_and_then_not_by_item(shop_rows, tmp_path):
    rows = [row._replace(timestamp=0) for row in shop_rows]
    dataset = write_dataset(tmp_path / "set", rows)
    first, refit = read_splits(dataset), read_splits(dataset, last_split=1)
    before, after = first.histories().items, refit.histories().items
    assert all(
        after[user][: len(before[user])].tolist() == before[user].tolist() for user in range(first.users)
    )
    rises = np.concatenate([np.diff(before[user]) > 0 for user in range(first.users)])
    assert rises.mean() == pytest.approx(0.5, abs=0.03)


def test_a_tie_at_the_cut_favours_no_item():
    kept = largest_of_each_row(sparse.csr_matrix([[3.0, 1, 2, 2], [0, 5, 0, 1], [4, 3, 2, 1]]), 2)
    assert kept.toarray().tolist() == [[3, 0, 0, 0], [0, 5, 0, 1], [4, 3, 0, 0]]


@pytest.mark.parametrize("candidates", [None, np.arange(0, 60, 3)])
@pytest.mark.parametrize("k", [3, 40])
def test_retrieval_equals_a_dense_product(candidates, k):
    random = np.random.default_rng(0)
    weights = sparse.random(60, 60, 0.1, "csr", random_state=0)
    tie_breaks, lengths = 1e-9 * random.random(60), np.arange(8)
    history = Ragged(
        np.concatenate([np.sort(random.choice(60, n, replace=False)) for n in lengths]), offsets_of(lengths)
    )
    retriever = NeighbourRetriever(ItemItemWeights.of_matrix(weights), 0.5, 3, tie_breaks)
    found = retriever.retrieve(query_of(lengths, history, candidates=candidates), k).items
    for row in lengths:
        scores = 0.5 ** np.arange(row)[::-1] @ weights.toarray()[history[row]] + tie_breaks
        allowed = np.setdiff1d(np.arange(60) if candidates is None else candidates, history[row])
        assert found[row][found[row] >= 0].tolist() == allowed[np.argsort(-scores[allowed])][:k].tolist()
