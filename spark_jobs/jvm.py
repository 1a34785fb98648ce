"""The JVM behind a Spark that this process starts."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.find_spark_home import _find_spark_home
from pyspark.java_gateway import launch_gateway

from giant_dist.errors import GiantError
from spark_jobs.settings import Engine

_INSTALL_JAVA = (
    "install Java 17 or later (on Debian: apt-get install openjdk-17-jre-headless), or set JAVA_HOME"
)
# The JVM only schedules tasks and moves bytes. Its optimising compiler would take a core from the tasks.
_LIGHT_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:NewSize=128m -XX:+UseTransparentHugePages"


@contextmanager
def running_jvm(engine: Engine) -> Iterator[None]:
    """Its output goes to a temporary file, which is shown only if it fails to start."""
    if not shutil.which(Path(home, "bin", "java") if (home := os.environ.get("JAVA_HOME")) else "java"):
        raise GiantError(f"Spark needs Java, and found none{f' in {home}' if home else ''}: {_INSTALL_JAVA}")
    conf = SparkConf(loadDefaults=False)
    if engine.memory:
        conf.set("spark.driver.memory", engine.memory)
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "log"), "a+", errors="replace") as log:
        try:
            with defaulting(_environment(engine.master, Path(folder))):
                gateway = launch_gateway(conf, {"stdout": log, "stderr": subprocess.STDOUT})
        except PySparkRuntimeError:
            log.seek(0)
            said = " ".join(line.strip() for line in log if not line.startswith(("\t", "WARNING")))
            cause = _INSTALL_JAVA if "UnsupportedClassVersion" in said else said[:400]
            raise GiantError(f"Spark did not start: {cause}") from None
        try:
            SparkContext._ensure_initialized(gateway=gateway)
            yield
        finally:
            SparkContext._gateway = SparkContext._jvm = None
            gateway.shutdown()
            gateway.proc.stdin.close()
            gateway.proc.wait()


def _environment(master: str | None, folder: Path) -> dict[str, str]:
    # Without SPARK_HOME, Spark's scripts ask whichever Python is first on the PATH.
    environment = {"SPARK_HOME": _find_spark_home()}
    own = _own_settings(environment["SPARK_HOME"])
    master = master or os.environ.get("MASTER")
    if master.startswith("local") if master else "master" not in own:
        options = "" if "-XX" in own else _LIGHT_JVM
        if "spark." not in own and "--" not in own:
            # Java would ask DNS for this machine's own name. Only a user's settings can need other names.
            (folder / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
            options += f' "-Djdk.net.hosts.file={folder / "hosts"}"'
        environment |= {
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_HOSTNAME": "localhost",
            "SPARK_SUBMIT_OPTS": options,
        }
    return environment


def _own_settings(spark_home: str) -> str:
    """All that the user has told Spark's launcher and Java."""
    defaults = Path(os.environ.get("SPARK_CONF_DIR") or Path(spark_home, "conf"), "spark-defaults.conf")
    lines = defaults.read_text(errors="replace").splitlines() if defaults.exists() else []
    names = ("PYSPARK_SUBMIT_ARGS", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")
    lines += [os.environ.get(name, "") for name in names]
    return "\n".join(line for line in lines if not line.lstrip().startswith("#"))


@contextmanager
def defaulting(variables: dict[str, str]) -> Iterator[None]:
    """Set, for the length of the block, those environment variables that the user has not."""
    added = variables.keys() - os.environ.keys()
    os.environ.update({name: variables[name] for name in added})
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]
