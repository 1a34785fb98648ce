"""Joins the user's Ray cluster, or starts a private one that stays on loopback."""

import gc
import logging
import os
import secrets
import signal
import site
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from giant_dist.errors import GiantError
from giant_dist.storage.location import Location
from ray_jobs import MULTI_NODE_VARIABLE, in_cluster

_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    MULTI_NODE_VARIABLE: "0",
    "GLOO_SOCKET_IFNAME": _LOOPBACK,
    "NCCL_SOCKET_IFNAME": _LOOPBACK,
}
"""The variables that keep a private instance on this machine."""
_AUTHENTICATION = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
"""Given a token, Ray writes none into the user's home. It reads the token only once in a process."""
_SCRATCH_VARIABLE = "GIANT_DIST_SCRATCH"


def refuse_if_lost(out: Location) -> None:
    """Refuse to write into a job's working directory, which is a temporary copy that Ray deletes."""
    uri = os.environ.get("MLFLOW_TRACKING_URI", "")
    if _is_temporary(out):
        raise GiantError(
            "--out is inside the job's temporary working directory, and would be lost: "
            "give an absolute path that the nodes share, or an object-store URL"
        )
    if uri.startswith("sqlite:///") and _is_temporary(Location.of(uri.removeprefix("sqlite:///"))):
        raise GiantError(
            "the database in MLFLOW_TRACKING_URI is inside the job's temporary working directory, and would "
            "be lost: give an absolute path, as in sqlite:////data/mlflow.db, or a tracking server"
        )


def _is_temporary(place: Location) -> bool:
    return in_cluster() and place.is_local and "/runtime_resources/" in os.path.realpath(place.path)


def unset_only(defaults: Mapping[str, str]) -> dict[str, str]:
    """Return the environment variables among `defaults` to which the user has given no value."""
    return {name: value for name, value in defaults.items() if name not in os.environ}


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables until the block ends."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def keeping_handler(number: signal.Signals) -> Iterator[None]:
    """Restore the command's handler of a signal after a Ray call that installs its own.

    Ray's handlers clean up and then exit, with a status that hides the signal. If that happens, the
    command's handler gets the signal too.
    """
    handler = signal.getsignal(number)
    if threading.current_thread() is not threading.main_thread():
        yield  # Only the main thread can install a handler.
        return
    try:
        try:
            yield
        finally:
            signal.signal(number, handler)
    except SystemExit:
        signal.raise_signal(number)
        raise


@contextmanager
def connect(workers: int) -> Iterator[Path | None]:
    """Connect to Ray. Yield a scratch folder that all workers share if Ray is private, and otherwise None."""
    import ray

    # Ray prints a page for every dead worker or node, whatever `log_to_driver` says. Its logs keep them.
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
        if ray.is_initialized():
            scratch = os.environ.get(_SCRATCH_VARIABLE)
            yield Path(scratch) if scratch else None
        elif in_cluster():
            _join_cluster()
            yield None
        else:
            with tempfile.TemporaryDirectory(prefix="giant-dist-") as scratch, _private_ray(workers, scratch):
                yield Path(scratch)


def _join_cluster() -> None:
    # After a fault a process group cannot end in order, and Ray Train would wait 30 s for it.
    variables = unset_only({"TORCH_PROCESS_GROUP_SHUTDOWN_TIMEOUT_S": "2"})
    try:
        _init(runtime_env={"env_vars": variables})
    except ConnectionError as error:
        raise GiantError(f"cannot reach the Ray cluster in RAY_ADDRESS: {error}") from None


@contextmanager
def _private_ray(workers: int, scratch: str) -> Iterator[None]:
    import ray

    if MULTI_NODE_VARIABLE not in os.environ:
        raise GiantError(
            "a private Ray instance would not stay on loopback, because `ray` was imported before "
            f"`ray_jobs`: import `ray_jobs` first, or start Python with {MULTI_NODE_VARIABLE}=0"
        )
    # Ray asks cloud metadata addresses who the provider is, unless its home holds this file.
    Path(scratch, "ray_bootstrap_config.yaml").write_text("{}")
    real_home = {"HOME": str(Path.home())}
    # Python finds packages that were installed with `pip --user` through the home, too.
    private_home = {"HOME": scratch, "PYTHONUSERBASE": site.getuserbase()}
    with environment(unset_only(PRIVATE | _AUTHENTICATION) | {_SCRATCH_VARIABLE: scratch}):
        try:
            with environment(private_home):
                _init(
                    address="local",
                    num_cpus=max(workers, _usable_cores()),
                    include_dashboard=False,
                    object_store_memory=100 << 20,
                    runtime_env={"env_vars": real_home},
                )
            yield
        finally:
            # If another thread collects a handle of Ray's while Ray is shutting down, Ray ends the process.
            gc.collect()
            with keeping_handler(signal.SIGTERM):
                ray.shutdown()


def _init(**options: Any) -> None:
    import ray

    with keeping_handler(signal.SIGTERM):
        ray.init(log_to_driver=False, logging_level=logging.ERROR, **options)


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
