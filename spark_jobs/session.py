"""Starts and stops Spark.

A local Spark is kept quiet and on loopback. Whatever the user has set wins over what is set here.
"""

import logging
import os
import re
import shlex
import shutil
import signal
import socket
import sys
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

from giant_dist.errors import GiantError
from spark_jobs.engine import Engine, configured_master, is_submitted, spark_home, user_settings
from spark_jobs.failures import naming_failures

_INSTALL_JAVA = (
    "install Java 17 or later (on Debian: apt-get install openjdk-17-jre-headless), or set JAVA_HOME"
)
_OWNER = "spark.giant-dist.owner"
"""A setting that tells the context that was started here from one that was already running."""
_LOCAL_SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.shuffle.compress": "false",  # Nothing crosses a network, and ids and hashes hardly shrink.
    "spark.buffer.size": str(1 << 20),
    # The JVM only passes bytes along, so planning and compiling its queries costs more than it saves.
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
}
# The Python workers keep freed memory: each batch frees what the next one needs, and taking it back from the
# kernel costs a page fault for each page.
_WORKER_ENVIRONMENT = {
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
}
_QUICK_JVM = "-XX:TieredStopAtLevel=1"
"""Java's optimising compiler would take the cores from Python, for code that hardly runs."""
_MAX_SOCKET_FOLDER_LENGTH = 60


@contextmanager
def spark_session(engine: Engine) -> Iterator[SparkSession]:
    """Yield the running session, or else a new one that stops with the block.

    PySpark keeps its JVM until this process ends.
    """
    with ExitStack() as cleanup, naming_failures():
        yield _start_session(engine, cleanup)


def _start_session(engine: Engine, cleanup: ExitStack) -> SparkSession:
    for logger in map(logging.getLogger, (None, "py4j.java_gateway", "py4j.clientserver")):
        logger.addFilter(_is_not_from_py4j)
        cleanup.callback(logger.removeFilter, _is_not_from_py4j)
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    if not is_submitted():
        _check_java()
    _start_jvm(engine, folder)

    owner = uuid.uuid4().hex
    conf = SparkConf().set(_OWNER, owner)
    if conf.get("spark.app.name", "pyspark-shell") == "pyspark-shell":
        conf.setAppName(engine.name)
    if engine.master:
        conf.setMaster(engine.master)
    if engine.memory:
        conf.set("spark.executor.memory", engine.memory)
    if conf.get("spark.master", "local").startswith("local"):
        for key, value in _local_settings(folder).items():
            conf.setIfMissing(key, value)
    on_interrupt = signal.getsignal(signal.SIGINT)
    with _environment({"PYSPARK_PYTHON": os.environ.get("PYSPARK_PYTHON", sys.executable)}):
        context = SparkContext.getOrCreate(conf)
    session = SparkSession.builder.getOrCreate()
    if context.getConf().get(_OWNER) == owner:
        cleanup.callback(session.stop)
    # PySpark's own handler of Ctrl-C calls the JVM in the middle of another call.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, on_interrupt)
    return session


def _is_not_from_py4j(record: logging.LogRecord) -> bool:
    """Py4J logs a traceback for every call that Ctrl-C interrupts."""
    return "py4j" not in record.pathname


def _check_java() -> None:
    home = os.environ.get("JAVA_HOME")
    if not shutil.which(Path(home, "bin", "java") if home else "java"):
        raise GiantError(f"Spark needs Java, and found none{f' in {home}' if home else ''}: {_INSTALL_JAVA}")


def _start_jvm(engine: Engine, folder: Path) -> None:
    """Connect to the JVM, so that `SparkConf` sees the user's settings.

    If a JVM must be launched, its output goes to a temporary file, which is shown only if it fails to start.
    """
    with tempfile.TemporaryFile("a+", errors="replace") as log:
        try:
            with _environment(_launch_environment(engine, folder)), _output_redirected(log):
                SparkContext.setSystemProperty("giant-dist", "")
        except PySparkRuntimeError:
            log.seek(0)
            output = " ".join(line.strip() for line in log if not line.startswith(("\t", "WARNING")))
            cause = _INSTALL_JAVA if "UnsupportedClassVersion" in output else output[:400]
            raise GiantError(f"Spark did not start: {cause}") from None


def _launch_environment(engine: Engine, folder: Path) -> dict[str, str]:
    # Without SPARK_HOME, Spark's scripts ask whichever Python is first on the PATH.
    defaults = {"SPARK_HOME": str(spark_home())}
    if (engine.master or configured_master() or "local").startswith("local"):
        defaults |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"}
        if not re.search(r"spark\.|--", user_settings()):
            # Java would ask DNS for this machine's own name. Only a user's settings can need other names.
            (folder / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
            defaults["SPARK_SUBMIT_OPTS"] = f'"-Djdk.net.hosts.file={folder / "hosts"}" {_QUICK_JVM}'
    variables = {name: value for name, value in defaults.items() if name not in os.environ}
    if engine.memory:
        arguments = os.environ.get("PYSPARK_SUBMIT_ARGS", "pyspark-shell")
        variables["PYSPARK_SUBMIT_ARGS"] = f"--driver-memory {shlex.quote(engine.memory)} {arguments}"
    return variables


def _local_settings(folder: Path) -> dict[str, str]:
    settings = _LOCAL_SETTINGS | {
        f"spark.executorEnv.{name}": os.environ.get(name, value)
        for name, value in _WORKER_ENVIRONMENT.items()
    }
    # Unix sockets spare each task TCP's delays, but their paths must be short.
    if len(str(folder)) < _MAX_SOCKET_FOLDER_LENGTH:
        settings["spark.python.unix.domain.socket.enabled"] = "true"
        settings["spark.python.unix.domain.socket.dir"] = str(folder)
    return settings


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    """Set environment variables for the length of the block."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def _output_redirected(file: IO[str]) -> Iterator[None]:
    """Make `file` the standard output and error of the processes that start inside the block."""
    originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        for descriptor in originals:
            os.dup2(file.fileno(), descriptor)
        yield
    finally:
        for descriptor, original in originals.items():
            os.dup2(original, descriptor)
            os.close(original)
