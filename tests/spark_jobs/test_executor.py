"""Spark and threads run the same steps, and must give the same data set."""

import numpy as np
import pyarrow as pa
import pytest
from pyspark import TaskContext

import giant_dist
from giant_dist.data.dataset import Dataset
from giant_dist.errors import GiantError
from giant_dist.preprocess.thread_executor import ThreadExecutor
from spark_jobs.engine import Engine
from spark_jobs.executor import SparkExecutor
from spark_jobs.synthesize import synthesize
from tests.preprocess.fixtures import INPUTS
from tests.preprocess.test_exports import as_csv, as_sheet, as_workbook, as_zip, with_rating

MASTER = "local[2]"


@pytest.fixture(scope="module", autouse=True)
def spark():
    """One Spark for all these tests. A command that finds it running uses it, and leaves it running."""
    with Engine("tests", MASTER).session() as session:
        yield SparkExecutor(session)


@pytest.fixture
def same_on_both(build, content, spark):
    """Build a data set on threads and on Spark, check that the two are equal, and return one."""

    def run(*inputs, partitions=None, **options):
        local = build(*inputs, **options)
        jobs = spark.session.sparkContext.statusTracker().getJobIdsForGroup()
        on_spark = build(*inputs, master=MASTER, partitions=partitions, **options)
        assert spark.session.sparkContext.statusTracker().getJobIdsForGroup() != jobs
        assert on_spark.manifest | {"files": []} == local.manifest | {"files": []}
        assert content(on_spark) == content(local)
        return local

    return run


@pytest.mark.parametrize("on_spark", [False, True])
def test_a_shuffle_delivers_each_table_to_its_receiver_in_the_senders_order(spark, on_spark):
    def send(sender):
        return [pa.table({"route": [f"{sender} to {receiver}"] * receiver}) for receiver in range(2)]

    received = (spark if on_spark else ThreadExecutor(3)).map(send, "abc").shuffle(2)
    routes = received.map(lambda number, tables: (number, [table["route"].to_pylist() for table in tables]))
    assert routes.collect() == [(0, [[], [], []]), (1, [["a to 1"], ["b to 1"], ["c to 1"]])]


@pytest.mark.parametrize(("split", "partitions"), [("random", None), ("time", 2), ("leave-last", 3)])
def test_each_split_gives_the_same_data_set(same_on_both, messy_file, split, partitions):
    assert same_on_both(messy_file, split=split, partitions=partitions).manifest["counts"]["test"] > 0


def test_a_given_split_with_metadata_gives_the_same_data_set(same_on_both, messy_rows, write_rows, tmp_path):
    items = [
        {"item_id": f"b{at}", "title": f"w{at} new{at % 7}", "categories": ["All", f"Kind {at % 3}"]}
        for at in range(600)
    ]
    dataset = same_on_both(
        train=str(write_rows(tmp_path / "train", messy_rows[:3000])),
        test=str(write_rows(tmp_path / "test", messy_rows[3000:])),
        meta=[str(write_rows(tmp_path / "meta", items))],
        unrated_items=True,
        partitions=2,
    )
    counts = dataset.manifest["counts"]
    assert (counts["unrated_items"] > 0, counts["item_words"] > counts["words"]) == (True, True)


def test_mixed_formats_with_an_unreadable_row_give_the_same_data_set(same_on_both):
    names = ("amazon_us.tsv", "broken_line.json", "from_pandas.parquet", "amazon_2023.jsonl.gz")
    dataset = same_on_both(*(INPUTS / name for name in names), min_reviews=1)
    assert dataset.manifest["counts"]["dropped"]["unreadable"] == 1


def test_archives_workbooks_and_a_mark_for_no_rating_give_the_same_data_set(same_on_both, tmp_path):
    rows = with_rating(-1, 3)
    (tmp_path / "a.zip").write_bytes(as_zip({"a.csv": as_csv(rows[:30])}))
    (tmp_path / "b.xlsx").write_bytes(as_workbook(Reviews=as_sheet(rows[30:])))
    assert same_on_both(tmp_path / "a.zip", tmp_path / "b.xlsx").manifest["counts"]["rated"] == 40


def test_a_job_that_threads_began_is_finished_by_spark(build, messy_file, messy_dataset, tmp_path, capsys):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("giant_dist.preprocess.pipeline.write_reviews", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            build(messy_file, out=tmp_path / "out", partitions=2)
    assert build(messy_file, out=tmp_path / "out", master=MASTER).fingerprint == messy_dataset.fingerprint
    assert "Splitting: done in an earlier run" in capsys.readouterr().err


def test_a_damaged_file_is_named_by_a_task_on_spark(build):
    with pytest.raises(GiantError, match=r"cut_short\.json\.gz: it is cut short"):
        build(INPUTS / "cut_short.json.gz", master=MASTER)


def test_both_synthesize_the_same_files(tmp_path):
    synthesize(2_000, str(tmp_path / "threads"))
    synthesize(2_000, str(tmp_path / "spark"), master=MASTER)
    (local,), (on_spark,) = ((tmp_path / name).glob("*.gz") for name in ("threads", "spark"))
    assert local.read_bytes() == on_spark.read_bytes()


def test_each_receiver_has_a_task_of_its_own_and_a_large_table_arrives_whole(spark):
    sent = spark.map(lambda _: [pa.table({"n": np.arange(700_000 * (at == 3))}) for at in range(7)], [0])
    found = sent.shuffle(7).map(
        lambda _, tables: (TaskContext.get().partitionId(), tables[0]["n"].to_numpy())
    )
    tasks, values = zip(*found.collect(), strict=True)
    assert tasks == tuple(range(7))
    assert np.array_equal(values[3], np.arange(700_000))


def test_a_data_frame_and_a_catalog_table_give_the_data_set_of_their_file(
    spark, build, messy_file, messy_dataset, tmp_path, capsys
):
    frame = spark.session.read.json(str(messy_file)).repartition(3)
    nested = frame.selectExpr(
        "user_id",
        "item_id",
        "rating",
        "timestamp_seconds(timestamp) as timestamp",
        "struct(text) as review",
        "map(1, 2) as `a.b`",
    )
    folder = giant_dist.prepare(nested, tmp_path / "frame")
    assert Dataset.open(folder).fingerprint == messy_dataset.fingerprint

    frame.createOrReplaceTempView("reviews")
    assert build("table:reviews", out=tmp_path / "table").fingerprint == messy_dataset.fingerprint
    build("table:reviews", out=tmp_path / "table")
    assert "already holds" in capsys.readouterr().err
    frame.where("rating > 1").createOrReplaceTempView("reviews")
    with pytest.raises(GiantError, match="other input"):
        build("table:reviews", out=tmp_path / "table")


def test_a_missing_or_empty_table_is_refused_in_one_line(spark, build, tmp_path):
    with pytest.raises(GiantError, match=r"^[^\n]*`nowhere` cannot be found[^\n]*$"):
        build("table:global_temp.nowhere")
    with pytest.raises(GiantError, match="reviews: it has no rows"):
        giant_dist.prepare(spark.session.range(0).selectExpr("id as user", "id as item"), tmp_path / "out")
