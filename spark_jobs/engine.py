"""Chooses between this process and Spark. It imports nothing heavy, and Spark only if that is chosen."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from giant_dist.preprocess.executor import Executor

MAX_IN_PROCESS_BYTES = 4 * 10**9
"""Threads are faster than a local Spark at any size, but they hold a whole shuffle in memory."""

_MASTER_SETTING = re.compile(r"(?:--master|spark\.master)[\s=:'\"]+([^\s'\"]+)")


@dataclass(frozen=True)
class Engine:
    """Where a command's tasks run. Nothing here changes the result."""

    name: str
    master: str | None = None
    memory: str | None = None

    def uses_spark(self, data_bytes: int) -> bool:
        """Return whether the user has asked for Spark, or the uncompressed data is too large for threads."""
        is_asked_for = self.master or self.remote or self.memory or configured_master() or is_submitted()
        return bool(is_asked_for or data_bytes > MAX_IN_PROCESS_BYTES)

    @property
    def remote(self) -> str | None:
        """The address of the Spark Connect server that the user has named, if any."""
        if self.master:
            return self.master if self.master.startswith("sc://") else None
        return os.environ.get("SPARK_REMOTE")

    def session(self) -> AbstractContextManager["SparkSession"]:
        """Return a context with the running Spark session, or else with one that stops with the block."""
        if self.remote:
            from spark_jobs.connect import remote_session

            return remote_session(self.remote, self.memory)
        from spark_jobs.session import spark_session

        return spark_session(self)

    @contextmanager
    def start(self, data_bytes: int) -> Iterator["Executor"]:
        """Yield the executor for so much uncompressed data."""
        if self.uses_spark(data_bytes):
            from spark_jobs.executor import SparkExecutor

            with self.session() as session:
                yield SparkExecutor(session)
        else:
            from giant_dist.preprocess.thread_executor import ThreadExecutor

            yield ThreadExecutor()


def is_submitted() -> bool:
    """Return whether `spark-submit` started this process."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def configured_master() -> str | None:
    """Return the master that the user's own Spark settings name, if any."""
    found = _MASTER_SETTING.search(user_settings())
    return found[1] if found else os.environ.get("MASTER")


def user_settings() -> str:
    """Return all that the user has told Spark's launcher and Java, with the settings that win first."""
    names = ("PYSPARK_SUBMIT_ARGS", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")
    lines = [os.environ.get(name, "") for name in names]
    defaults = Path(os.environ.get("SPARK_CONF_DIR") or spark_home() / "conf", "spark-defaults.conf")
    if defaults.exists():
        lines += defaults.read_text(errors="replace").splitlines()
    return "\n".join(line for line in lines if not line.lstrip().startswith("#"))


def spark_home() -> Path:
    """Return the user's Spark installation, or else the one inside the PySpark package."""
    if home := os.environ.get("SPARK_HOME"):
        return Path(home)
    package = find_spec("pyspark")
    return Path(package.origin).parent if package and package.origin else Path(os.devnull)
