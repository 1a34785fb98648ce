"""One training run in MLflow."""

import logging
import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from giant_dist.console import say
from giant_dist.errors import GiantError
from giant_dist.formats.storage import Location

DATABASE = "mlflow.db"
EXPERIMENT = "giant-dist"
OFFLINE = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
"""Without these MLflow contacts outside addresses. A user's own values win."""

_METRICS_PER_CALL = 1000


def sqlite_uri(database: Location) -> str:
    return "sqlite:///" + database.path.replace("%", "%25").replace("?", "%3F")


@contextmanager
def tracking_uri(folder: Location) -> Iterator[str]:
    """`MLFLOW_TRACKING_URI`, else the database in `folder`."""
    database = folder / DATABASE
    if uri := os.environ.get("MLFLOW_TRACKING_URI"):
        yield uri
    elif folder.is_local:
        folder.mkdir()
        yield sqlite_uri(database)
    else:
        # SQLite cannot work in an object store, so it works on a copy.
        with tempfile.TemporaryDirectory(prefix="giant-dist-") as scratch:
            copy = Location.of(scratch) / DATABASE
            before = _download(database, copy)
            try:
                yield sqlite_uri(copy)
            finally:
                if _version(database) != before:
                    database = folder / f"mlflow-{time.time_ns()}.db"
                    say(f"another run wrote {DATABASE} meanwhile, so this one is in {database}")
                if copy.exists():
                    copy.copy_to(database)


def _version(database: Location) -> tuple[int | None, int | None]:
    info = database.info()
    return info.mtime_ns, info.size


def _download(database: Location, copy: Location) -> tuple[int | None, int | None]:
    version = _version(database)
    if database.exists():
        database.copy_to(copy)
    return version


def _flat_metrics(metrics: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in metrics.items():
        if isinstance(value, dict):
            yield from _flat_metrics(value, f"{prefix}{name}_")
        else:
            yield prefix + name, value


class MlflowRun:
    """Ends as FINISHED, FAILED or KILLED. The run whose id is stored at `memo` is continued.

    Points are sent from a thread and kept until they arrive, so a slow or absent server stops nothing.
    """

    def __init__(
        self, uri: str, name: str, parameters: Mapping[str, Any], tags: dict[str, str], memo: Location
    ) -> None:
        for variable, value in OFFLINE.items():
            os.environ.setdefault(variable, value)
        from mlflow import MlflowClient
        from mlflow.entities import Param
        from mlflow.exceptions import MlflowException

        logging.getLogger("mlflow").setLevel(logging.WARNING)
        try:
            self._client = client = MlflowClient(uri)
            experiment = self._experiment()
            earlier = memo.read_json() if memo.exists() else None
            if earlier and client.search_runs([experiment], f"attributes.run_id = '{earlier}'"):
                self.id = earlier
                client.update_run(self.id, status="RUNNING")
            else:
                self.id = client.create_run(experiment, run_name=name, tags=tags).info.run_id
                client.log_batch(
                    self.id, params=[Param(key, str(value)) for key, value in parameters.items()]
                )
                memo.write_json(self.id)
        except MlflowException as error:
            raise GiantError(f"MLflow cannot record the run: {error.message.splitlines()[0]}") from None
        self._sender = ThreadPoolExecutor(1)
        self._unsent: list[Any] = []

    def _experiment(self) -> str:
        from mlflow.exceptions import MlflowException

        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", EXPERIMENT)
        if self._client.get_experiment_by_name(name) is None:
            try:
                self._client.create_experiment(name)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
        experiment: Any = self._client.get_experiment_by_name(name)
        return str(experiment.experiment_id)

    def log(self, step: int, metrics: Mapping[str, Any]) -> None:
        """Nested names are joined with `_`."""
        from mlflow.entities import Metric

        now = int(time.time() * 1000)
        self._unsent += [Metric(name, value, now, step) for name, value in _flat_metrics(metrics)]
        self._sender.submit(self._send)

    def _send(self) -> None:
        while points := self._unsent[:_METRICS_PER_CALL]:
            self._client.log_batch(self.id, metrics=points)
            del self._unsent[: len(points)]

    def __enter__(self) -> "MlflowRun":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        from mlflow.exceptions import MlflowException

        self._sender.shutdown(cancel_futures=True)
        status = "FINISHED" if kind is None else "FAILED" if issubclass(kind, Exception) else "KILLED"
        try:
            self._send()
            self._client.set_terminated(self.id, status)
        except MlflowException as error:
            say(f"MLflow did not get the end of run {self.id}: {error.message.splitlines()[0]}")
