"""An operator's kernels are Triton's on a GPU and Numba's on the CPU, in modules with the same functions."""

from importlib import import_module
from types import ModuleType

import torch


def kernels_for(operator: str, device: torch.device) -> ModuleType:
    return import_module(f"giant_dist.ops.{operator}_{'triton' if device.type == 'cuda' else 'numba'}")
