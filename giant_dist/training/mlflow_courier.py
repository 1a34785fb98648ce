"""A program that makes MLflow hold what a run's record says: one JSON line in, one out.

As a process of its own, it imports MLflow while the command imports torch, can be left behind when a server
hangs, and outlives a command that is killed. It imports nothing of giant-dist.
"""

import gc
import json
import os
import signal
import sys
from contextlib import suppress
from typing import Any

KEY_TAG = "giant_dist_key"
_METRICS_PER_CALL = 1000


class Courier:
    def __init__(self, uri: str) -> None:
        self._uri = uri
        self._client: Any = None
        self.id: str | None = None
        self._status: str | None = None
        self._sent = 0

    def deliver(self, record: dict[str, Any]) -> None:
        """Safe to repeat after a failure at any point: MLflow ignores a point that it already has."""
        from mlflow.entities import Metric

        self.id = self.id or self._open(record)
        while points := record["points"][self._sent : self._sent + _METRICS_PER_CALL]:
            self._client.log_batch(self.id, metrics=[Metric(*point) for point in points])
            self._sent += len(points)
        if record["status"] != self._status:
            mark = self._client.update_run if record["status"] == "RUNNING" else self._client.set_terminated
            mark(self.id, status=record["status"])
            self._status = record["status"]

    def _open(self, record: dict[str, Any]) -> str:
        from mlflow import MlflowClient
        from mlflow.entities import Param
        from mlflow.exceptions import MlflowException
        from mlflow.store.db import utils

        utils.MAX_RETRY_COUNT = 1  # It would try a database for minutes.
        self._client = client = MlflowClient(self._uri)
        if client.get_experiment_by_name(record["experiment"]) is None:
            try:
                client.create_experiment(record["experiment"])
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
        experiment = self._client.get_experiment_by_name(record["experiment"]).experiment_id
        # The key finds a run that was made although the answer never came.
        known = (
            f"attributes.run_id = '{record['id']}'" if record["id"] else f"tags.{KEY_TAG} = '{record['key']}'"
        )
        found = client.search_runs([experiment], known)
        tags = record["tags"] | {KEY_TAG: record["key"]}
        run = found[0] if found else client.create_run(experiment, record["started"], tags, record["name"])
        if not run.data.params:
            client.log_batch(run.info.run_id, params=[Param(*pair) for pair in record["parameters"].items()])
        return str(run.info.run_id)


def _is_outage(error: BaseException | None, uri: str) -> bool:
    """Whether waiting may mend the error, as opposed to a change of settings."""
    import requests
    from sqlalchemy.exc import OperationalError

    if error is None or isinstance(error, requests.exceptions.SSLError):
        return False
    if isinstance(error, OperationalError):
        return "locked" in str(error) or not uri.startswith("sqlite")
    unanswered = requests.ConnectionError | requests.Timeout | requests.exceptions.RetryError
    return (
        isinstance(error, unanswered | requests.exceptions.ChunkedEncodingError)
        or (uri.startswith("http") and getattr(error, "error_code", "") == "TEMPORARILY_UNAVAILABLE")
        or _is_outage(error.__cause__ or error.__context__, uri)
    )


def _cause(error: BaseException) -> str:
    """The system's own words for a failed connection, which MLflow wraps five times."""
    inner: BaseException | None = error
    while inner is not None:
        if isinstance(inner, TimeoutError) or (isinstance(inner, OSError) and inner.strerror):
            return str(inner.strerror or inner)
        inner = inner.__cause__ or inner.__context__
    return " ".join(str(error).split())[:300]


def main() -> None:
    # `ray job stop` and schedulers signal every process of a job, and this one has yet to say KILLED.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    replies, sys.stdout = sys.stdout, sys.stderr
    gc.disable()  # Collecting during the import takes a fifth of its time.
    uri = os.environ["MLFLOW_TRACKING_URI"]
    courier, record = Courier(uri), None
    with suppress(BrokenPipeError, json.JSONDecodeError):
        for line in sys.stdin:
            record, reply = json.loads(line), {}
            try:
                courier.deliver(record)
            except Exception as error:
                reply = {"error": _cause(error), "outage": _is_outage(error, uri)}
            print(json.dumps(reply | {"id": courier.id}), file=replies, flush=True)
            gc.enable()
    if record and record["status"] == "RUNNING":  # The command is gone, and had no time to say so.
        courier.deliver(record | {"status": "KILLED"})


if __name__ == "__main__":
    main()
