import numpy as np

from giant_dist.data.histories import Histories
from giant_dist.data.ragged import Ragged, offsets_of


def random_histories():
    """Short and long ones, with repeated items, equal times and missing ratings."""
    random, lengths = np.random.default_rng(0), np.array([0, 1, 5, 64, 65, 300, 2])
    count = lengths.sum()
    ratings = random.choice([1, 2, 3, 5, np.nan], count).astype(np.float32)
    items = Ragged(random.integers(30, size=count, dtype=np.int32), offsets_of(lengths))
    return Histories(items, random.integers(9, size=count), ratings), random.integers(4, size=count) / 4


def test_entries_are_in_order_of_time_and_then_of_their_ties():
    given, ties = random_histories()
    ordered = Histories.in_time_order(given.items, given.times, given.ratings, ties)
    expected = given.items.values[np.lexsort((ties, given.times, given.items.owners))]
    np.testing.assert_array_equal(ordered.items.values, expected)


def test_an_items_latest_rating_decides_whether_any_of_its_entries_stay():
    given, _ = random_histories()
    pairs = list(zip(given.items.owners.tolist(), given.items.values.tolist(), strict=True))
    latest = {pair: rating for pair, rating in zip(pairs, given.ratings, strict=True) if not np.isnan(rating)}
    kept = given.without_dislikes(3).items
    assert list(zip(kept.owners, kept.values, strict=True)) == [
        pair for pair in pairs if latest.get(pair, 3) >= 3
    ]
