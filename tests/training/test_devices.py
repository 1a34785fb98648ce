"""What a GPU needs of a step, checked on the GPU where there is one and without one where that can be."""

import copy
import subprocess
import sys
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from giant_dist.distributed.shards import initial_table
from giant_dist.distributed.world import World
from giant_dist.models.rating.head import initial_rows
from giant_dist.ops import pooling, review_conv
from giant_dist.training.cuda_graphs import Padding
from giant_dist.training.loop import Trainer
from tests.support import QUICK, context_of, giant_task, lightgcn_task


def tasks(dataset, folder, device, *settings):
    context = context_of(dataset, folder, *QUICK, *settings, world=World(device))
    return giant_task(context), lightgcn_task(context)


def moved(value, device):
    if is_dataclass(value):
        return replace(
            value, **{each.name: moved(getattr(value, each.name), device) for each in fields(value)}
        )
    return value.to(device) if isinstance(value, torch.Tensor) else value


def test_a_step_reads_no_value_back_from_the_device(shop, tmp_path, monkeypatch):
    """Meta tensors have no values, so whatever would make the host wait for a GPU raises."""
    giant, lightgcn = tasks(shop, tmp_path, torch.device("cpu"))
    launch = SimpleNamespace(forward=lambda *_: None, backward=lambda *_: None)
    for operator in (review_conv, pooling):
        monkeypatch.setattr(operator, "kernels_for", lambda *_: launch)
    lightgcn.model.graph = lambda embeddings, layers: embeddings.clone()
    for task in (giant, lightgcn):
        batch = moved(task.batch(0), "meta")
        task.model.to("meta")
        assert Trainer(task, World(torch.device("meta"))).learn(batch, 0)["loss"].is_meta


class Draws(TorchFunctionMode):
    """Records the random numbers that are drawn."""

    def __init__(self):
        super().__init__()
        self.drawn = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if (kwargs or {}).get("generator"):
            self.drawn.append(result.clone())
        return result


@pytest.mark.parametrize("positives", ["edges", "users"])
def test_another_device_gets_the_random_numbers_of_the_cpu(shop, tmp_path, positives):
    """On the meta device a draw would have no values, and reading a value back would raise."""
    giant, lightgcn = tasks(shop, tmp_path, torch.device("cpu"), f"lightgcn.positives={positives}")
    graph, found = lightgcn._graph, []
    for device in map(torch.device, ("cpu", "meta")):
        giant.world = lightgcn._by_row = world = World(device)
        vars(graph).update({name: moved(value, device) for name, value in vars(graph).items()})
        with Draws() as draws:
            table = initial_table(initial_rows, (9, 4), (slice(2, 7), slice(1, 3)), 0, world)
            edges, noise = lightgcn.batch(3), giant.noise(3, 10, np.array([7, 2]))
        for values in (table, edges.users, edges.positives, edges.negatives, noise):
            assert values.device == device
        found.append(draws.drawn)
    assert len(found[0]) == 4 + (positives == "users")
    torch.testing.assert_close(*found, rtol=0, atol=0)


@pytest.mark.gpu
@pytest.mark.parametrize("positives", ["edges", "users"])
def test_a_gpu_has_the_batches_and_initial_tables_of_the_cpu(shop, tmp_path, positives):
    found = []
    for name in ("cpu", "cuda"):
        giant, lightgcn = tasks(shop, tmp_path / name, torch.device(name), f"lightgcn.positives={positives}")
        values = [giant.head.ids.weight, lightgcn.model.embeddings]
        for step in range(3):
            pairs, edges = giant.batch(step), lightgcn.batch(step)
            values += [pairs.id_rows, pairs.noise, edges.users, edges.positives, edges.negatives]
        found.append([each.detach().cpu() for each in values])
    torch.testing.assert_close(*found, rtol=0, atol=0)


