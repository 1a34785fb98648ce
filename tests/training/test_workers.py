"""Exactness over real processes. `tests/ray_jobs` covers how Ray starts them."""

import sys

import numpy as np
import pytest
import torch
import torch.distributed as dist

from giant_dist.formats.dataset import Dataset
from giant_dist.training.world import World
from tests.support import QUICK, awkward_rows, stages_of, write_dataset

# Batches of two leave one of three workers without rows.
CASES = {
    "even": ("batch_size=25", "run_length=3", "lightgcn.group_size=4", "lightgcn.batch_size=20"),
    "starved": ("batch_size=2", "epochs=1", "lightgcn.batch_size=256", "residual=false"),
}


def train(dataset, folder, world):
    for case, settings in CASES.items():
        stages = stages_of(dataset, folder / case, *QUICK, "precision=float64", *settings, world=world)
        arrays = stages.ranker.arrays | stages.giant.arrays
        if world.leads:
            np.savez(folder / f"{case}.npz", **arrays)


def work(rank, size, dataset, folder):
    torch.set_num_threads(1)
    dist.init_process_group(
        "gloo", store=dist.FileStore(str(folder / "store"), size), rank=rank, world_size=size
    )
    train(Dataset.open(dataset), folder, World(torch.device("cpu"), rank, size, node=rank // 2))
    dist.destroy_process_group()


@pytest.mark.parametrize("size", [2, 3])
def test_several_workers_train_the_model_that_one_does(tmp_path, monkeypatch, size):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    dataset = write_dataset(tmp_path / "set", awkward_rows())
    (tmp_path / "many").mkdir()
    train(dataset, tmp_path, World(torch.device("cpu")))
    torch.multiprocessing.spawn(work, (size, dataset.folder, tmp_path / "many"), size)
    for case in CASES:
        one, many = (np.load(folder / f"{case}.npz") for folder in (tmp_path, tmp_path / "many"))
        for name in one:
            np.testing.assert_allclose(many[name], one[name], rtol=0, atol=1e-8, err_msg=f"{case}: {name}")
