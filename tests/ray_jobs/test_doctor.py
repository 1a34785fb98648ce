"""`giant-dist doctor`, and batches on a cluster that says it has a GPU."""

import json
import re
import tempfile
from contextlib import closing

import numpy as np
import pyarrow.parquet as pq
import pytest

from giant_dist import Recommender
from giant_dist.pipeline.trial_run import largest_difference
from giant_dist.storage.arrays import save_arrays
from giant_dist.storage.location import Location
from ray_jobs import checks
from ray_jobs.doctor import _found
from tests.processes import free_port
from tests.ray_jobs.clusters import Cluster


def test_any_difference_between_two_trial_runs_shows(tmp_path):
    for name, values in {
        "a": [1, np.nan],
        "same": [1, np.nan],
        "near": [1.5, np.nan],
        "filled": [1, 0],
        "short": [1],
    }.items():
        save_arrays(Location.of(tmp_path / name / "part"), {"values": np.array(values)})
    found = [
        largest_difference(*map(Location.of, (tmp_path / "a", tmp_path / name)))
        for name in ("same", "near", "filled", "short")
    ]
    assert found == [0, 0.5, 1e9, np.inf]


def test_an_mlflow_database_that_cannot_be_opened_is_one_finding(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}")
    for name in ("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "MLFLOW_HTTP_REQUEST_TIMEOUT"):
        monkeypatch.setenv(name, "1")  # The check would otherwise set them for the tests that follow.
    ((subject, is_fine, detail),) = _found("MLflow", checks.check_mlflow(Location.of(tmp_path)))
    assert (subject, is_fine, "unable to open" in detail) == ("MLflow", False, True)


@pytest.fixture
def cluster():
    with tempfile.TemporaryDirectory() as home, closing(Cluster(home)) as cluster:
        yield cluster


@pytest.mark.slow
def test_two_nodes_pass_and_one_that_lacks_the_folder_is_named(cluster, tmp_path):
    cluster.start_head("--num-cpus=1", "--include-dashboard=false")
    node = cluster.start_node()
    (out := tmp_path / "out").mkdir()
    doctor = cluster.run("giant-dist", "doctor", "--out", out, RAY_ADDRESS=cluster.address)
    assert doctor.end() == 0, doctor.printed
    subjects = re.findall(r"^ok +(\w+)", doctor.printed, re.MULTILINE)
    assert subjects == ["MLflow", "Driver", *["Node"] * 4, "Workers", "Gloo", "cuML", "Training"]
    assert not list(out.iterdir())

    node.kill()
    cluster.start_node("unshare", "--mount", "sh", "-c", f'mount -t tmpfs none {out} && exec "$@"', "sh")
    doctor = cluster.run("giant-dist", "doctor", "--out", out, "--workers=2", RAY_ADDRESS=cluster.address)
    assert doctor.end() == 1
    assert re.search(r"FAILED +Node 127.0.0.2 +does not share --out", doctor.printed)


@pytest.mark.slow
def test_a_batch_goes_to_the_workers_that_have_gpus(cluster, shop_model, tmp_path):
    """Where the GPU is only declared, the same code runs on the CPU."""
    cluster.start_head("--num-cpus=2", "--num-gpus=1", f"--dashboard-port={free_port()}")
    job = cluster.run(
        "giant-dist", "recommend", shop_model, "--all", "--out", tmp_path / "out", RAY_ADDRESS=cluster.address
    )
    assert job.end() == 0, job.printed
    table = pq.read_table(tmp_path / "out")
    assert json.loads(table.schema.metadata[b"search"]) == {"search": "gpu"}
    expected = Recommender.load(shop_model).recommend_table(table["user_id"].unique().to_pylist())
    assert table["item_id"] == expected["item_id"]
