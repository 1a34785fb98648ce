"""A real standalone master with two workers, and a real S3 server, both on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pyspark
import pytest
from mlflow import MlflowClient

from giant_dist import Recommender
from giant_dist.data.dataset import Dataset
from tests.preprocess.fixtures import ROOT
from tests.support import QUICK, train_in_process

SPARK_HOME = Path(pyspark.__file__).parent
LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"}


@contextmanager
def server(arguments, log, ready, environment):
    """Runs until the block ends, which starts once the log says `ready`."""
    with log.open("w") as output:
        process = psutil.Popen(arguments, stdout=output, stderr=output, env=os.environ | environment)
    try:
        deadline = time.monotonic() + 90
        while ready not in log.read_text():
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield process
    finally:
        for member in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


@pytest.fixture
def cluster(tmp_path):
    port = free_port()
    url = f"spark://127.0.0.1:{port}"
    environment = LOOPBACK | {
        "SPARK_HOME": str(SPARK_HOME),
        "SPARK_SCALA_VERSION": "2.13",
        "SPARK_DAEMON_JAVA_OPTS": "-XX:TieredStopAtLevel=1 -Dspark.master.rest.enabled=false",
    }

    def daemon(name, role, ready, *options):
        launcher = [SPARK_HOME / "bin/spark-class", f"org.apache.spark.deploy.{role}"]
        arguments = [*launcher, "--host", "127.0.0.1", "--webui-port", "0", *options]
        return server(arguments, tmp_path / f"{name}.log", ready, environment)

    with ExitStack() as running:
        running.enter_context(daemon("master", "master.Master", "ALIVE", "--port", port))
        options = ["worker.Worker", "Successfully registered", "--cores", "1", "--memory", "1g", "--work-dir"]
        yield (
            url,
            [running.enter_context(daemon(name, *options, tmp_path / name, url)) for name in ("a", "b")],
        )


@pytest.mark.slow
def test_a_cluster_that_loses_an_executor_gives_the_local_result(
    cluster, command, content, messy_file, messy_dataset, tmp_path
):
    url, workers = cluster
    own_settings = (
        "--conf spark.ui.enabled=false --conf spark.scheduler.minRegisteredResourcesRatio=1 "
        "--conf spark.cores.max=2 --conf spark.executor.extraJavaOptions=-XX:TieredStopAtLevel=1 "
        "pyspark-shell"
    )
    environment = os.environ | LOOPBACK | {"PYSPARK_SUBMIT_ARGS": own_settings}
    arguments = [*command, messy_file, "--out", tmp_path / "out", "--master", url, "--partitions", "4"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, env=environment) as job:
        assert any(line.startswith("Dividing the work") for line in job.stderr)
        # Wait until the executor holds shuffle output of the running step, so that its loss is felt.
        executor = max(workers[0].children(), key=lambda child: child.create_time())
        shuffles = Path(executor.environ()["SPARK_EXECUTOR_DIRS"])
        while job.poll() is None and not any(shuffles.glob("*/*/shuffle_*.index")):
            time.sleep(0.02)
        executor.kill()
        log = job.stderr.read()
    assert job.returncode == 0, log
    assert len([*tmp_path.glob("[ab]/app-*/*")]) == 3  # The two executors, and the one that took over.
    clustered, local = Dataset.open(str(tmp_path / "out")), messy_dataset
    assert content(clustered) == content(local)
    assert clustered.manifest | {"files": []} == local.manifest | {"files": []}


@pytest.mark.slow
def test_spark_connect_reads_files_and_tables_without_java_on_the_client(
    command, messy_file, messy_dataset, tmp_path
):
    if pyspark.__version__ < "4":
        pytest.skip("PySpark 3.5 comes without the server")
    port = free_port()
    settings = {
        "connect.grpc.binding.address": "127.0.0.1",
        "connect.grpc.binding.port": port,
        "ui.enabled": "false",
        "sql.warehouse.dir": tmp_path / "warehouse",
    }
    launcher = [SPARK_HOME / "bin/spark-submit", *(f"--conf=spark.{k}={v}" for k, v in settings.items())]
    launcher += ["--master=local[2]", "--class=org.apache.spark.sql.connect.service.SparkConnectServer"]
    environment = LOOPBACK | {"SPARK_HOME": str(SPARK_HOME), "PYSPARK_PYTHON": sys.executable}
    client = {"PATH": str(tmp_path), "PYTHONPATH": str(ROOT), "SPARK_REMOTE": f"sc://127.0.0.1:{port}"}
    create = (
        "import sys; from pyspark.sql import SparkSession; "
        "SparkSession.builder.getOrCreate().read.json(sys.argv[1]).write.saveAsTable('reviews')"
    )
    with server(launcher, tmp_path / "server.log", "Spark Connect server started", environment):
        subprocess.run([sys.executable, "-c", create, messy_file], env=client, check=True)
        for name, reviews in {"file": messy_file, "table": "table:default.reviews"}.items():
            subprocess.run(
                [*command, reviews, "--partitions=2", "--out", tmp_path / name], env=client, check=True
            )
            assert Dataset.open(str(tmp_path / name)).fingerprint == messy_dataset.fingerprint


COPY = (
    "import sys; from giant_dist.storage.location import Location; "
    "Location.of(sys.argv[1]).copy_to(Location.of(sys.argv[2]))"
)


@pytest.fixture
def on_s3(tmp_path):
    """Runs commands that see an S3 server with the bucket `shop`, and returns what the last printed."""
    pytest.importorskip("moto", reason="the S3 server is in the moto package")
    port = free_port()
    endpoint = f"http://127.0.0.1:{port}"
    environment = os.environ | {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }

    def run(*commands):
        return [subprocess.check_output(command, env=environment, text=True) for command in commands][-1]

    moto = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    with server(moto, tmp_path / "s3.log", "Running on", {}):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(urllib.request.Request(f"{endpoint}/shop", method="PUT")).close()
        yield run


@pytest.mark.slow
def test_s3_in_and_out(command, messy_file, messy_dataset, on_s3, tmp_path):
    on_s3(
        [sys.executable, "-c", COPY, messy_file, "s3://shop/raw/reviews.jsonl"],
        [*command, "s3a://shop/raw/*.jsonl", "--out", "s3://shop/dataset", "--master=local[2]"],
        [sys.executable, "-c", COPY, "s3://shop/dataset", tmp_path / "fetched"],
    )
    fetched, local = Dataset.open(str(tmp_path / "fetched")), messy_dataset
    assert (fetched.fingerprint, fetched.table("tokens")) == (local.fingerprint, local.table("tokens"))
    assert not (tmp_path / "fetched/unfinished").exists()


@pytest.mark.slow
def test_training_and_serving_go_on_from_a_data_set_on_s3(shop, on_s3, tmp_path):
    giant_dist = [sys.executable, "-m", "giant_dist.cli"]
    train = [*giant_dist, "train", "s3://shop/dataset", "--out", "s3://shop/runs/model"]
    train += [f"--set={setting}" for setting in (*QUICK, "device=cpu")]
    printed = on_s3(
        [sys.executable, "-c", COPY, str(shop.folder), "s3://shop/dataset"],
        [*train, "--set=seed=1"],
        [*train, "--overwrite"],
        [sys.executable, "-c", COPY, "s3://shop/runs", tmp_path / "fetched"],
        [*giant_dist, "recommend", "s3://shop/runs/model", "--user", "coffee-fan-01", "--json"],
    )
    local = Recommender.load(train_in_process(shop, tmp_path / "local", *QUICK, "device=cpu"))
    answers = json.loads(printed), local.recommend_table("coffee-fan-01").to_pylist()
    assert answers[0] == answers[1]
    assert not (tmp_path / "fetched/model/unfinished").exists()
    assert len(MlflowClient(f"sqlite:///{tmp_path}/fetched/mlflow.db").search_runs(["1"])) == 2
