"""Exactness over real processes. `tests/ray_jobs` covers how Ray starts them.

One set of three processes runs every scenario, first as three workers and then as two. `World` holds every
collective to NCCL's rules, and for two workers `nccl_rules` also follows which tensors are on the host.
"""

import contextlib
import functools
import json
import os
import sys
import zlib
from dataclasses import replace
from datetime import timedelta
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
import torch.distributed as dist

from giant_dist.data.dataset import Dataset
from giant_dist.distributed import shared_files
from giant_dist.distributed.world import World
from giant_dist.errors import GiantError
from giant_dist.pipeline.configure import build_config
from giant_dist.pipeline.job import Job
from giant_dist.pipeline.stages import train_model
from giant_dist.storage.location import Location
from giant_dist.training.checkpoints import Checkpoints
from giant_dist.training.tracker import Tracker
from tests.support import (
    QUICK,
    Review,
    awkward_rows,
    context_of,
    event_rows,
    files_of,
    giant_task,
    lightgcn_task,
    split_dataset,
    write_dataset,
)
from tests.training.dropout_task import fit_with_dropout
from tests.training.nccl_rules import nccl_rules
from tests.training.toy_task import ROWS, TOY_CASES, train_toy, train_toy_plainly

BASE = (
    *QUICK,
    "model=giant",
    "precision=float64",
    "validation_sample=7",
    "evaluation_users=9",
    "giant.run_length=3",
    "ranker=lightgcn",
)
EVEN = ("batch_size=25", "lightgcn.group_size=4", "lightgcn.batch_size=20")
# Batches of two leave one of three workers without rows, and so do the two users of the tiny set.
STARVED = ("batch_size=2", "max_steps=12", "lightgcn.batch_size=256", "residual=false", "edges=item_mean")
SPARSE = (
    "cvae.outputs=3",
    "cvae.hidden=8",
    "cvae.epochs=2",
    "cvae.word_epochs=2",
    "cvae.batch_size=2",
    "linear.tune=true",
)
CASES = {
    "rows": ("awkward", *EVEN, "layout=rows"),
    "columns": ("awkward", *EVEN, "layout=columns"),
    "starved": ("awkward", *STARVED, "layout=rows"),
    **{
        name: ("awkward", *EVEN, f"model={name}")
        for name in ("deepconn", "indivprior", "mf", "svdpp", "neumf", "hft", "rgcl")
    },
    **{name: ("awkward", *SPARSE, f"model={name}") for name in ("cvae", "cslim")},
    # The default ranker, on clicks and repeats too, with the passes that take in the held-out rows.
    "refit": ("events", *EVEN, "rater=best", "ranker=auto", "linear.tune=true", "neighbours.count=5"),
    "tiny": ("tiny", "k=2", "edges=all", "layout=columns"),
}
TINY = [
    Review("a", "x", 5, 0, "Fine", "train"),
    Review("b", "y", 4, 0, "Good", "train"),
    Review("a", "y", 3, 0, "", "test"),
]
FULL = ("shop", "model=giant", "k=6", "ranker=lightgcn", "explanation_sample=0")
THREE = pytest.param(3, marks=pytest.mark.slow)
each_size, three_workers = (
    pytest.mark.parametrize("size", [2, THREE]),
    pytest.mark.parametrize("size", [THREE]),
)
BROKEN = (*EVEN, "checkpoint_seconds=0")


class Stop(Exception):
    pass


def train(folder, out, world, dataset, *settings, stop_after=None, base=BASE, refit=False):
    """`stop_after` checkpoints, every worker stops."""
    config, work = build_config(assignments=[*base, *settings]), Location.of(folder / f"{out}.work")
    save, saves = Checkpoints.save, iter(range(1, 999))

    def save_then_stop(*arguments):
        save(*arguments)
        if next(saves) == stop_after:
            raise Stop

    with patch.object(Checkpoints, "save", save_then_stop), contextlib.suppress(Stop):
        job = Job(Dataset.open(str(folder / dataset)), config, work)
        train_model(Location.of(folder / out), job, world, Tracker(), refit)
        assert stop_after is None


