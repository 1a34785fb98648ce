"""Faults on a real cluster: a head and a node, each with room for one worker."""

import re
import shutil
import signal
import subprocess
import tempfile
from glob import glob

import pytest

from tests.processes import free_port, is_gone, until
from tests.ray_jobs.clusters import OPTIONS, Cluster
from tests.tracked import statuses_in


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
    """Wait until GIANT has taken and saved a step, and begun to save the next."""
    command.until(lambda: len(glob(f"{model}/unfinished/*/*/result")) == 7)  # The stages before it.
    pattern = f"{model}/unfinished/*/*/checkpoints/step-*"
    before = set(glob(pattern))
    command.until(lambda: len(set(glob(pattern)) - before) >= 2)


def arguments_of(shop, model):
    return [shop.folder, "--out", model, *OPTIONS, "--patience=10", "--set=checkpoint_seconds=0"]


def finish_alone(cluster, arguments):
    last = cluster.run("giant-dist", "train", *arguments, "--workers=1")
    assert last.end() == 0
    assert "giant: resuming" in last.printed


def test_a_job_survives_its_workers_faults_and_ends_as_one_workers_model(cluster, shop, tmp_path, check):
    model, node = tmp_path / "model", cluster.start_node()
    arguments = arguments_of(shop, model)

    # A submitted job: a worker is killed, another freezes, and the job is stopped.
    job = submit(cluster, "faults", *arguments)
    until_checkpoint(job, model)
    for fault in (signal.SIGKILL, signal.SIGSTOP):
        workers = cluster.workers()
        workers[fault == signal.SIGSTOP].send_signal(fault)
        job.until(lambda: all(map(is_gone, workers)))  # noqa: B023
        until_checkpoint(job, model)
    workers = cluster.workers()
    workers[0].suspend()  # Holds the run still until the stop arrives.
    assert cluster.run("ray", "job", "stop", "faults").end() == 0
    job.end()
    assert statuses_in(tmp_path) == ["KILLED"]
    story = job.printed.partition("K-Means")[2].splitlines()[1:]
    assert [line.partition(",")[0] for line in story if not re.search("resuming|%|cli.py|sdk.py", line)] == [
        "GIANT: a worker died",
        "GIANT: a worker stopped answering",
    ]
    until(lambda: all(map(is_gone, workers)))
    node.kill()
    finish_alone(cluster, arguments)
    check(model)


@pytest.mark.slow
def test_a_run_survives_lost_nodes_and_a_killed_driver(cluster, shop, tmp_path, check):
    model, node = tmp_path / "model", cluster.start_node()
    arguments = arguments_of(shop, model)

    # A node never returns. Then the driver is killed, and takes the last worker with it.
    driver = cluster.train(*arguments)
    until_checkpoint(driver, model)
    node.kill()
    driver.until_printed("Going on with 1 worker")
    until_checkpoint(driver, model)
    (worker,) = cluster.workers()
    driver.process.kill()
    until(lambda: is_gone(worker))
    until(lambda: statuses_in(tmp_path) == ["KILLED"])

    # A node never returns, and too few workers are left.
    node, driver = cluster.start_node(), cluster.train(*arguments, "--min-workers=2")
    until_checkpoint(driver, model)
    node.kill()
    assert driver.end() == 1
    assert "K-Means: already trained" in driver.printed
    assert "other work" not in driver.printed  # The killed driver's reservation has been given up.
    assert "room for 1 of the 2 workers that are needed (--min-workers)" in driver.printed.splitlines()[-1]
    assert statuses_in(tmp_path) == ["FAILED"]

    finish_alone(cluster, arguments)
    check(model)


@pytest.mark.slow
def test_an_out_that_a_node_has_but_does_not_share_is_refused_without_a_retry(cluster, shop, tmp_path):
    isolate = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*isolate, "true"]).returncode:
        pytest.skip("needs mount namespaces")
    own_disk = 'mount -t tmpfs own "$0" && mkdir -p "$0/model/unfinished/giant-dist-model" && exec "$@"'
    node = cluster.start_node(*isolate, "sh", "-c", own_disk, tmp_path)
    driver = cluster.train(shop.folder, "--out", tmp_path / "model", *OPTIONS, "--min-workers=2")
    assert driver.end() == 1
    node.kill()
    assert driver.printed.splitlines()[-1].startswith("error: node 127.0.0.2 does not see the --out")
    assert "restart" not in driver.printed


def test_a_request_that_a_fixed_cluster_cannot_meet_is_refused(cluster):
    assert cluster.find_room("9 auto", "2 cuda") == [
        "--workers 9 needs 9 CPUs",
        "--workers 2 needs 2 GPUs",
    ]


def test_an_out_that_the_job_would_lose_is_refused(cluster, shop):
    job = submit(cluster, "lost", shop.folder, "--out", "model")
    assert job.end() != 0
    assert "would be lost" in job.printed
