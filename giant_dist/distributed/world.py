"""The workers of one run. A single process is a world of one, and calls no collective.

Every worker must call a method that communicates, and all in the same order. No other module calls a
collective of `torch.distributed`, so that every tensor is checked against NCCL's rules here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from giant_dist.config import Config
from giant_dist.data.hashing import fixed_sample
from giant_dist.errors import GiantError

_NCCL_DTYPES = {
    *(torch.bool, torch.uint8, torch.int8, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
}


def choose_device(name: str) -> torch.device:
    """Return the device for the setting `cpu`, `cuda` or `auto`."""
    if name == "cuda" and not torch.cuda.is_available():
        raise GiantError(
            "--device cuda needs a GPU and a CUDA build of torch, and found none: use --device cpu"
        )
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def to_device(values: Tensor, device: torch.device) -> Tensor:
    """Return `values` on `device`. The copy to a GPU is from pinned memory, so the host does not wait."""
    if values.is_cpu and device.type == "cuda":
        return values.pin_memory().to(device, non_blocking=True)
    return values.to(device)


def _sendable(values: Tensor, device: torch.device) -> Tensor:
    """Return `values` as a contiguous tensor, or raise if NCCL would still refuse it.

    Gloo accepts more than NCCL does, so the check is made on every backend, and a CPU run shows the fault.
    """
    on_device = values.device.type == device.type and (
        None in (device.index, values.device.index) or values.device.index == device.index
    )
    if not (on_device and values.layout == torch.strided and values.dtype in _NCCL_DTYPES):
        raise ValueError(
            f"a collective needs a dense tensor on {device} of a dtype that NCCL supports, "
            f"and got a {values.layout} tensor of {values.dtype} on {values.device}"
        )
    return values.contiguous()


class _Mean(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, world: "World") -> Tensor:
        ctx.world = world
        return world.all_reduce(values / world.size)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        return _Mean.forward(ctx, grads[0], ctx.world), None


class _AllToAll(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, values: Tensor, sent: list[int], received: list[int], device: torch.device
    ) -> Tensor:
        ctx.reverse = received, sent, device
        values = _sendable(values, device)
        arrived = values.new_empty(sum(received), *values.shape[1:])
        dist.all_to_all_single(arrived, values, received, sent)
        return arrived

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None, None]:
        return _AllToAll.forward(ctx, grads[0], *ctx.reverse), None, None, None


@dataclass(frozen=True)
class World:
    """One worker's view of a run: its device, its rank, the number of workers, and its node's number."""

    device: torch.device
    rank: int = 0
    size: int = 1
    node: int = 0

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    @property
    def own_turns(self) -> slice:
        """This worker's entries of a list that is dealt out to the workers in turn."""
        return slice(self.rank, None, self.size)

    def cuts(self, count: int) -> np.ndarray:
        """Return the bounds that split `count` rows evenly among the workers, [size + 1]."""
        return count * np.arange(self.size + 1) // self.size

    def local_slice(self, count: int) -> slice:
        """Return this worker's part of `count` rows."""
        return slice(*self.cuts(count)[self.rank : self.rank + 2].tolist())

    def place[Model: nn.Module](self, build: Callable[[], Model], config: Config) -> Model:
        """Build a model on this worker's device, with the same initial weights on every worker."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(config.seed)
            return build().to(self.device, getattr(torch, config.float_type))

    def random(self, *key: int) -> torch.Generator:
        """Return the same CPU generator on every worker, for a key such as a seed and a step.

        A CUDA generator's numbers depend on the model of the GPU, so they would differ between workers.
        """
        seed = np.random.SeedSequence(key).generate_state(1)[0]
        return torch.Generator().manual_seed(int(seed))

    def gather(self, value: Any) -> list[Any]:
        """Return every worker's small `value`, in order of rank. This also serves as a barrier."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def from_main(self, compute: Callable[[], Any]) -> Any:
        """Call `compute` on the main worker only, and return its small result on every worker."""
        return self.gather(compute() if self.is_main else None)[0]

    def concatenate(self, values: np.ndarray) -> np.ndarray:
        """Return all workers' small arrays, concatenated in order of rank."""
        return np.concatenate(self.gather(values))

    def prefix_sum(self, count: int) -> tuple[int, int]:
        """Return the sum of `count` over the workers of lower rank, and its sum over all workers."""
        counts = self.gather(count)
        return sum(counts[: self.rank]), sum(counts)

    def sample(self, count: int, most: int) -> np.ndarray:
        """Return the numbers of those of this worker's `count` rows that are in a sample of all rows.

        The sample has at most `most` rows, and does not depend on the number of workers.
        """
        first, total = self.prefix_sum(count)
        chosen = fixed_sample(total, most) - first
        return chosen[(chosen >= 0) & (chosen < count)]

    def all_reduce(self, values: Tensor) -> Tensor:
        """Replace `values` by their sum over the workers, in place, and return them."""
        if self.size > 1:
            total = _sendable(values, self.device)
            dist.all_reduce(total)
            if total is not values:
                values.copy_(total)
        return values

    def broadcast(self, values: Tensor, rank: int) -> Tensor:
        """Return the `values` of the worker `rank`. The others' give the shape, and may be overwritten."""
        if self.size > 1:
            values = _sendable(values, self.device)
            dist.broadcast(values, rank)
        return values

    def sum(self, values: Any) -> np.ndarray:
        """Return the sum over the workers of an array, or of a list of numbers."""
        if self.size == 1:
            return np.asarray(values)
        copy = torch.from_numpy(np.array(values, order="C"))
        return self.all_reduce(copy.to(self.device)).cpu().numpy()

    def mean(self, values: Tensor) -> Tensor:
        """Return the mean over the workers. Gradients flow back through it."""
        return _Mean.apply(values, self) if self.size > 1 else values

    def mean_rows(self, rows: Tensor, values: Tensor, table_rows: int) -> tuple[Tensor, Tensor]:
        """Return the mean of the workers' sparse gradients for a small table, as distinct rows and values.

        A worker's `rows` may repeat. Reading their union makes the host wait for a GPU.
        """
        used = torch.zeros(table_rows, dtype=torch.int32, device=self.device).index_fill_(0, rows, 1)
        union = self.all_reduce(used).nonzero()[:, 0]
        total = values.new_zeros(len(union), values.shape[1])
        total.index_add_(0, torch.searchsorted(union, rows), values / self.size)
        return union, self.all_reduce(total)

    def announce(self, sent: list[int]) -> list[int]:
        """Tell each worker w that `sent[w]` rows will follow, and return how many each will send here."""
        ones = [1] * self.size
        return self.all_to_all(torch.tensor(sent, device=self.device), ones, ones).tolist()

    def all_to_all(self, values: Tensor, sent: list[int], received: list[int]) -> Tensor:
        """Send `sent[w]` rows to each worker w in turn, and return those received. Gradients flow back."""
        return _AllToAll.apply(values, sent, received, self.device) if self.size > 1 else values

    def all_to_all_array(self, values: np.ndarray, sent: list[int], received: list[int]) -> np.ndarray:
        """Do `all_to_all` with a NumPy array."""
        if self.size == 1:
            return values
        return self.all_to_all(torch.from_numpy(values).to(self.device), sent, received).cpu().numpy()


ALONE = World(torch.device("cpu"))
