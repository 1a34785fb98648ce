"""Replays small training steps from CUDA graphs, whose kernels take longer to launch than to run.

A graph needs the same shapes every time. A batch's ragged tensors are therefore lengthened by repeating their
last entry, which must change nothing: a repeated offset is an empty row, and a repeated table row gets no
gradient of its own.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import torch
from torch import Tensor

MOST_GRAPHS = 32

Terms = dict[str, Tensor]
Learn = Callable[[Any, Any, Any], Terms]
"""Takes a batch, the step's number and its learning rate, and updates the weights."""


class Padding:
    """Pads the fields that a batch names as `ragged` to a power of two, and never to less than before."""

    def __init__(self) -> None:
        self._lengths: dict[str, int] = {}

    def __call__(self, batch: Any, path: str = "") -> Any:
        changes = {}
        for each in fields(batch):
            value, name = getattr(batch, each.name), f"{path}.{each.name}"
            if is_dataclass(value):
                changes[each.name] = self(value, name)
            elif each.name in getattr(batch, "ragged", ()) and len(value):
                length = self._lengths[name] = max(self._lengths.get(name, 0), 1 << len(value).bit_length())
                changes[each.name] = torch.cat([value, value[-1:].expand(length - len(value))])
        return replace(batch, **changes)


def _leaves(batch: Any) -> Iterator[Any]:
    for value in (getattr(batch, each.name) for each in fields(batch)):
        yield from _leaves(value) if is_dataclass(value) else [value]


@dataclass(frozen=True)
class _Captured:
    graph: "torch.cuda.CUDAGraph"
    inputs: list[Tensor]
    names: list[str]
    terms: Tensor


class StepGraphs:
    """A shape's first step runs as usual, which compiles its kernels. Its second step is captured.

    A batch's tensors are copied into the graph's own. Its numbers are constants of the graph, and the network
    must not depend on anything else that the batch holds.
    """

    def __init__(self, learn: Learn, device: torch.device) -> None:
        self._learn, self._pad = learn, Padding()
        self._stream, self._pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()
        self._number, self._learning_rate = (torch.zeros((), device=device) for _ in range(2))
        self._graphs: dict[tuple[object, ...], _Captured | None] = {}

    def __call__(self, batch: Any, number: int, learning_rate: float) -> Terms:
        batch = self._pad(batch)
        self._number.fill_(number)
        self._learning_rate.fill_(learning_rate)
        leaves = list(_leaves(batch))
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        key = (*(tensor.shape for tensor in tensors), *(leaf for leaf in leaves if isinstance(leaf, float)))
        if key not in self._graphs:
            if len(self._graphs) < MOST_GRAPHS:
                self._graphs[key] = None
            return self._warm_up(batch)
        if captured := self._graphs[key]:
            for target, tensor in zip(captured.inputs, tensors, strict=True):
                target.copy_(tensor)
        else:
            captured = self._graphs[key] = self._capture(batch, tensors)
        captured.graph.replay()
        return dict(zip(captured.names, captured.terms.clone(), strict=True))

    def _warm_up(self, batch: Any) -> Terms:
        """torch asks that this is done on a side stream, as the capture is."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            terms = self._learn(batch, self._number, self._learning_rate)
        torch.cuda.current_stream().wait_stream(self._stream)
        return terms

    def _capture(self, batch: Any, tensors: list[Tensor]) -> _Captured:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool, self._stream):
            terms = self._learn(batch, self._number, self._learning_rate)
            stacked = torch.stack(list(terms.values()))
        return _Captured(graph, tensors, list(terms), stacked)