@pytest.mark.gpu
def test_drawing_random_numbers_does_not_synchronise(shop, tmp_path):
    giant, lightgcn = tasks(shop, tmp_path, torch.device("cuda"))
    torch.cuda.set_sync_debug_mode("error")
    try:
        drawn = lightgcn.batch(0).users, giant.noise(0, 10, np.array([7, 2]))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(each.is_cuda for each in drawn)


@pytest.mark.gpu
def test_a_step_does_not_synchronise(shop, tmp_path):
    device = torch.device("cuda")
    for task in tasks(shop, tmp_path, device):
        trainer, batch = Trainer(task, World(device)), task.batch(1)
        trainer.step(0)
        torch.cuda.set_sync_debug_mode("error")
        try:
            terms = trainer.learn(batch, 1)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert terms["loss"].isfinite()


def test_fed_batches_train_as_batches_built_in_line_do(shop, tmp_path, device):
    pairs = zip(*(tasks(shop, tmp_path, device, "precision=float64") for _ in range(2)), strict=True)
    for fed, plain in pairs:
        ahead, in_line = Trainer(fed, World(device)), Trainer(plain, World(device))
        for step in range(12):
            ahead.step(step)
        for step in range(12):
            in_line.learn(plain.batch(step), step)
        torch.testing.assert_close(fed.model.state_dict(), plain.model.state_dict())


def test_padded_batches_train_as_they_would_unpadded_and_have_few_shapes(shop, tmp_path, device):
    padded, plain = (tasks(shop, tmp_path, device, "precision=float64", "batch_size=64")[0] for _ in range(2))
    one, other, pad, shapes = Trainer(padded, World(device)), Trainer(plain, World(device)), Padding(), set()
    for step in range(12):
        batch = pad(padded.batch(step))
        shapes.add((len(batch.id_rows), *map(len, vars(batch.profiles.reviews).values())))
        one.learn(batch, step)
        other.step(step)
    torch.testing.assert_close(padded.model.state_dict(), plain.model.state_dict())
    assert len(shapes) <= 3


@pytest.mark.gpu
def test_steps_from_cuda_graphs_have_the_losses_of_launched_ones(shop, tmp_path):
    device, losses = torch.device("cuda"), []
    for wanted in (True, False):
        task, _ = tasks(shop, tmp_path, device, "precision=float32", "batch_size=64", f"cuda_graphs={wanted}")
        assert task.schedule.cuda_graphs == wanted
        trainer = Trainer(task, World(device))
        losses.append(
            torch.stack([trainer.step(step)["loss"] for step in range(min(task.schedule.steps, 30))])
        )
    torch.testing.assert_close(*losses, rtol=0.02, atol=1e-3)


def test_bfloat16_changes_the_loss_only_a_little(shop, tmp_path, device):
    for rounded, exact in zip(
        *(tasks(shop, tmp_path, device, f"precision={name}") for name in ("bfloat16", "float32")), strict=True
    ):
        rounded.model.load_state_dict(copy.deepcopy(exact.model.state_dict()))
        batch = exact.batch(0)
        losses = [task.model(batch)["loss"] for task in (rounded, exact)]
        assert losses[0].item() == pytest.approx(losses[1].item(), rel=0.01)
        for loss in losses:
            loss.backward()
        pairs = zip(rounded.model.parameters(), exact.model.parameters(), strict=True)
        assert not all(torch.equal(one.grad.to_dense(), other.grad.to_dense()) for one, other in pairs)


def test_training_needs_no_ray_spark_mlflow_or_pandas(shop, tmp_path):
    program = f"""
import sys

class Bare:
    def find_spec(self, name, *_):
        if name in ("ray", "pyspark", "mlflow", "pandas", "psutil", "dgl"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Bare())
import benchmarks.gpu_parts
from giant_dist.data.dataset import Dataset
from tests.support import *
train_in_process(Dataset.open({str(shop.folder)!r}), {str(tmp_path / "model")!r}, *QUICK)"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[2])
    assert (tmp_path / "model/manifest.json").exists()
