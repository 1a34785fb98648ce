import json

import numpy as np
import pyarrow.parquet as pq
import pytest

from giant_dist.data.ragged import Ragged
from giant_dist.distributed import texts
from giant_dist.distributed.by_item import ByItem
from giant_dist.distributed.splits import read_splits
from giant_dist.distributed.texts import own_column, own_tokens
from giant_dist.models.giant.profiles import choose_profiles
from giant_dist.models.giant.settings import GiantSettings
from giant_dist.models.rating.pairs import duplicate_groups
from giant_dist.training.batch_order import RunOrder
from tests.support import awkward_rows, write_dataset


@pytest.mark.parametrize(("rows", "batch", "run"), [(1000, 64, 16), (1003, 100, 7), (5, 64, 16), (9, 1, 16)])
def test_an_epoch_takes_every_row_once_and_a_step_depends_on_its_number_alone(rows, batch, run):
    order = RunOrder(rows, batch, run, seed=3)
    steps = [order.places_of(step) for step in range(2 * order.steps_per_epoch)]
    assert all(0 < len(step) < batch + 2 * run for step in steps)
    for epoch in np.split(np.concatenate(steps), 2):
        assert sorted(epoch) == list(range(rows))
    assert np.array_equal(RunOrder(rows, batch, run, seed=3).places_of(len(steps) - 1), steps[-1])


def test_profiles_are_capped_and_hold_only_their_nodes_reviews_with_words(tmp_path):
    splits = read_splits(write_dataset(tmp_path / "set", awkward_rows()))
    has_words = np.arange(len(splits.train)) % 4 > 0
    by_item, caps = ByItem(splits, splits.train.item), GiantSettings(max_user_reviews=3, max_item_reviews=5)
    profiles = Ragged.named(
        "profile", choose_profiles(splits, by_item, duplicate_groups(splits), has_words, caps)
    )
    for node in range(splits.nodes):
        is_user = node < splits.users
        own = has_words & (splits.train.user == node if is_user else splits.train.item == node - splits.users)
        assert own[profiles[node]].all()
        assert len(set(profiles[node])) == min(own.sum(), 3 if is_user else 5)


def test_training_cuts_its_own_validation_rows_and_copies_none_of_their_text(tmp_path, monkeypatch):
    monkeypatch.setattr(texts, "REVIEWS_PER_WINDOW", 7)
    rows = sorted(row._replace(split="train") for row in awkward_rows())
    dataset = write_dataset(tmp_path / "set", rows)
    for table in ("reviews", "tokens"):  # Several files, each with rows of any user.
        whole = pq.read_table(tmp_path / "set" / table)
        for part in range(3):
            pq.write_table(
                whole.take(np.arange(part, len(whole), 3)), tmp_path / "set" / table / f"part-{part}.parquet"
            )
        others = [name for name in dataset.manifest["files"] if not name.startswith(f"{table}/")]
        dataset.manifest["files"] = others + [f"{table}/part-{part}.parquet" for part in range(3)]
    (tmp_path / "set" / "manifest.json").write_text(json.dumps(dataset.manifest))
    splits = read_splits(dataset)
    assert 0 < len(splits.valid) == len(rows) - len(splits.train) < len(rows) / 4
    groups = [set(zip(part.user, part.duplicate_group, strict=True)) for part in (splits.train, splits.valid)]
    assert not groups[0] & groups[1]

    reviews = dataset.table("reviews").to_pylist()
    text_of = {(review["user"], review["item"]): review["text"] for review in reviews}
    expected = [text_of[pair] for pair in zip(splits.train.user, splits.train.item, strict=True)]
    words = dataset.table("vocabulary")["word"].to_pylist()
    tokens = own_tokens(dataset, splits)
    batches = dataset.batches("reviews", ["user", "item", "text"])
    copied = own_column(batches, "text", splits, np.dtype("u1"))
    assert copied.strings().to_pylist() == expected
    assert [" ".join(words[word] for word in tokens[row]) for row in range(len(tokens))] == expected


def test_a_sample_of_users_has_their_rows_and_tokens_under_new_numbers(shop):
    whole, sample = read_splits(shop), read_splits(shop, sample_users=7)
    users, items = sample.sampled
    kept = np.flatnonzero(np.isin(whole.train.user, users))
    assert (sample.users, sample.items) == (7, len(items))
    assert sample.items < whole.items
    np.testing.assert_array_equal(users[sample.train.user], whole.train.user[kept])
    np.testing.assert_array_equal(items[sample.train.item], whole.train.item[kept])
    assert len(sample.test) == np.isin(whole.test.user, users).sum()
    expected = own_tokens(shop, whole).take(kept)
    tokens = own_tokens(shop, sample)
    np.testing.assert_array_equal(tokens.offsets, expected.offsets)
    np.testing.assert_array_equal(tokens.values, expected.values)
