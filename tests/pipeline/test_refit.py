"""The delivered model knows every row, and no figure comes from rows that the scored weights have seen."""

import json
import weakref
from collections import Counter

import numpy as np
import pytest

from giant_dist import Recommender
from giant_dist.data.ragged import Ragged
from giant_dist.distributed.splits import read_splits
from giant_dist.models.item_words import read_item_words
from giant_dist.pipeline.stages import next_pass
from giant_dist.serving.from_files import metrics_on_new_data
from tests.support import (
    QUICK,
    arrays_of,
    context_of,
    event_rows,
    files_of,
    split_dataset,
    train_in_process,
    write_dataset,
)


def train(dataset, folder, *settings, refit=True):
    return train_in_process(dataset, folder, *QUICK, "device=cpu", *settings, refit=refit)


def read(model, name):
    return json.loads((model / f"{name}.json").read_text())


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return split_dataset(tmp_path_factory.mktemp("refit") / "set", event_rows())


@pytest.fixture(scope="module")
def model(dataset, tmp_path_factory):
    return train(dataset, tmp_path_factory.mktemp("refit") / "model")


def texts_of_opinions(dataset, splits):
    rows = [row for row in dataset.table("reviews").to_pylist() if row["split"] in splits]
    rows.sort(key=lambda row: (row["rating"] is not None, row["timestamp"]))
    return dict(sorted({(row["user"], row["item"]): row["text"] for row in rows}.items()))


def test_the_model_has_every_row_and_each_pairs_latest_review(dataset, model):
    arrays, rows = arrays_of(model), dataset.table("reviews")
    assert arrays["user_reviews"].sum() == len(arrays["history_times"]) == len(rows)
    assert read(model, "manifest")["newest_time"] == max(rows["timestamp"].to_pylist())
    expected = texts_of_opinions(dataset, ("train", "valid", "test"))
    assert Ragged.named("text", arrays).strings().to_pylist() == list(expected.values())


def test_without_a_refit_it_has_no_held_out_review_of_a_training_pair(dataset, tmp_path):
    arrays = arrays_of(train(dataset, tmp_path / "model", refit=False))
    assert Ragged.named("text", arrays).strings().to_pylist() == list(
        texts_of_opinions(dataset, ["train"]).values()
    )


def test_an_items_words_lose_a_replaced_review(dataset):
    words, texts = dataset.vocabulary(), texts_of_opinions(dataset, ("train", "valid", "test"))
    pairs = {(item, word) for (_, item), text in texts.items() for word in text.split() if word in words}
    items_of_word = Counter(word for _, word in pairs)
    expected = Counter(item for item, word in pairs if items_of_word[word] > 1)
    matrix = read_item_words(dataset, read_splits(dataset, last_split=2), most=1000)
    assert matrix.getnnz(1).tolist() == [expected[item] for item in range(matrix.shape[0])]


def test_the_ratings_are_measured_before_the_refit(dataset, model, tmp_path):
    before, after = read(train(dataset, tmp_path / "model", refit=False), "metrics"), read(model, "metrics")
    assert (after["valid"], after["test"]["rmse"]) == (before["valid"], before["test"]["rmse"])


def test_on_its_own_data_set_a_model_shows_its_stored_metrics(dataset, model):
    assert metrics_on_new_data(str(model), str(dataset.folder)) == read(model, "metrics")


def test_test_lists_are_scored_before_the_test_rows_are_learnt(shop_rows, tmp_path):
    """A model that never trains on the test rows gets the same figures from the same split."""
    by_time = split_dataset(tmp_path / "time", shop_rows)
    rows = [
        shop_rows[0]._replace(**{key: row[key] for key in shop_rows[0]._fields})
        for row in by_time.table("reviews").to_pylist()
    ]
    settings = ("model=lightgcn",)
    models = [
        train(each, tmp_path / f"model{n}", *settings)
        for n, each in enumerate([by_time, write_dataset(tmp_path / "given", rows)])
    ]
    assert [read(model, "manifest")["trained_through"] for model in models] == ["test", "valid"]
    assert read(models[0], "metrics")["test"] == read(models[1], "metrics")["test"]


def test_a_given_test_file_is_never_trained_on(shop, shop_rows, tmp_path):
    other = [
        row._replace(rating=9 - row.rating, text="secret") if row.split == "test" else row
        for row in shop_rows
    ]
    one, two = (
        files_of(train(each, tmp_path / f"model{number}"))
        for number, each in enumerate([shop, write_dataset(tmp_path / "set", other)])
    )
    assert {name for name in one if one[name] != two[name]} == {"metrics.json", "manifest.json"}
    assert arrays_of(tmp_path / "model0")["user_reviews"].sum() == sum(
        row.split != "test" for row in shop_rows
    )


def test_the_refit_goes_on_from_the_fitted_weights_and_learns_the_newest_users(shop_rows, tmp_path):
    newest = max(row.timestamp for row in shop_rows)
    late = [
        row._replace(user_id="late", timestamp=newest + 1)
        for row in shop_rows
        if row.user_id == "coffee-fan-03"
    ]
    dataset = split_dataset(tmp_path / "set", shop_rows + late)
    model = train_in_process(dataset, tmp_path / "model", "model=lightgcn", "device=cpu", refit=True)
    curves = read(model, "curves")
    assert curves["refit_lightgcn"][-1]["step"] <= curves["lightgcn"][-1]["step"] / 3
    assert curves["refit_lightgcn"][-1]["train_loss"] < np.mean(
        [curves["lightgcn"][at]["train_loss"] for at in (0, -1)]
    )
    assert Recommender.load(model).recommend("late", 5).item_id.str.startswith("coffee").all()


def test_a_pass_lets_go_of_its_rows_before_the_next_one_reads_its_own(shop, tmp_path):
    context = context_of(shop, tmp_path)
    rows = weakref.ref(context.splits.rated_rows)
    next_pass(context, "valid", context.tracker)
    assert rows() is None
