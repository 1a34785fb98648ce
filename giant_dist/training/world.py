"""The workers of one run. A single process is a world of one, and calls no collective."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from giant_dist.config import Config
from giant_dist.errors import GiantError
from giant_dist.formats.arrays import Arrays, load_arrays, save_arrays
from giant_dist.formats.storage import Location

Model = TypeVar("Model", bound=nn.Module)


def choose_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise GiantError(
            "--device cuda needs a GPU and a CUDA build of torch, and found none: use --device cpu"
        )
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


class _Mean(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        share = values / dist.get_world_size()
        dist.all_reduce(share)
        return share

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Tensor:
        return _Mean.forward(ctx, grads[0].contiguous())


@dataclass(frozen=True)
class World:
    device: torch.device
    rank: int = 0
    size: int = 1
    node: int = 0

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, count: int) -> slice:
        """This worker's part of `count` things."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def place(self, build: Callable[[], Model], config: Config) -> Model:
        """A new model on this worker's device, with the same weights on every worker."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(config.seed)
            return build().to(self.device, getattr(torch, config.float_type))

    def random(self, seed: int, step: int) -> torch.Generator:
        """The same stream on every worker, for one step."""
        key = np.random.SeedSequence([seed, step]).generate_state(1)[0]
        return torch.Generator(self.device).manual_seed(int(key))

    def gather(self, value: Any) -> list[Any]:
        """Every worker's `value`, by rank. It also waits for all of them."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def from_leader(self, compute: Callable[[], Any]) -> Any:
        """Compute a small value once, so that all workers act on the same one."""
        return self.gather(compute() if self.leads else None)[0]

    def mean(self, values: Tensor) -> Tensor:
        """The mean over workers. Gradients flow back through it."""
        return _Mean.apply(values) if self.size > 1 else values

    def mean_rows(self, rows: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """The mean of the workers' row-sparse gradients, each given as distinct rows and their values."""
        if self.size == 1:
            return rows, values
        counts = self._all_gather(rows.new_tensor([len(rows)])).tolist()
        padded = self._all_gather(torch.cat([rows, rows.new_full((max(counts) - len(rows),), -1)]))
        union = padded[padded >= 0].unique()
        total = values.new_zeros(len(union), values.shape[1])
        total.index_copy_(0, torch.searchsorted(union, rows), values)
        return union, self.mean(total)

    def _all_gather(self, tensor: Tensor) -> Tensor:
        parts = [torch.empty_like(tensor) for _ in range(self.size)]
        dist.all_gather(parts, tensor)
        return torch.cat(parts)

    def per_node(self, build: Callable[[Path], Arrays]) -> Arrays:
        """Arrays that one worker of each node makes and all of them map.

        `build` returns arrays, and may write more into the folder that it is given. The files go once they
        are mapped, so they take no disk after the run, however it ends.
        """
        builder = self.gather(self.node).index(self.node)
        with tempfile.TemporaryDirectory(prefix="giant-dist-") as scratch:
            if self.rank == builder:
                save_arrays(Location.of(scratch), build(Path(scratch)))
            arrays = load_arrays(Location.of(self.gather(scratch)[builder]), writable=True)
            self.gather(None)
        return arrays
