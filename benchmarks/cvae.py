"""cVAE against the plain dense version: `python -m benchmarks.cvae MUSIC_DATASET`."""

import copy
import resource
from functools import partial
from types import SimpleNamespace

import numpy as np
import torch
import typer

from benchmarks.harness import seconds_per_step, workshop
from benchmarks.plain_cvae import PlainCvae, dense_rows
from benchmarks.processes import show
from giant_dist.data.interactions import Interactions
from giant_dist.distributed.splits import Splits
from giant_dist.distributed.world import ALONE, World
from giant_dist.models.cvae.fit import cvae_task
from giant_dist.models.cvae.task import CvaeTask
from giant_dist.pipeline.configure import build_config
from giant_dist.training.loop import Trainer

PAPER_SHAPE = ("hidden=1000", "latent=100", "batch_size=100")


def our_seconds(task: CvaeTask) -> float:
    return seconds_per_step(Trainer(task, World(next(task.model.parameters()).device)).step, 3)


def plain_seconds(task: CvaeTask) -> float:
    model, items = PlainCvae(copy.deepcopy(task.model)), len(task.model.inputs.weight)
    optimizer = torch.optim.Adam(model.parameters(), task.schedule.learning_rate)

    def step(number: int) -> None:
        batch = task.batch(number)
        optimizer.zero_grad()
        model(dense_rows(batch, items), batch).backward()
        optimizer.step()

    return seconds_per_step(step, 3, warm_up=1)


def large_task(items: int, *settings: str, world: World = ALONE) -> CvaeTask:
    """20,000 users of about ten items each, drawn by a power law."""
    users, random = 20_000, np.random.default_rng(0)
    keys = np.unique(
        np.repeat(np.arange(users), 10) * items + (items * random.random(10 * users) ** 3).astype(int)
    )
    user, item = (each.astype(np.int32) for each in divmod(keys, items))
    train = Interactions.of_ratings(user, item, np.ones(len(keys)))
    splits = Splits(users, items, train, *[train[np.arange(0)]] * 2, world)
    config = build_config(assignments=["model=cvae", *settings])
    return CvaeTask(
        SimpleNamespace(splits=splits, config=config), splits.items_by_user("train"), of_words=False
    )


def compare(label: str, ours: float, plain: float) -> None:
    show(label, f"{1000 * ours:.1f} ms, plain {1000 * plain:.1f} ms, {plain / ours:.1f} times")


def main(dataset: str, items: int = 500_000) -> None:
    with workshop(dataset, "model=cvae") as context:
        times = {}
        for name, settings in (("the paper's sizes", PAPER_SHAPE), ("the defaults", ())):
            tasks = [cvae_task(context(*settings), of_words) for of_words in (True, False)]
            times[name] = [
                sum(timer(task) * task.order.steps_per_epoch for task in tasks)
                for timer in (our_seconds, plain_seconds)
            ]
            compare(f"an epoch of both phases, {name}", *times[name])
        compare(
            "  the defaults against plain at the paper's sizes",
            times["the defaults"][0],
            times["the paper's sizes"][1],
        )
    make = partial(large_task, items, "batch_size=100")
    ours, peak = our_seconds(make()), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    compare(f"a step of 100 users on {items:,} items", ours, plain_seconds(make()))
    show(
        "  peak memory",
        f"{peak:.1f} GB, plain {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB",
    )


if __name__ == "__main__":
    typer.run(main)
