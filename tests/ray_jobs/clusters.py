"""A Ray cluster of the tests' own, and commands that are watched while they run on it."""

import contextlib
import os
import secrets
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil

from ray_jobs.cluster import PRIVATE
from tests.support import QUICK

ROOT, BIN = Path(__file__).parents[2], Path(sys.executable).parent
SETTINGS = (*QUICK, "giant.epochs=8", "precision=float64", "device=cpu", "checkpoint_seconds=0")
OPTIONS = ["--workers", "2", *(f"--set={setting}" for setting in SETTINGS)]
# `ray start --address` refuses to run with the setting that keeps Ray on loopback.
_NODE = """
import signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams

ports = dict(min_worker_port=0, max_worker_port=0, dashboard_agent_listen_port=0)
Node(RayParams(gcs_address=sys.argv[1], node_ip_address="127.0.0.2", num_cpus=1, object_store_memory=10**8, **ports))
print("joined", flush=True)
signal.pause()
"""


def until(condition, explain=str):
    deadline = time.monotonic() + 300
    while not (result := condition()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_gone(process):
    try:
        return not process.is_running() or process.status() == "zombie"
    except psutil.NoSuchProcess:
        return True


class Command:
    def __init__(self, arguments, log, environment, cwd=ROOT):
        self._log = log
        with log.open("w") as file:
            self.process = psutil.Popen(
                [*map(str, arguments)],
                env=environment,
                cwd=cwd,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )

    @property
    def printed(self):
        return self._log.read_text()

    def until(self, condition):
        """Wait, and fail if the command ends first."""
        until(lambda: self.process.poll() is not None or condition(), lambda: self.printed)
        assert condition(), self.printed

    def until_printed(self, text):
        self.until(lambda: text in self.printed)

    def end(self):
        """The exit status."""
        until(lambda: self.process.poll() is not None, lambda: self.printed)
        assert "Traceback" not in self.printed, self.printed
        return self.process.returncode

    def descendants(self, title=""):
        found = []
        for child in [] if is_gone(self.process) else self.process.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                found += [child] * " ".join(child.cmdline()).startswith(title)
        return found

    def kill(self):
        for process in [self.process, *self.descendants()]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()


class Cluster:
    """A head and its nodes, with token authentication on. `home` must be a short path."""

    def __init__(self, home):
        self.home, self._commands = Path(home), []
        (self.home / "ray_bootstrap_config.yaml").write_text("{}")
        self.address = f"127.0.0.1:{free_port()}"
        self.environment = os.environ | PRIVATE
        self.environment |= {
            "HOME": str(home),
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_health_check_period_ms": "1000",
        }

    def run(self, *arguments, **variables):
        log = self.home / f"{len(self._commands)}.log"
        self._commands.append(Command(arguments, log, self.environment | variables))
        return self._commands[-1]

    def start_head(self, *options, **variables):
        fixed = [f"--port={self.address.partition(':')[2]}", f"--temp-dir={self.home}"]
        fixed += ["--object-store-memory=100000000", f"--dashboard-agent-listen-port={free_port()}"]
        head = self.run("ray", "start", "--head", "--block", *fixed, *options, **variables)
        head.until_printed("Ray runtime started")

    def start_node(self, *wrapper):
        node = self.run(*wrapper, "python", "-c", _NODE, self.address)
        node.until_printed("joined")
        return node

    def train(self, *arguments):
        return self.run("giant-dist", "train", *arguments, RAY_ADDRESS=self.address)

    def workers(self):
        return [each for command in self._commands for each in command.descendants("ray::RayTrainWorker")]

    def close(self):
        for command in reversed(self._commands):
            command.kill()
