"""Faults on a real cluster: a head and a node, each with room for one worker."""

import shutil
import signal
import subprocess
import tempfile

import pytest

from tests.ray_jobs.clusters import OPTIONS, Cluster, free_port, is_gone, until
from tests.support import files_of
from tests.tracked import statuses_in

PATIENCE = "--patience=8"


@pytest.fixture(scope="module")
def cluster():
    with tempfile.TemporaryDirectory() as home:
        cluster, dashboard = Cluster(home), free_port()
        cluster.environment["RAY_API_SERVER_ADDRESS"] = f"http://127.0.0.1:{dashboard}"
        try:
            cluster.start_head("--num-cpus=1", f"--dashboard-port={dashboard}")
            yield cluster
        finally:
            cluster.close()


def submit(cluster, name, *arguments):
    job = ["python", "-m", "ray_jobs.train", *arguments]
    return cluster.run("ray", "job", "submit", f"--submission-id={name}", "--working-dir", ".", "--", *job)


def until_checkpoint(command, model):
    """Wait until GIANT has saved a step that it had not."""

    def saved():
        try:
            return {file.parent for file in model.glob("unfinished/*/*/checkpoints/step-*/facts.json")}
        except FileNotFoundError:
            return set()

    before = saved()
    command.until(lambda: saved() - before and any(model.glob("unfinished/**/centroids*")))


def test_one_run_survives_every_fault_and_ends_as_one_workers_model(cluster, shop, tmp_path, check):
    model, node = tmp_path / "model", cluster.start_node()
    arguments = [shop.folder, "--out", model, *OPTIONS, PATIENCE]

    # A submitted job: a worker is killed, another freezes, and the job is stopped.
    job = submit(cluster, "faults", *arguments)
    until_checkpoint(job, model)
    cluster.workers()[0].kill()
    job.until_printed("a worker died")
    until_checkpoint(job, model)
    frozen = cluster.workers()[1]
    frozen.suspend()
    job.until_printed("a worker stopped answering")
    until_checkpoint(job, model)
    assert is_gone(frozen)
    workers = cluster.workers()
    workers[0].suspend()  # Holds the run still until the stop arrives.
    assert cluster.run("ray", "job", "stop", "faults").end() == 0
    job.end()
    assert statuses_in(tmp_path) == ["KILLED"]
    assert (job.printed.count("so the workers restart"), job.printed.count("K-Means")) == (2, 1)
    until(lambda: all(map(is_gone, workers)))

    # The driver is killed, and takes its workers with it.
    driver = cluster.train(*arguments)
    until_checkpoint(driver, model)
    workers = cluster.workers()
    driver.process.kill()
    until(lambda: all(map(is_gone, workers)))
    until(lambda: statuses_in(tmp_path) == ["KILLED"])
    assert len(workers) == 2
    assert not (model / "metrics.json").exists()

    # A node never returns.
    driver = cluster.train(*arguments)
    until_checkpoint(driver, model)
    node.kill()
    assert driver.end() == 0, driver.printed
    assert "K-Means: kept from the interrupted run" in driver.printed
    assert "Going on with 1 worker" in driver.printed
    check(model)


def test_a_run_below_its_minimum_ends(cluster, shop, tmp_path):
    node = cluster.start_node()
    driver = cluster.train(
        shop.folder, "--out", tmp_path / "model", *OPTIONS, "--min-workers=2", "--patience=3"
    )
    driver.until_printed("LightGCN")
    node.kill()
    assert driver.end() == 1
    assert "room for 1 of the 2 workers that are needed (--min-workers)" in driver.printed.splitlines()[-1]
    assert statuses_in(tmp_path) == ["FAILED"]
