"""Carries the leading worker's events to the driver, which alone has the terminal and MLflow."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from giant_dist.training.tracking import Tracker

POLL_SECONDS = 0.2


class _Mailbox:
    def __init__(self) -> None:
        self._events: list[tuple[str, tuple[object, ...]]] = []
        self._outcome: object = None

    def post(self, event: str, *arguments: object) -> None:
        self._events.append((event, arguments))

    def take(self) -> list[tuple[str, tuple[object, ...]]]:
        events, self._events = self._events, []
        return events

    def finish(self, outcome: object) -> None:
        """The first outcome stands: later errors of other workers only follow from it."""
        self._outcome = self._outcome or outcome

    def outcome(self) -> object:
        return self._outcome


def new_mailbox() -> Any:
    """On the driver's node, so that it outlives any worker's."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
    return ray.remote(_Mailbox).options(num_cpus=0, scheduling_strategy=here).remote()


class Relay(Tracker):
    def __init__(self, mailbox: Any) -> None:
        self._post = mailbox.post.remote
        self._advanced_at = 0.0
        self.end("")  # The driver has been showing that the workers start.

    def begin(self, title: str) -> None:
        self._post("begin", title)

    def advance(self, done: int, total: int) -> None:
        if time.monotonic() - self._advanced_at >= POLL_SECONDS:
            self._advanced_at = time.monotonic()
            self._post("advance", done, total)

    def log(self, stage: str, step: int, metrics: dict[str, float]) -> None:
        self._post("log", stage, step, metrics)

    def end(self, note: str) -> None:
        self._post("end", note)

    def say(self, line: str) -> None:
        self._post("say", line)


@contextmanager
def deliver(mailbox: Any, tracker: Tracker) -> Iterator[None]:
    """Replay the mailbox's events on `tracker` while the block runs."""
    over = threading.Event()

    def replay() -> None:
        last = False
        while not last:
            last = over.wait(POLL_SECONDS)
            for event, arguments in ray.get(mailbox.take.remote()):
                getattr(tracker, event)(*arguments)

    thread = threading.Thread(target=replay, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
