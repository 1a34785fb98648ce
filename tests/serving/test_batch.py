import json
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from giant_dist import GiantError, Recommender
from giant_dist.data.ragged import Ragged, offsets_of
from giant_dist.ops.cells import CellIndex
from giant_dist.scoring.model import ScoringModel
from giant_dist.scoring.reranker import ExactScoreReranker
from giant_dist.scoring.retrievers import EmbeddingRetriever
from giant_dist.serving import batch
from giant_dist.serving.index import build_index, with_index
from ray_jobs.recommend import recommend
from tests.processes import Command
from tests.ray_jobs.clusters import BIN, ROOT
from tests.support import QUICK, query_of, train_in_process


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(batch, "ROWS_PER_PART", 300)


def test_the_nightly_options_give_the_one_user_answers(shop_model, tmp_path):
    model, users = Recommender.load(shop_model), ["hiking-fan-02", "nobody", "coffee-fan-01"]
    candidates = [f"{taste}-{number:02}" for taste in ("hiking", "coffee") for number in range(9)]
    exclude = [(user, model.recommend(user, 1, candidates=candidates).item_id[0]) for user in users[:2]]
    files = {
        "users": users * 2,
        "candidates": ["item_id", "gone", *candidates],
        "exclude": ["user_id,item_id", *map(",".join, exclude)],
    }
    for name, lines in files.items():
        (tmp_path / name).write_text("\n".join(lines))
    recommend(
        str(shop_model),
        str(tmp_path / "out"),
        k=3,
        explain_top=2,
        **{name: str(tmp_path / name) for name in files},
    )
    expected = [
        model.recommend_table(user, 3, candidates=candidates, exclude=exclude, explain_top=2)
        for user in users
    ]
    rows = pq.read_table(tmp_path / "out").to_pylist()
    assert rows == pa.concat_tables(expected).to_pylist()
    assert [row["fallback"] for row in rows[::3]] == [False, True, False]
    assert not {(row["user_id"], row["item_id"]) for row in rows} & set(exclude)
    assert {path.name for path in tmp_path.iterdir()} == {*files, "out"}


def test_a_folder_of_parts_replaces_only_a_result_and_only_on_request(shop_model, tmp_path):
    def write(k, **options):
        recommend(str(shop_model), f"{tmp_path}/out/", k=k, explanations=False, **options)
        return pq.read_table(tmp_path / "out")

    model = Recommender.load(shop_model)
    assert write(3).to_pylist() == pa.concat_tables(model.recommend_all(3, explain=False)).to_pylist()
    assert len(list(tmp_path.glob("out/*.parquet"))) == 5
    with pytest.raises(GiantError, match="--overwrite"):
        write(1)
    assert len(write(1, overwrite=True)) == len(model)
    (tmp_path / "out/notes.txt").write_text("mine")
    with pytest.raises(GiantError, match="never replaced"):
        write(1, overwrite=True)


@pytest.mark.slow
def test_a_killed_job_on_ray_data_resumes_and_equals_the_one_user_answers(shop_model, tmp_path):
    """A k of 10,000 makes parts of 20 users."""
    command = [
        BIN / "python",
        "-m",
        "ray_jobs.recommend",
        shop_model,
        "--out",
        tmp_path / "out",
        "-k10000",
        "--explain-top=2",
        "--workers=2",
    ]
    first = Command(command, tmp_path / "first", os.environ, ROOT)
    first.until(lambda: list(tmp_path.glob("out.*/*/parts/part-*")))
    first.kill()
    assert not (tmp_path / "out").exists()
    second = Command(command, tmp_path / "second", os.environ, ROOT)
    assert second.end() == 0, second.printed
    assert "Resuming" in second.printed
    assert len(second.printed.splitlines()) < 5, second.printed
    model, table = Recommender.load(shop_model), pq.read_table(tmp_path / "out")
    users = table["user_id"].unique().to_pylist()
    assert len(users) == len(model)
    for user in users[::37]:
        rows = table.filter(pa.compute.equal(table["user_id"], user)).to_pylist()
        assert rows == model.recommend_table(user, 10_000, explain_top=2).to_pylist()


def test_an_index_reports_the_recall_that_it_has():
    random, users = np.random.default_rng(0), np.arange(2000)
    tastes = random.normal(size=(30, 16))
    vectors = (tastes[random.integers(30, size=12_000)] + random.normal(size=(12_000, 16)) / 2).astype(
        np.float32
    )
    retriever = EmbeddingRetriever(vectors[2000:], None, vectors[:2000])
    model = ScoringModel(retriever, np.ones(2000), np.ones(10_000), ExactScoreReranker())
    nothing = Ragged(users[:0], 0 * np.arange(2001))
    seen = Ragged(
        np.sort(model.rank(query_of(users, nothing), 3).items).ravel(), offsets_of(np.full(2000, 3))
    )
    query = query_of(users, seen)
    sample = query.take(users[::2])
    index, recall = build_index(model, sample, 10, 1)
    assert build_index(model, sample, 10, (index.probes - 1) / len(index.centres)) is None
    exact, found = (each.rank(query, 10).items for each in (model, with_index(model, index)))
    assert index.probes < len(index.centres) / 3
    assert (
        0.95
        < recall
        == pytest.approx(np.mean([np.isin(*pair) for pair in zip(exact, found, strict=True)]), abs=0.02)
    )
    assert not seen.holds(users[:, None], found).any()


def test_an_approximate_job_says_so_in_its_result(shop, tmp_path):
    model = train_in_process(shop, tmp_path / "model", *QUICK, "model=lightgcn")
    recommend(str(model), str(tmp_path / "out"), k=5, search="approximate")
    table = pq.read_table(tmp_path / "out")
    assert float(json.loads(table.schema.metadata[b"search"])["recall"]) > 0.95
    assert len(table) == 5 * len(Recommender.load(model))


def test_all_similar_items_of_a_large_catalogue_come_through_an_index(shop_model, monkeypatch):
    model = Recommender.load(shop_model)
    exact = pa.concat_tables(model.similar_all(5)).to_pylist()
    for name, value in {"EXACT_ITEMS": 0, "EXACT_SCORES": 0, "WORTHWHILE_FRACTION": 1}.items():
        monkeypatch.setattr(f"giant_dist.serving.index.{name}", value)
    searches, search = [], CellIndex.top_k
    monkeypatch.setattr(CellIndex, "top_k", lambda *given: searches.append(len(given[1])) or search(*given))
    found = pa.concat_tables(model.similar_all(5)).to_pylist()
    assert searches[-1] == len(exact) // 5
    assert np.mean([row in found for row in exact]) > 0.9