def train_small_networks(folder, world):
    weights = {name: train_toy(world, *case) for name, case in TOY_CASES.items()}
    for kind in ("keyed", "plain"):
        for name, interrupt_at in ((kind, None), (f"{kind}-resumed", 3)):
            checkpoints = Location.of(folder / f"dropout-{name}-{world.size}")
            weights[name] = fit_with_dropout(world, checkpoints, kind == "keyed", interrupt_at=interrupt_at)
    torch.save(weights, folder / f"small-{world.size}-{world.rank}.pt")


def scenarios(folder, world):
    size = world.size
    train_small_networks(folder, world)
    with nccl_rules(world.device) if size == 2 else contextlib.nullcontext():
        for case, settings in CASES.items():
            # Workers on one node share LightGCN's tables, and those on several send them.
            placed = replace(world, node=world.rank) if case == "starved" else world
            train(folder, f"{case}-{size}", placed, *settings, refit=case == "refit")
    if size == 3:
        for name, layout in (("resumed", "rows"), ("moved", "columns")):
            train(folder, name, world, "awkward", *BROKEN, f"layout={layout}", stop_after=3)
        for name in ("resumed", "moved"):
            train(folder, name, world, "awkward", *BROKEN, "layout=rows", stop_after=26)
        train(folder, "resumed", world, "awkward", *BROKEN, "layout=rows")
        context = context_of(
            Dataset.open(str(folder / "awkward")), folder / "held", *BASE, "layout=columns", world=world
        )
        giant, lightgcn = giant_task(context), lightgcn_task(context)
        held = {
            "rows": len(context.splits.train),
            "ids": len(giant.head.ids.weight),
            "columns": lightgcn.model.embeddings.shape[1],
        }
        try:
            train(
                folder,
                "diverged",
                world,
                "awkward",
                *EVEN,
                "learning_rate=1e6",
                "standardise=false",
                "precision=float32",
            )
        except GiantError as error:
            held["error"] = str(error)
        (folder / f"held-{world.rank}.json").write_text(json.dumps(held))
        train(folder, "full-3", world, *FULL, base=())


