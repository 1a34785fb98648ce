"""DDP under the real Ray Train: on a private instance, and through `ray job submit`."""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from mlflow import MlflowClient

from giant_dist.errors import GiantError
from giant_dist.formats.arrays import load_arrays
from giant_dist.formats.storage import Location
from ray_jobs.cluster import PRIVATE
from ray_jobs.distributed import scaling
from tests.support import QUICK, train_in_process

ROOT, BIN = Path(__file__).parents[2], Path(sys.executable).parent
SETTINGS = (*QUICK, "precision=float64", "device=cpu")
OPTIONS = ["--workers", "2", *(f"--set={setting}" for setting in SETTINGS)]


@pytest.fixture(scope="module")
def check(shop, tmp_path_factory):
    alone = train_in_process(shop, tmp_path_factory.mktemp("alone") / "model", *SETTINGS)

    def same_as_one_worker(model, log):
        assert "Starting 2 Ray workers" in log
        one, two = (load_arrays(Location.of(folder / "arrays")) for folder in (alone, model))
        for name in one:
            np.testing.assert_allclose(two[name], one[name], rtol=0, atol=1e-8, err_msg=name)
        client = MlflowClient(f"sqlite:///{model.parent}/mlflow.db")
        run = client.get_run(json.loads((model / "manifest.json").read_text())["mlflow_run"])
        assert run.info.status == "FINISHED"
        assert len(client.get_metric_history(run.info.run_id, "giant/valid_rmse")) == 2

    return same_as_one_worker


def test_a_private_instance_trains_on_loopback_and_leaves_nothing_behind(shop, tmp_path, check):
    (tmp_path / "home").mkdir()
    environment = {name: value for name, value in os.environ.items() if name not in PRIVATE}
    command = [BIN / "giant-dist", "train", str(shop.folder), "--out", tmp_path / "model", *OPTIONS]
    addresses, children = set(), set()
    with (tmp_path / "log").open("w") as log:
        process = psutil.Popen(command, env=environment | {"HOME": str(tmp_path / "home")}, stderr=log)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                children |= set(process.children(recursive=True))
                sockets = [
                    each
                    for child in process.children(recursive=True)
                    for each in child.net_connections("tcp")
                ]
                addresses |= {(each.raddr or each.laddr).ip for each in sockets if each.status != "CLOSE"}
            time.sleep(1)
    printed = (tmp_path / "log").read_text()
    assert process.returncode == 0, printed
    check(tmp_path / "model", printed)
    assert len(printed.splitlines()) < 15
    assert {address.removeprefix("::ffff:") for address in addresses} == {"127.0.0.1"}
    assert not list((tmp_path / "home").iterdir())
    assert all(child.status() == "zombie" for child in psutil.wait_procs(children, timeout=10)[1])


@pytest.fixture(scope="module")
def submit(tmp_path_factory):
    """`ray job submit` to a head of the test's own, with token authentication on."""
    home = tmp_path_factory.mktemp("head")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        port, dashboard = first.getsockname()[1], second.getsockname()[1]
    environment = os.environ | PRIVATE | {"HOME": str(home), "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    options = [
        f"--port={port}",
        f"--dashboard-port={dashboard}",
        "--num-cpus=2",
        "--object-store-memory=100000000",
    ]
    with tempfile.TemporaryDirectory() as short_path, (home / "log").open("w") as log:
        start = [BIN / "ray", "start", "--head", "--block", f"--temp-dir={short_path}", *options]
        head = subprocess.Popen(start, env=environment, stdout=log, stderr=log, start_new_session=True)

        def run(*arguments):
            command = [
                BIN / "ray",
                "job",
                "submit",
                f"--address=http://127.0.0.1:{dashboard}",
                "--working-dir",
                ".",
            ]
            command += ["--", "python", "-m", "ray_jobs.train", *map(str, arguments)]
            return subprocess.run(
                command, env=environment, cwd=ROOT, capture_output=True, text=True, timeout=600
            )

        try:
            while "Ray runtime started" not in (home / "log").read_text():
                assert head.poll() is None, (home / "log").read_text()
                time.sleep(0.5)
            yield run
        finally:
            for process in [*psutil.Process(head.pid).children(recursive=True), head]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            head.wait()


def test_a_submitted_job_trains_the_model_that_one_worker_does(submit, shop, tmp_path, check):
    done = submit(shop.folder, "--out", tmp_path / "model", *OPTIONS)
    assert done.returncode == 0, done.stdout + done.stderr
    check(tmp_path / "model", done.stdout)


def test_an_out_that_the_job_would_lose_is_refused(submit, shop):
    done = submit(shop.folder, "--out", "model")
    assert done.returncode != 0
    assert "would be lost" in done.stdout


@pytest.mark.parametrize(
    ("workers", "device", "nodes", "expected"),
    [
        (2, "auto", [{"CPU": 2}], (False, 1)),
        (3, "auto", [{"CPU": 8}, {"CPU": 8}, {}], (False, 4)),
        (4, "auto", [{"CPU": 64}, {"CPU": 12, "GPU": 4}], (True, 3)),
        (1, "cpu", [{"CPU": 12, "GPU": 4}], (False, 12)),
    ],
)
def test_workers_share_the_cluster(workers, device, nodes, expected):
    assert scaling(workers, device, nodes) == expected


def test_more_workers_than_the_cluster_has_room_for_are_refused():
    with pytest.raises(GiantError, match="needs 4 GPUs, and Ray has 2"):
        scaling(4, "auto", [{"CPU": 16, "GPU": 2}])
