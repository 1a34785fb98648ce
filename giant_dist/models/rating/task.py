"""A network that predicts ratings, for the training loop.

A worker holds the ID features of a range of nodes, and the pairs of a range of items.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from giant_dist.data.interactions import Interactions
from giant_dist.distributed.shards import Route, RowShards, initial_table
from giant_dist.models.biases.solver import fit_scale_on_validation
from giant_dist.models.context import RMSE, FitContext
from giant_dist.models.rating.head import PairBatch, RatingHead, Spread, initial_rows
from giant_dist.models.rating.pairs import Pairs
from giant_dist.scoring.rating import FactorRater
from giant_dist.storage.arrays import Arrays
from giant_dist.training.batch_order import RunOrder
from giant_dist.training.schedule import Schedule

QUERIES_PER_CHUNK = 8192
MAX_STEPS_BETWEEN_VALIDATIONS = 500
RATING_OUTPUTS = ("factors", "bias")
"""The outputs for each node from which ratings are predicted."""


def chunks(count: int) -> Iterator[slice]:
    """Yield at least one chunk, so that a worker with nothing to do still has arrays of the right kind."""
    return (slice(start, start + QUERIES_PER_CHUNK) for start in range(0, max(count, 1), QUERIES_PER_CHUNK))


class RatingTask:
    """Trains the network that `build` makes from this worker's ID features. Its `head` is a `RatingHead`.

    `base` has the `bias` that the network adds to, for this worker's nodes, and the ratings' `scale`.
    """

    def __init__(
        self, context: FitContext, pairs: Pairs, base: Arrays, build: Callable[[Tensor], nn.Module]
    ) -> None:
        splits, config, world = context.splits, context.config, context.world
        self._splits, self._validator, self._pairs, self._base = splits, context.validator, pairs, base
        self.world, self._seed, self._settings = world, config.seed, config.giant
        settings, reviews = config.giant, pairs.total
        self.order = RunOrder(reviews, settings.pairs(reviews), settings.run_length, config.seed)
        self.schedule = Schedule(
            steps=config.limit(settings.steps(self.order.steps_per_epoch, reviews)),
            validate_every=min(self.order.steps_per_epoch, MAX_STEPS_BETWEEN_VALIDATIONS),
            learning_rate=settings.learning_rate,
            decay=settings.decay,
            objective=RMSE,
            maximize=False,
            l2=settings.l2,
            seed=config.seed,
            tolerance=1e-9,  # A network that is scaled to 0 ties at every step, and rounding must not choose.
        )
        epochs = settings.steps(self.order.steps_per_epoch, reviews) // self.order.steps_per_epoch
        self.used_settings = {"giant.batch_size": settings.pairs(reviews), "giant.epochs": epochs}
        self._shards = RowShards(splits.nodes, world)
        self.own = splits.own_nodes
        self.shard_offsets = {"head.ids.weight": (self.own.start, 0)}
        ids = initial_table(
            initial_rows, (splits.nodes, settings.id_dim), (self.own, slice(None)), config.seed, world
        )
        self.model: Any = world.place(lambda: build(ids), config)
        self.head = cast(RatingHead, self.model.head)
        valid = (splits.rated_rows if splits.rated else splits).valid
        valid = valid[world.sample(len(valid), config.validation_sample)]
        self.valid = Interactions.concatenated(world.gather(valid))
        """The validation sample, which every worker holds whole."""
        self.valid_nodes, positions = np.unique(
            splits.nodes_of(self.valid.user, self.valid.item), return_inverse=True
        )
        self.valid_pairs = np.split(positions, 2)
        """The sample's users and items, as positions in `valid_nodes`."""

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.world.device, self.head.weights.dtype)

    def indices(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.astype(np.int64)).to(self.world.device)

    def batch(self, step: int) -> PairBatch:
        everyone = self.order.places_of(step)
        _, rows, nodes = self._own_pairs(everyone)
        distinct, query_node = nodes.unique(return_inverse=True)
        return self._pair_batch(rows, len(everyone), self._shards.route(distinct), query_node)

    def _own_pairs(self, everyone: np.ndarray) -> tuple[np.ndarray, np.ndarray, Tensor]:
        """Return this worker's pairs of a global batch, by user: their positions, rows and nodes."""
        pairs = self._pairs
        mine = np.flatnonzero((everyone >= pairs.first) & (everyone < pairs.first + len(pairs.user)))
        mine = mine[np.argsort(pairs.user[everyone[mine] - pairs.first], kind="stable")]
        rows = everyone[mine] - pairs.first
        nodes = self._splits.nodes_of(pairs.user[rows], pairs.item[rows])
        return mine, rows, torch.from_numpy(nodes).to(self.world.device)

    def _pair_batch(self, rows: np.ndarray, everyone: int, route: Route, query_node: Tensor) -> PairBatch:
        return PairBatch(
            id_rows=route.rows,
            spread=Spread(route.carry, query_node),
            target=self.tensor(self._pairs.target[rows]),
            nodes=self._splits.nodes_of(self._pairs.user[rows], self._pairs.item[rows]),
            reviews=self._pairs.duplicate_group[rows],
            head_penalty=self._settings.head_l2 / self._pairs.total,
            weight=self.world.size / everyone,
        )

    def _added(self, nodes: np.ndarray) -> Tensor | float:
        """Return what the network adds to the ID features of some nodes, once it is trained."""
        return 0.0

    def _outputs(self, nodes: np.ndarray, rows: Tensor, users: int) -> dict[str, Tensor]:
        """Return every output for some nodes, of which the first `users` are users."""
        factors, bias = self.head.factors(self.head.ids.weight[rows], self._added(nodes), users)
        return {"factors": factors, "bias": bias.double()}

    @torch.no_grad()
    def node_outputs(self, nodes: np.ndarray, names: Sequence[str]) -> Arrays:
        """Return the named outputs, such as `factors` and `bias`, for sorted nodes of this worker."""
        outputs: Arrays = {}
        device = self.world.device
        for part in chunks(len(nodes)):
            chunk, rows = nodes[part], nodes[part] - self.own.start
            users = int((chunk < self._splits.users).sum())
            found = self._outputs(chunk, torch.from_numpy(rows).to(device), users)
            found["bias"] += torch.from_numpy(self._base["bias"][rows]).to(device)
            for name in names:
                values = found[name].cpu().numpy()
                if name not in outputs:
                    outputs[name] = np.empty((len(nodes), *values.shape[1:]), values.dtype)
                outputs[name][part] = values
        return outputs

    def valid_outputs(self, names: Sequence[str]) -> Arrays:
        """Return the named outputs for all of `valid_nodes`, on every worker."""
        nodes = self.valid_nodes
        own = self.node_outputs(nodes[(nodes >= self.own.start) & (nodes < self.own.stop)], names)
        return {name: self.world.concatenate(values) for name, values in own.items()}

    def at_valid_nodes(self, outputs: Arrays) -> Arrays:
        """Return the rows of `valid_nodes`, on every worker, from outputs for each worker's own nodes."""
        nodes = self.valid_nodes
        rows = nodes[(nodes >= self.own.start) & (nodes < self.own.stop)] - self.own.start
        return {name: self.world.concatenate(values[rows]) for name, values in outputs.items()}

    def shared_arrays(self, scale: float) -> Arrays:
        """Return a rater's arrays that belong to no node, with the interaction multiplied by `scale`."""
        layers = {name: each.detach().cpu().numpy() for name, each in self.head.layers().items()}
        return layers | {"head": layers["head"] * scale, "scale": self._base["scale"]}

    def rater(self, outputs: Arrays, scale: float) -> FactorRater:
        return self.head.rater.of_nodes(self.shared_arrays(scale), outputs)

    def predict_valid(self, outputs: Arrays, scale: float) -> np.ndarray:
        """Return the validation sample's ratings, with the network's interaction multiplied by `scale`."""
        return self.rater(outputs, scale).predict(*self.valid_pairs)

    def interaction_scale(self, outputs: Arrays) -> float:
        """Return how much of a residual network's interaction holds up on the validation sample.

        A KL term keeps training going after the rating head has begun to overfit.
        """
        if not (self._settings.residual and len(self.valid)):
            return 1.0
        added = self.rater(outputs, 1).interaction(*self.valid_pairs)
        return fit_scale_on_validation(added, self.valid.rating - self.predict_valid(outputs, 0))

    def _rating_metrics(self, outputs: Arrays) -> dict[str, float]:
        if not (self._splits.rated and len(self.valid)):
            return {}
        return self._validator.ratings(
            self.predict_valid(outputs, self.interaction_scale(outputs)), self.valid
        )

    def validate(self) -> dict[str, float]:
        return self._rating_metrics(self.valid_outputs(RATING_OUTPUTS))
