"""Starting and stopping Spark, and showing what it is doing."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.find_spark_home import _find_spark_home
from pyspark.java_gateway import launch_gateway

from giant_dist.console import Stage, stage
from giant_dist.errors import GiantError
from spark_jobs.settings import Engine

_INSTALL_JAVA = (
    "install Java 17 or later (on Debian: apt-get install openjdk-17-jre-headless), or set JAVA_HOME"
)
_LOCAL = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.shuffle.compress": "false",  # Nothing crosses a network, and ids and hashes hardly shrink.
    "spark.buffer.size": str(1 << 20),
}
# Each batch frees what the next one needs, and taking it back from the kernel costs a page fault a page.
_KEEP_FREED_MEMORY = {
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
}
# The JVM only schedules tasks and moves bytes. Its optimising compiler would take a core from the tasks.
_LIGHT_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:NewSize=128m -XX:+UseTransparentHugePages"


@contextmanager
def spark(name: str, engine: Engine) -> Iterator[SparkContext]:
    """The running Spark, left as it is; or a new one, which ends with the block."""
    with ExitStack() as cleanup, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pyspark")
        try:
            yield SparkContext._active_spark_context or _start(name, engine, cleanup)
        except Py4JError as error:
            raise GiantError(f"Spark failed: {_cause(error)}") from error


def _start(name: str, engine: Engine, cleanup: ExitStack) -> SparkContext:
    environment = {"PYSPARK_PYTHON": os.environ.get("PYSPARK_PYTHON", sys.executable)}
    cleanup.enter_context(patch.dict(os.environ, environment))
    if SparkContext._gateway is None and "PYSPARK_GATEWAY_PORT" not in os.environ:
        _launch_jvm(engine, cleanup)
    SparkContext._ensure_initialized()
    conf = SparkConf()
    if conf.get("spark.app.name", "pyspark-shell") == "pyspark-shell":
        conf.setAppName(name)
    if engine.master:
        conf.setMaster(engine.master)
    if engine.memory:
        conf.set("spark.executor.memory", engine.memory)
    if conf.get("spark.master", "local").startswith("local"):
        for key, value in _local_settings(cleanup).items():
            conf.setIfMissing(key, value)
    for name, value in _KEEP_FREED_MEMORY.items():
        conf.setIfMissing(f"spark.executorEnv.{name}", os.environ.get(name, value))
    if threading.current_thread() is threading.main_thread():  # SparkContext takes over Ctrl-C.
        cleanup.callback(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT))
    context = SparkContext(conf=conf)
    cleanup.callback(_stop, context)
    return context


def _local_settings(cleanup: ExitStack) -> dict[str, str]:
    settings = dict(_LOCAL)
    if os.environ["PYSPARK_PYTHON"] == sys.executable and "SPARK_HOME" not in os.environ:
        settings["spark.python.daemon.module"] = "spark_jobs.daemon"
    # Unix sockets spare each task TCP's delays. Their paths must be short.
    if len(private := cleanup.enter_context(tempfile.TemporaryDirectory())) < 60:
        settings["spark.python.unix.domain.socket.enabled"] = "true"
        settings["spark.python.unix.domain.socket.dir"] = private
    return settings


def _stop(context: SparkContext) -> None:
    # PySpark would sit out a second's poll of its accumulator server, which no step uses.
    server: Any = context._accumulatorServer
    vars(context)["_accumulatorServer"] = None
    server.handle_error = lambda *_: None  # The JVM now ends first, and so hangs up on it.
    threading.Thread(target=server.shutdown).start()
    context.stop()


def _launch_jvm(engine: Engine, cleanup: ExitStack) -> None:
    if not shutil.which(Path(home, "bin", "java") if (home := os.environ.get("JAVA_HOME")) else "java"):
        raise GiantError(f"Spark needs Java, and found none{f' in {home}' if home else ''}: {_INSTALL_JAVA}")
    # Without SPARK_HOME, Spark's scripts ask whichever Python is first on the PATH.
    environment = {"SPARK_HOME": _find_spark_home()}
    if _is_local(engine.master, environment["SPARK_HOME"]):
        environment |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"}
        if not _user_mentions("-XX", environment["SPARK_HOME"]):
            environment["SPARK_SUBMIT_OPTS"] = _LIGHT_JVM
    conf = SparkConf(loadDefaults=False)
    if engine.memory:
        conf.set("spark.driver.memory", engine.memory)
    log = cleanup.enter_context(tempfile.TemporaryFile("a+", errors="replace"))  # noqa: SIM115
    try:
        with patch.dict(os.environ, environment | dict(os.environ)):
            gateway = launch_gateway(conf, {"stdout": log, "stderr": subprocess.STDOUT})
    except PySparkRuntimeError:
        log.seek(0)
        said = [line.strip() for line in log if line.strip() and not line.startswith(("\t", "WARNING"))]
        too_old = any("UnsupportedClassVersion" in line for line in said)
        raise GiantError(
            f"Spark did not start: {_INSTALL_JAVA if too_old else ' '.join(said[-2:])}"
        ) from None

    @cleanup.callback
    def end_jvm() -> None:
        SparkContext._gateway = SparkContext._jvm = None
        gateway.shutdown()
        gateway.proc.stdin.close()
        gateway.proc.wait()

    SparkContext._ensure_initialized(gateway=gateway)


def _is_local(master: str | None, spark_home: str) -> bool:
    if master := master or os.environ.get("MASTER"):
        return master.startswith("local")
    return not _user_mentions("master", spark_home)


def _user_mentions(word: str, spark_home: str) -> bool:
    """Whether the settings that Spark's launcher will read hold `word`."""
    defaults = Path(os.environ.get("SPARK_CONF_DIR") or Path(spark_home, "conf"), "spark-defaults.conf")
    lines = defaults.read_text(errors="replace").splitlines() if defaults.exists() else []
    lines += [
        os.environ.get(name, "") for name in ("PYSPARK_SUBMIT_ARGS", "JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS")
    ]
    return any(word in line for line in lines if not line.lstrip().startswith("#"))


def _cause(error: Py4JError) -> str:
    """The line that matters in a JVM's stack trace, or in the Python one inside it."""
    trace = str(error)
    python = re.search(r"Traceback .*\n(?:[ \t].*\n)+(.+)", trace)
    java = re.search(r"^: (.+)", trace, re.MULTILINE)
    cause = found[1] if (found := python or java) else trace.partition("\n")[0]
    if cause.startswith("ModuleNotFoundError"):
        cause += ". Install giant-dist on every executor, and point PYSPARK_PYTHON at its Python"
    return cause[:600]


@contextmanager
def watched(context: SparkContext, name: str) -> Iterator[Stage]:
    """A console stage whose bar follows the tasks of the running job."""
    finished = threading.Event()
    tracker = context.statusTracker()

    def follow(running: Stage) -> None:
        while not finished.wait(1):
            jobs = filter(None, map(tracker.getJobInfo, tracker.getActiveJobsIds()))
            steps = list(filter(None, (tracker.getStageInfo(step) for job in jobs for step in job.stageIds)))
            if steps:
                running.update(
                    sum(step.numCompletedTasks for step in steps), sum(step.numTasks for step in steps)
                )

    with stage(name) as running:
        follower = threading.Thread(target=follow, args=[running], daemon=True)
        follower.start()
        try:
            yield running
        finally:
            finished.set()
            follower.join()
