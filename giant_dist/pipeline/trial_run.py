"""Small computations with known answers, which show whether workers and their devices can be trusted."""

import time
from importlib.util import find_spec

import numpy as np
import torch

from giant_dist.console import quiet
from giant_dist.data.dataset import Dataset
from giant_dist.distributed.world import World
from giant_dist.errors import GiantError
from giant_dist.models.giant.prior import fit_prior
from giant_dist.pipeline.configure import build_config
from giant_dist.pipeline.job import Job
from giant_dist.pipeline.resolve import resolve_config
from giant_dist.pipeline.stages import train_model
from giant_dist.preprocess.in_process import preprocess_in_process
from giant_dist.preprocess.sample import write_sample
from giant_dist.storage.arrays import load_arrays
from giant_dist.storage.location import Location
from giant_dist.training.tracker import Tracker

TRIAL_SETTINGS = (
    "precision=float64",
    "max_steps=8",
    "giant.k=4",
    "linear.tune=false",
    "explanation_sample=10",
)
TOLERANCE = 1e-5
"""In float64, any number of workers should agree far more closely than this."""
_TIMED_VALUES = 1 << 24


def write_trial_dataset(folder: Location) -> Dataset:
    reviews, titles = write_sample(folder / "sample")
    with quiet():
        return preprocess_in_process(reviews, folder / "dataset", titles)


def trial_run(folder: Location, world: World) -> Location:
    """Train the default model for a few steps on the trial data set, and return the folder of its arrays."""
    dataset, name = Dataset.open(folder / "dataset"), f"{world.size}-{world.device.type}"
    config = resolve_config(build_config(assignments=TRIAL_SETTINGS), dataset)
    train_model(folder / name, Job(dataset, config, folder / f"work-{name}"), world, Tracker(), refit=False)
    return folder / name


def largest_difference(one: Location, other: Location) -> float:
    """Return how far apart the served arrays of two trial runs are."""
    largest = 0.0
    for component in filter(Location.is_dir, one.children()):
        ours, theirs = load_arrays(component), load_arrays(other / component.name)
        for name, values in ours.items():
            if values.shape != theirs[name].shape:
                return np.inf
            pair = (np.nan_to_num(each.astype(np.float64), nan=1e9) for each in (values, theirs[name]))
            largest = max(largest, np.abs(np.subtract(*pair)).max(initial=0))
    return float(largest)


def check_collectives(world: World) -> float:
    """Raise unless each kind of collective gives the right answer. Return an all-reduce's bytes a second."""
    device, ranks, ones = world.device, range(world.size), [1] * world.size
    sent = torch.tensor([world.rank * world.size + receiver for receiver in ranks], device=device)
    answers = {
        "gather": (world.gather(world.rank), list(ranks)),
        "all-to-all": (
            world.all_to_all(sent, ones, ones).tolist(),
            [sender * world.size + world.rank for sender in ranks],
        ),
        "broadcast": (
            [world.broadcast(sent.clone(), sender)[0].item() for sender in ranks],
            [sender * world.size for sender in ranks],
        ),
    }
    values = torch.full((_TIMED_VALUES,), world.rank + 1.0, device=device)
    started = time.perf_counter()
    answers["all-reduce"] = (
        [each.item() for each in world.all_reduce(values).aminmax()],
        [sum(ranks) + world.size] * 2,
    )
    seconds = time.perf_counter() - started
    for name, (found, expected) in answers.items():
        if found != expected:
            raise GiantError(f"{name} gave worker {world.rank} {found}, where {expected} is right")
    return values.nbytes / seconds


def cuml_spread(device: torch.device) -> float | None:
    """Return the spread of cuML's clusters as a multiple of scikit-learn's, or None without cuML."""
    if device.type != "cuda" or not find_spec("cuml"):
        return None
    random = np.random.default_rng(0)
    points = random.normal(size=(8, 64))[random.integers(8, size=20_000)] + random.normal(size=(20_000, 64))
    ours, plain = (
        fit_prior(points.astype(np.float32), 8, 1, 0, each) for each in (device, torch.device("cpu"))
    )
    return ours.variance / plain.variance
