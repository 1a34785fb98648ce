"""Adam for dense parameters and lazy Adam for the rows of sparse tables, with gradient clipping."""

from collections.abc import Container
from contextlib import AbstractContextManager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from giant_dist.distributed.world import World
from giant_dist.ops.row_adam import BETAS, EPSILON, update_rows
from giant_dist.training.sparse_gradients import SparseGradients, row_totals, squared_norm


@dataclass
class _Gradient:
    """The global batch's gradient for a dense parameter or, with `rows`, for those rows of a table."""

    name: str
    values: Tensor
    rows: Tensor | None = None


class Adam:
    """Adam that changes a parameter or a table's row, and its moments, only in the steps that use it.

    Parameters that are frozen when the optimiser is made are never trained. Bias correction follows the
    number of the step, however many steps a parameter has missed.

    The arithmetic is torch's functional, fused Adam. torch's optimiser classes have no fused update of
    sparse rows, and spend seconds on importing its compiler.
    """

    def __init__(self, model: nn.Module, l2: float, world: World, sharded: Container[str] = ()) -> None:
        self._parameters = {name: each for name, each in model.named_parameters() if each.requires_grad}
        self._l2, self._world, self._sharded = l2, world, sharded
        self._sparse = SparseGradients(model)
        self.tables = self._sparse.table_names
        """The names of the sparse tables, whose gradients the optimiser itself averages over the workers."""
        self.moments = {
            name: (torch.zeros_like(parameter), torch.zeros_like(parameter))
            for name, parameter in self._parameters.items()
        }

    def recording_lookups(self) -> AbstractContextManager[None]:
        """Return a context for the forward pass, which lets `step` run without waiting for a GPU."""
        return self._sparse.recording()

    @torch.no_grad()
    def step(
        self, number: int | Tensor, learning_rate: float | Tensor, max_gradient_norm: float | None = None
    ) -> None:
        """Apply and clear the gradients of the step that is `number`, counted from 1.

        A CUDA graph gives the number and the learning rate as tensors on the device.
        """
        gradients = self._take_gradients()
        if max_gradient_norm is not None:
            self._clip(gradients, max_gradient_norm)
        if self._world.device.type == "cpu":
            for gradient in gradients:
                if gradient.rows is not None:
                    state = [self._parameters[gradient.name], *self.moments[gradient.name]]
                    update_rows(
                        state, gradient.rows, gradient.values, int(number), float(learning_rate), self._l2
                    )
            gradients = [gradient for gradient in gradients if gradient.rows is None]
        if not gradients:
            return

        # On a GPU, a table's rows are copied out with their moments, updated as if dense, and copied back.
        states, copied_rows = [], []
        for gradient in gradients:
            state = [self._parameters[gradient.name], *self.moments[gradient.name]]
            if gradient.rows is not None:
                copies = [whole.index_select(0, gradient.rows) for whole in state]
                copied_rows += [
                    (whole, gradient.rows, copy) for whole, copy in zip(state, copies, strict=True)
                ]
                state = copies
            states.append(state)
        weights, first_moments, second_moments = map(list, zip(*states, strict=True))
        steps_taken = torch.zeros(len(weights), dtype=torch.float32, device=self._world.device).add_(
            number - 1
        )
        adam(
            params=weights,
            grads=[gradient.values.contiguous() for gradient in gradients],
            exp_avgs=first_moments,
            exp_avg_sqs=second_moments,
            max_exp_avg_sqs=[],
            state_steps=list(steps_taken.unbind()),
            fused=True,
            capturable=isinstance(number, Tensor),
            lr=learning_rate,
            beta1=BETAS[0],
            beta2=BETAS[1],
            weight_decay=self._l2,
            eps=EPSILON,
            amsgrad=False,
            maximize=False,
        )
        for whole, rows, copy in copied_rows:
            whole.index_copy_(0, rows, copy)

    def _take_gradients(self) -> list[_Gradient]:
        """Return the gradients of the parameters that the step used, and clear them in the model."""
        gradients = []
        for name, parameter in self._parameters.items():
            if name in self.tables:
                rows, values = self._take_table_gradient(name)
                if len(rows):
                    gradients.append(_Gradient(name, values, rows))
            elif parameter.grad is not None:
                gradients.append(_Gradient(name, parameter.grad))
                parameter.grad = None
        return gradients

    def _take_table_gradient(self, name: str) -> tuple[Tensor, Tensor]:
        """Return the rows to update, which may repeat, and the global batch's gradient for each."""
        table, world = self._parameters[name], self._world
        rows, values = self._sparse.take(table)
        if world.size == 1:
            return rows, row_totals(rows, values)
        if name in self._sharded:
            # A shard has already received the sum of all workers' gradients.
            return rows, row_totals(rows, values) / world.size
        return world.mean_rows(rows, values, len(table))

    def _clip(self, gradients: list[_Gradient], max_norm: float) -> None:
        """Scale the gradients down so that their norm, over all workers' shards, is at most `max_norm`."""
        total = torch.zeros((), dtype=torch.float64, device=self._world.device)
        for gradient in gradients:
            if gradient.rows is None:
                square = torch.linalg.vector_norm(gradient.values).double().square()
            else:
                square = squared_norm(gradient.rows, gradient.values)
            # Every worker adds a replicated gradient to the sum, where it must count only once.
            total += square if gradient.name in self._sharded else square / self._world.size
        norm = self._world.all_reduce(total).sqrt()
        factor = (max_norm / (norm + 1e-6)).clamp(max=1)
        for gradient in gradients:
            # Two tables can share one gradient tensor, so it must not be scaled in place.
            gradient.values = gradient.values * factor
