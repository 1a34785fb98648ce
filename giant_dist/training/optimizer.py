"""Adam for dense parameters, and lazy Adam for the rows of sparse tables."""

from collections.abc import Container

import torch
from torch import Tensor, nn

from giant_dist.parallel.world import World


def table_names(model: nn.Module) -> list[str]:
    """The parameters that get row-sparse gradients."""
    modules = model.named_modules()
    return [
        f"{name}.weight" for name, module in modules if isinstance(module, nn.Embedding) and module.sparse
    ]


class Adam:
    """A table's rows, and their moments, change only in the steps that use them.

    This calls torch's fused kernel itself, since `torch.optim` has no fused sparse Adam and spends two
    seconds on importing the compiler.
    """

    def __init__(self, model: nn.Module, l2: float, world: World, sharded: Container[str] = ()) -> None:
        self._parameters = dict(model.named_parameters())
        self._tables = table_names(model)
        self._l2, self._world, self._sharded = l2, world, sharded
        self.moments = {
            name: (torch.zeros_like(parameter), torch.zeros_like(parameter))
            for name, parameter in self._parameters.items()
        }

    @torch.no_grad()
    def step(self, number: int, rate: float) -> None:
        """Apply and clear the gradients of the step that is `number`, counted from 1."""
        updates: list[list[Tensor]] = []
        gathered = []
        for name, parameter in self._parameters.items():
            grad, parameter.grad = parameter.grad, None
            assert grad is not None, f"{name} got no gradient"
            state = [parameter, *self.moments[name]]
            if name in self._tables:
                rows, grad = grad._indices()[0], grad._values()
                if name in self._sharded:
                    grad = grad / self._world.size  # It holds the sum of the workers' gradients.
                else:
                    rows, grad = self._world.mean_rows(rows, grad, len(parameter))
                parts = [whole.index_select(0, rows) for whole in state]
                gathered += [(whole, rows, part) for whole, part in zip(state, parts, strict=True)]
                state = parts
            updates.append([state[0], grad.contiguous(), *state[1:]])
        values, grads, first, second = map(list, zip(*updates, strict=True))
        steps = [torch.full((), number, dtype=torch.float32, device=self._world.device)] * len(values)
        torch._fused_adam_(
            values,
            grads,
            first,
            second,
            max_exp_avg_sqs=[],
            state_steps=steps,
            lr=rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=self._l2,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
        for whole, rows, part in gathered:
            whole.index_copy_(0, rows, part)
