"""Carries the main worker's events to the driver, which alone has the terminal and MLflow."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.queue import Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from giant_dist.interrupts import interrupted
from giant_dist.training.tracker import Tracker

POLL_SECONDS = 0.5


def _new_queue() -> Queue:
    """Return a queue on the driver's node, where it outlives any worker."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return Queue(actor_options={"num_cpus": 0, "scheduling_strategy": here})


class QueueTracker(Tracker):
    """The main worker's tracker. It puts each event into a queue, as a name and its arguments."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._advanced_at = 0.0

    def send(self, event: str, *arguments: object) -> None:
        self._queue.put((event, arguments))

    def begin(self, title: str) -> None:
        self.send("begin", title)

    def advance(self, done: int, total: int) -> None:
        if time.monotonic() - self._advanced_at >= POLL_SECONDS:
            self._advanced_at = time.monotonic()
            self.send("advance", done, total)

    def log(self, stage: str, step: int, metrics: dict[str, float]) -> None:
        self.send("log", stage, step, metrics)

    def end(self, note: str) -> None:
        self.send("end", note)

    def say(self, line: str) -> None:
        self.send("say", line)


class Receiver:
    """Passes a run's events to the driver's tracker. A stage is shown once, however often workers restart."""

    def __init__(self, tracker: Tracker, workers: int) -> None:
        self.queue = _new_queue()
        self._tracker = tracker
        self._workers = workers
        self._stage = ""
        self._ended_stages: set[str] = set()
        self._hidden_stages: set[str] = set()
        self._shows_start = True
        self.is_running = False
        """Whether the workers of the present attempt have started."""
        self.result: Any = None
        """What the main worker's work returned."""

    def receive(self) -> None:
        """Handle the events that wait in the queue."""
        for event, arguments in self.queue.get_nowait_batch(self.queue.size()):
            if event == "start":
                self._start(*arguments)
            elif event == "result":
                (self.result,) = arguments
            else:
                self._forward(event, arguments)

    def interrupt(self, reason: str) -> None:
        self._shows_start = self.is_running = False
        self._tracker.interrupt(f"{reason}, so the workers restart")

    def _start(self, workers: int) -> None:
        if self._shows_start:
            self._tracker.end("")
        if workers != self._workers:
            self._tracker.say(f"Going on with {workers} {'worker' if workers == 1 else 'workers'}")
        self._workers = workers
        self._shows_start = False
        self._hidden_stages = set(self._ended_stages)
        self.is_running = True

    def _forward(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "begin":
            self._stage = arguments[0]
        if event in ("log", "say") or self._stage not in self._hidden_stages:
            getattr(self._tracker, event)(*arguments)
        if event == "end":
            self._ended_stages.add(self._stage)


@contextmanager
def polling(poll: Callable[[], None]) -> Iterator[None]:
    """Call `poll` in a thread while the block runs, and once more when it has ended."""
    ended = threading.Event()

    def run() -> None:
        with suppress(RayError):  # The block meets a lost cluster too, and reports it.
            while not ended.wait(POLL_SECONDS):
                poll()
            poll()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        # The same signal may have ended the cluster, which then never answers.
        thread.join(1 if interrupted() else None)
