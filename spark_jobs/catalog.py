"""Opens the inputs of the command line that name a table in Spark's catalog."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import TYPE_CHECKING

from spark_jobs.engine import Engine

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from giant_dist.preprocess.executor import Executor
    from giant_dist.preprocess.readers.tables import InputTable

TABLE_PREFIX = "table:"


class Catalog:
    """Spark is started for the first table, and then runs until `running` is closed."""

    def __init__(self, engine: Engine, running: ExitStack) -> None:
        self._engine, self._running = engine, running
        self._session: SparkSession | None = None

    def open(
        self, inputs: Sequence[str], roles: Sequence[str], chosen: Mapping[str, str], item: str = ""
    ) -> "list[str | InputTable]":
        """Return the paths as they are, and each table with the columns of `roles`."""
        opened: list[str | InputTable] = [each for each in inputs if not each.startswith(TABLE_PREFIX)]
        for name in dict.fromkeys(each for each in inputs if each.startswith(TABLE_PREFIX)):
            from spark_jobs.table import SparkTable

            self._session = self._session or self._running.enter_context(self._engine.session())
            frame = self._session.table(name.removeprefix(TABLE_PREFIX))
            opened.append(SparkTable(frame).open(name, roles, chosen, item))
        return opened

    def start_executor(self, data_bytes: int) -> "AbstractContextManager[Executor]":
        """Return the executor of the tables' session or, without a table, the one that suits the files."""
        if self._session is None:
            return self._engine.start(data_bytes)
        from spark_jobs.executor import SparkExecutor

        return nullcontext(SparkExecutor(self._session))
