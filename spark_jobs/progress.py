"""Spark's progress on the console."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark import SparkContext

from giant_dist.console import Stage, stage


@contextmanager
def watched(context: SparkContext, name: str) -> Iterator[Stage]:
    """A console stage whose bar follows the tasks of the running job."""
    finished = threading.Event()
    tracker = context.statusTracker()

    def follow(running: Stage) -> None:
        while not finished.wait(1):
            jobs = filter(None, map(tracker.getJobInfo, tracker.getActiveJobsIds()))
            steps = list(filter(None, (tracker.getStageInfo(step) for job in jobs for step in job.stageIds)))
            if steps:
                running.update(
                    sum(step.numCompletedTasks for step in steps), sum(step.numTasks for step in steps)
                )

    with stage(name) as running:
        follower = threading.Thread(target=follow, args=[running], daemon=True)
        follower.start()
        try:
            yield running
        finally:
            finished.set()
            follower.join()