def work(rank, folder, kind, size):
    torch.set_num_threads(1)
    shared_files.SMALL_ARRAY_VALUES = 40  # The workers then copy these small models together too.
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    # NCCL lets workers share one GPU if it takes them to be on different hosts.
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback, NCCL_HOSTID=f"host-{rank}")
    store = dist.FileStore(str(folder / f"store-{size}"), size)
    backend = "gloo" if kind == "cpu" else "nccl"
    dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=timedelta(minutes=3))
    scenarios(folder, World(torch.device(kind), rank, size, node=rank // 2))
    dist.destroy_process_group()


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def alone(request, shop_rows, tmp_path_factory):
    """The folder of all runs, with one worker's in it, and the kind of device."""
    folder = tmp_path_factory.mktemp(request.param)
    write_dataset(folder / "awkward", awkward_rows())
    write_dataset(folder / "shop", shop_rows)
    write_dataset(folder / "tiny", TINY)
    split_dataset(folder / "events", event_rows())
    scenarios(folder, World(torch.device(request.param)))
    return folder, request.param


@pytest.fixture(scope="module")
def runs_of(alone):
    """Return the folder once so many workers have run their scenarios."""

    @functools.cache
    def run(size):
        torch.multiprocessing.spawn(work, (*alone, size), size)
        return alone[0]

    return run


@pytest.fixture
def runs(runs_of, size):
    return runs_of(size)


def numbers_in(value):
    if isinstance(value, dict | list):
        return [
            number
            for each in (value.values() if isinstance(value, dict) else value)
            for number in numbers_in(each)
        ]
    return [zlib.crc32(value.encode()) if isinstance(value, str) else value or 0]


def assert_same_model(one, other):
    assert files_of(one).keys() == files_of(other).keys()
    arrays = list(one.rglob("*.npy"))
    assert arrays
    for file in arrays:
        np.testing.assert_allclose(
            np.load(other / file.relative_to(one)), np.load(file), rtol=0, atol=1e-8, err_msg=file.name
        )
    for name in ("metrics.json", "curves.json"):
        expected, found = (numbers_in(json.loads((model / name).read_text())) for model in (one, other))
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8, err_msg=name)


@each_size
@pytest.mark.parametrize("case", CASES)
def test_several_workers_train_and_score_the_model_that_one_does(runs, case, size):
    assert_same_model(runs / f"{case}-1", runs / f"{case}-{size}")


@each_size
@pytest.mark.parametrize("case", TOY_CASES)
def test_repeated_rows_and_frozen_or_unused_parameters_train_as_in_plain_adam(runs, case, size):
    plain = train_toy_plainly(*TOY_CASES[case])
    for rank in range(size):
        shard = plain["sharded.weight"][World(torch.device("cpu"), rank, size).local_slice(ROWS)]
        found = torch.load(runs / f"small-{size}-{rank}.pt")[case]
        torch.testing.assert_close(found, plain | {"sharded.weight": shard}, rtol=0, atol=1e-12)


@each_size
def test_keyed_dropout_and_clipping_train_the_model_that_one_worker_does(runs, size):
    alone = torch.load(runs / "small-1-0.pt")["keyed"]
    for rank in range(size):
        shard = alone["sharded"][:, World(torch.device("cpu"), rank, size).local_slice(6)]
        found = torch.load(runs / f"small-{size}-{rank}.pt")["keyed"]
        torch.testing.assert_close(found, alone | {"sharded": shard}, rtol=0, atol=1e-12)


@pytest.mark.parametrize("kind", ["keyed", "plain"])
@three_workers
def test_three_workers_resume_a_run_with_dropout_exactly(runs, kind):
    for rank in range(3):
        found = torch.load(runs / f"small-3-{rank}.pt")
        torch.testing.assert_close(found[f"{kind}-resumed"], found[kind], rtol=0, atol=0)


@three_workers
def test_full_float32_runs_agree_within_the_spread_between_seeds(runs, alone):
    for seed in range(3):
        train(runs, f"full-1-{seed}", World(torch.device(alone[1])), *FULL, f"seed={seed}", base=())
    names = ("full-3", "full-1-0", "full-1-1", "full-1-2")
    for metric in ("rmse", "recall_at_20"):
        three, *seeds = (
            json.loads((runs / name / "metrics.json").read_text())["test"][metric] for name in names
        )
        assert abs(three - seeds[0]) < np.ptp(seeds)


@three_workers
def test_three_workers_resume_bit_for_bit_on_the_cpu(runs):
    assert_same_model(runs / "rows-3", runs / "resumed")
    resumed, unbroken = files_of(runs / "resumed"), files_of(runs / "rows-3")
    differing = {name for name in unbroken if resumed[name] != unbroken[name]}
    assert differing == {"config.yaml"} or runs.name.startswith("cuda")


@three_workers
def test_a_run_goes_on_with_fewer_workers_and_in_another_layout(runs, alone):
    train(runs, "moved", World(torch.device(alone[1])), "awkward", *BROKEN)
    assert_same_model(runs / "rows-1", runs / "moved")


@three_workers
def test_a_worker_holds_a_third_of_the_rows_and_tables(runs):
    held = [json.loads((runs / f"held-{rank}.json").read_text()) for rank in range(3)]
    rows = len(pq.read_table(runs / "awkward/ratings/train"))
    assert sum(each["rows"] for each in held) == rows
    assert max(each["rows"] for each in held) < rows / 2
    assert [(each["ids"], each["columns"]) for each in held] == [(14, 21), (15, 21), (15, 22)]


@three_workers
def test_a_loss_that_is_not_finite_stops_every_worker(runs):
    for rank in range(3):
        assert (
            "the loss is not finite at step" in json.loads((runs / f"held-{rank}.json").read_text())["error"]
        )
