"""GIANT against the same model with padded profiles and `Conv1d`.

python -m benchmarks.giant DATASET... [--cornac PYTHON]
"""

import subprocess
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer

from benchmarks.harness import giant_task, seconds_per_step, timed_training, workshop
from benchmarks.plain_giant import plain_step
from benchmarks.processes import show
from giant_dist.models.giant.review_encoder import WIDTHS
from giant_dist.models.giant.task import GiantTask
from giant_dist.ops.review_conv import conv_max
from giant_dist.training.loop import Trainer

PLAIN_BATCH = 128


def pairs_per_second(task: GiantTask) -> float:
    """Whole steps: building the batch, forward, backward and the optimiser."""
    pairs = np.mean([len(task.order.places_of(step)) for step in range(10)])
    return pairs / seconds_per_step(Trainer(task, task.world).step, 6, warm_up=5)


def kernel_nanoseconds(task: GiantTask) -> float:
    """The fused gather, add and max on one core, for each token of a real batch."""
    reviews, threads = task.batch(0).profiles.reviews, torch.get_num_threads()
    table = torch.randn(len(reviews.words), *task.model.text.taps.shape[1:])
    torch.set_num_threads(1)
    seconds = seconds_per_step(lambda _: conv_max(table, reviews.tokens, reviews.offsets, WIDTHS), 2)
    torch.set_num_threads(threads)
    return 1e9 * seconds / len(reviews.tokens)


def compare_steps(dataset: str, batches: tuple[int, ...] = (PLAIN_BATCH,)) -> tuple[float, float, list[int]]:
    """Returns the seconds of a plain epoch, the defaults' pairs/s, and the caps."""
    with workshop(dataset, "model=giant", "lightgcn.epochs=1") as context:
        base = context()
        train = base.splits.train
        sizes = np.bincount(train.user), np.bincount(train.item), base.tokens.lengths
        caps = [int(np.percentile(size[size > 0], 85)) for size in sizes]
        show("caps: user's reviews, item's reviews, words", str(caps))
        same = [f"max_user_reviews={caps[0]}", f"max_item_reviews={caps[1]}", f"max_words={caps[2]}"]

        task = giant_task(base)
        default, plains = pairs_per_second(task), []
        for batch in batches:
            alike = context(*same, f"batch_size={batch}")
            fast = pairs_per_second(giant_task(alike))
            step = plain_step(giant_task(alike), (caps[0], caps[1]), caps[2])
            plains.append(batch / seconds_per_step(step, 12 / len(batches), warm_up=3))
            show(f"plain at batch {batch:,}", f"{plains[-1]:,.1f} pairs/s")
            show("  ours at the same batch and caps", f"{fast:,.0f} pairs/s, {fast / plains[-1]:.1f} times")
            if task.world.device.type == "cuda":
                fast = pairs_per_second(giant_task(context(*same, f"batch_size={batch}", "cuda_graphs=true")))
                show("  from CUDA graphs", f"{fast:,.0f} pairs/s, {fast / plains[-1]:.1f} times")
        show("ours with the defaults", f"{default:,.0f} pairs/s, {default / plains[0]:.0f} times the first")
        if task.world.device.type == "cpu":
            show("CPU kernel", f"{kernel_nanoseconds(task):.1f} ns a token a core")
        return len(train) / plains[0], default, caps


def main(
    datasets: list[str],
    cornac: Annotated[
        str | None, typer.Option(help="The Python of an environment with Cornac and torch.")
    ] = None,
) -> None:
    for dataset in datasets:
        print(dataset)
        plain_epoch, default, caps = compare_steps(dataset)
        seconds, metrics = timed_training(dataset, "--model", "giant")
        show(
            "giant-dist train, start to end",
            f"{seconds:.1f} s, 1/{plain_epoch / seconds:.1f} of a plain epoch",
        )
        above = metrics["test"]["rmse"] - metrics["baselines"]["biases"]["test"]["rmse"]
        show("  test RMSE less tuned biases'", f"{above:+.4f}")
        clusters = metrics["clusters"]
        show("  cluster agreement", f"{clusters['agreement'] / clusters['chance']:.1f} times chance")
        if cornac:
            script = Path(__file__).with_name("cornac_narre.py")
            printed = subprocess.check_output(
                [cornac, "-W", "ignore", script, dataset, *map(str, caps)], text=True
            )
            peer = float(printed.split()[-1])
            show("Cornac's NARRE", f"{peer:,.1f} pairs/s; the defaults are {default / peer:.0f} times that")


if __name__ == "__main__":
    typer.run(main)
