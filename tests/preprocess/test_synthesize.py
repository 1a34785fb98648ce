import json
import re
from collections import Counter
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np
import pytest

from giant_dist.errors import GiantError
from giant_dist.preprocess.synthetic import Corpus, sequel_of, taste_of
from giant_dist.preprocess.synthetic.corpus import OWN_TASTE_FRACTION, SEQUEL_FRACTION
from spark_jobs.synthesize import synthesize


@pytest.fixture(scope="module")
def rows():
    return [json.loads(line) for line in Corpus(30_000, seed=0).lines(0, 30_000).splitlines()]


def words_of(row):
    return re.findall("[a-z]+", row["text"].replace("<br />", "").lower())


def test_the_shape_is_amazons(rows):
    counts = sorted(Counter(word for row in rows for word in words_of(row)).values(), reverse=True)
    assert sum(counts) / len(rows) == pytest.approx(53, abs=1.5)
    assert np.log10(counts[9] / counts[9999]) / 3 == pytest.approx(1.1, abs=0.2)  # Zipf's exponent
    for key in ("user_id", "parent_asin"):
        degrees = list(Counter(row[key] for row in rows).values())
        assert np.mean(degrees) == pytest.approx(10.5, abs=1)
        assert max(degrees) > 10 * np.median(degrees)


def test_tastes_show_in_items_ratings_and_words(rows):
    own = np.array([taste_of(row["user_id"]) == taste_of(row["parent_asin"]) for row in rows])
    ratings = np.array([row["rating"] for row in rows])
    assert own.mean() == pytest.approx(OWN_TASTE_FRACTION, abs=0.03)
    assert ratings[own].mean() > ratings[~own].mean() + 0.2
    one, other = (
        Counter(word for row in rows if taste_of(row["parent_asin"]) == taste for word in words_of(row))
        for taste in (0, 1)
    )
    assert sum(count > 10 * (other[word] + 2) for word, count in one.items()) > 30


@pytest.fixture(scope="module")
def items():
    catalogue = Corpus(30_000, seed=0).catalogue
    return {
        item["parent_asin"]: item for item in map(json.loads, catalogue.lines(0, len(catalogue)).splitlines())
    }


def test_sequels_follow_in_one_direction_and_share_a_title(rows, items):
    steps = [
        (one["parent_asin"], other["parent_asin"])
        for one, other in pairwise(rows[:5000])
        if one["user_id"] == other["user_id"] and one["timestamp"] < other["timestamp"]
    ]
    assert np.mean([sequel_of(one) == other for one, other in steps]) == pytest.approx(
        SEQUEL_FRACTION, abs=0.04
    )
    assert np.mean([sequel_of(other) == one for one, other in steps]) < 0.03
    for one, _ in steps[:50]:
        assert items[one]["title"][:-1] == items[sequel_of(one)]["title"][:-1]


def test_items_sell_from_their_launch_and_then_fade(rows, items):
    launches = [items[row["parent_asin"]]["details"]["Date First Available"] for row in rows]
    days = [str(datetime.fromtimestamp(row["timestamp"] / 1000, UTC).date()) for row in rows]
    assert all(day >= launch for day, launch in zip(days, launches, strict=True))
    seasons = sorted(set(launches))
    newest = Counter(launch for day, launch in zip(days, launches, strict=True) if day >= seasons[-1])
    assert newest[seasons[-1]] > 1.5 * newest[seasons[-3]] > 2.25 * newest[seasons[-5]]


def test_a_category_is_a_taste(items):
    pairs = {(taste_of(id), *item["categories"]) for id, item in items.items()}
    assert len(pairs) == len({category for _, category in pairs}) == 16


def test_the_folder_is_repeatable_replaceable_and_readable(build, tmp_path):
    out, again = tmp_path / "raw", tmp_path / "again"
    synthesize(250_001, str(out))
    assert len([*out.glob("*.jsonl.gz")]) == 2
    with pytest.raises(GiantError, match="--overwrite"):
        synthesize(5_000, str(out))
    synthesize(5_000, str(out), overwrite=True)
    synthesize(5_000, str(again))
    assert [file.read_bytes() for file in out.glob("*.gz")] == [
        file.read_bytes() for file in again.glob("*.gz")
    ]
    counts = build(out, meta=[str(out / "_meta")]).manifest["counts"]
    assert counts["titled_items"] == counts["items"]
    assert counts["read"] == 5_000
    assert counts["kept"] > 2_500
