import numpy as np
import pytest

from giant_dist.data.rows import Rows, Splits
from giant_dist.evaluation.metrics import RankingTest, cluster_agreement, rating_metrics
from giant_dist.formats.arrays import Ragged, offsets_of
from giant_dist.models.scoring import Ranker


def rows(*pairs):
    user, item = np.array(pairs, np.int32).T
    return Rows(user, item, np.ones(len(user)), item)


SPLITS = Splits(2, 40, rows((0, 0), (1, 0)), rows((0, 1)), rows((0, 2), (0, 4), (0, 30), (1, 39)))


def ranker(item_scores):
    return np.array([1, 1, *item_scores], np.float32)[:, None], np.ones(42)


def test_ranking_metrics_worked_by_hand():
    # Items rank by number. User 0 has seen 0 and 1, so its held-out 2 and 4 come first and third.
    metrics = RankingTest(SPLITS, "test", 10).metrics(*ranker(-np.arange(40)))
    ndcg = (1 + 1 / 2) / (1 + 1 / np.log2(3) + 1 / 2)
    assert metrics == pytest.approx({"recall_at_20": (2 / 3 + 0) / 2, "ndcg_at_20": ndcg / 2})


@pytest.mark.parametrize("score", [0, 3, -3])
def test_ties_never_favour_the_held_out_item(score):
    assert RankingTest(SPLITS, "test", 10).metrics(*ranker([score] * 40))["recall_at_20"] == 0


def test_rating_metrics_worked_by_hand():
    assert rating_metrics(np.array([4.0, 1.0]), np.array([5.0, 4.0])) == {"rmse": np.sqrt(5), "mae": 2}


def test_one_cluster_for_all_agrees_no_more_than_chance():
    graph = np.array([0, 0, 0, 1])
    assert cluster_agreement(np.zeros(4, int), graph, 2) == {"agreement": 0.75, "chance": 0.75}
    assert cluster_agreement(graph, graph, 2) == {"agreement": 1, "chance": 10 / 16}


def test_popularity_ranks_as_vectors_of_the_counts_do():
    random = np.random.default_rng(0)
    counts, users = random.integers(0, 30, 300), np.arange(50)
    lists = [
        [np.sort(random.choice(np.argsort(-counts)[:40], random.integers(15), replace=False)) for _ in users]
        for _ in range(2)
    ]
    lists = [Ragged(np.concatenate(rows), offsets_of([len(row) for row in rows])) for rows in lists]
    vectors = np.ones((50, 1), np.float32), counts.astype(np.float32)[:, None]
    for k in (1, 20, 400):
        known, unknown = (
            Ranker(*vectors, np.full(50, reviews), counts).rank(users, k, *lists) for reviews in (1, 0)
        )
        np.testing.assert_array_equal(known, unknown)
