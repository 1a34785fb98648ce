from dataclasses import replace

import numpy as np
import pytest

from giant_dist.data.ragged import Ragged
from giant_dist.ops import topk_torch
from giant_dist.ops.cells import CellIndex
from giant_dist.ops.topk import top_k


def lists(mask):
    rows, columns = np.nonzero(mask)
    return Ragged.grouped(columns.astype(np.int32), rows, len(mask))


@pytest.mark.parametrize(("users", "items", "k"), [(1, 5, 10), (300, 2500, 20), (7, 130, 1)])
def test_equals_a_full_sort_with_ties(users, items, k):
    random = np.random.default_rng(0)
    queries, vectors = (random.integers(-2, 3, (count, 4)).astype(np.float32) for count in (users, items))
    excluded, demoted = random.random((2, users, items)) < 0.3
    best, _ = top_k(queries, vectors, k, lists(excluded), lists(demoted))
    for user, scores in enumerate(queries @ vectors.T):
        order = sorted(np.flatnonzero(~excluded[user]), key=lambda item: (-scores[item], demoted[user, item]))
        assert best[user].tolist() == [*order, *[-1] * k][:k]


def random_search(users=150, items=900):
    random = np.random.default_rng(0)
    queries, vectors = (random.standard_normal((count, 9), np.float32) for count in (users, items))
    return queries, vectors, lists(random.random((users, items)) < 0.3)


@pytest.mark.parametrize("probes", [1, 4, 30])
def test_an_index_finds_the_best_of_the_cells_that_a_user_visits(probes):
    queries, vectors, excluded = random_search()
    index = CellIndex.of_arrays(replace(CellIndex.of(vectors), probes=probes).arrays())
    assert sorted(index.items.values) == list(range(len(vectors)))
    best, _ = index.top_k(queries, 25, excluded)
    for user, query in enumerate(queries):
        visited = index.items.take(np.argsort(-index.centres @ query)[:probes]).values
        order = sorted(set(visited) - set(excluded[user]), key=lambda item: -vectors[item] @ query)
        assert best[user].tolist() == [*order, *[-1] * 25][:25]


@pytest.mark.parametrize(("items", "k"), [(900, 10), (5, 10)])
def test_a_device_finds_the_lists_of_exact_search(device, monkeypatch, items, k):
    monkeypatch.setattr(topk_torch, "USERS_PER_TILE", 64)
    monkeypatch.setattr(topk_torch, "ITEMS_PER_TILE", 256)
    queries, vectors, excluded = random_search(items=items)
    vectors = vectors.astype(np.float16).astype(np.float32)  # A GPU holds them in 16 bits.
    best, scores = topk_torch.DeviceIndex(vectors, device).top_k(queries, k, excluded)
    exact, exact_scores = top_k(queries, vectors, k, excluded)
    assert best.tolist() == exact.tolist()
    np.testing.assert_allclose(scores, exact_scores, atol=1e-4)
