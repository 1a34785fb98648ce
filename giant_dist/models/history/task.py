"""The history model for the training loop. A worker has its own users' targets and a shard of the items."""

from dataclasses import asdict

import numpy as np
import torch
from torch import Tensor

from giant_dist.data.interactions import NO_TIME
from giant_dist.data.split_names import split_method
from giant_dist.distributed.node_copy import joined
from giant_dist.distributed.shards import RowShards, initial_table
from giant_dist.distributed.snapshots import Block, Snapshot
from giant_dist.distributed.world import to_device
from giant_dist.models.context import RECALL, FitContext, Result
from giant_dist.models.history.inputs import GAP_BOUNDS, comparable, rating_classes
from giant_dist.models.history.network import HistoryBatch, HistoryNetwork
from giant_dist.models.history.retriever import load_retriever
from giant_dist.models.item_text import fit_item_text
from giant_dist.ops.quantized import quantize
from giant_dist.ops.ragged import offsets_of, spans
from giant_dist.storage.arrays import Arrays
from giant_dist.training.batch_order import RunOrder
from giant_dist.training.schedule import Schedule

VALIDATIONS = 4
RUN_LENGTH = 2
"""Consecutive targets share most of their history, whose vectors are then computed once."""
QUANTIZED_ITEMS = 50_000
"""From this size on, a catalogue's vectors no longer fit in a cache."""
_ITEMS_PER_CHUNK = 65_536
_SECONDS_PER_DAY = 86_400


def fit_history(context: FitContext) -> Snapshot:
    settings, text = context.config.history, fit_item_text(context)

    def compute() -> Result:
        task = HistoryTask(context, text)
        facts = context.train("history", task) | {"used": task.used_settings}
        tables = {"item_vectors": task.item_vectors()}
        if context.splits.items >= QUANTIZED_ITEMS:
            tables["item_codes"], tables["item_code_terms"] = quantize(tables["item_vectors"])
        return task.small_arrays() | {
            name: Block(rows, (task.own.start, 0)) for name, rows in tables.items()
        }, facts

    return context.cached("History model", asdict(settings), compute)


class HistoryTask:
    def __init__(self, context: FitContext, text: Snapshot | None) -> None:
        splits, config, world = context.splits, context.config, context.world
        self._context, self._world, self._settings = context, world, config.history
        settings = config.history
        histories = splits.histories().without_dislikes(splits.scale.dislike_below)
        earlier = histories.items.lengths[histories.items.owners] - 1 - histories.places_from_end
        # Where nobody has two rows, the first ones are targets, from which the items' biases are learnt.
        targets = np.flatnonzero(earlier >= any(world.gather(earlier.any())))
        self._first, total = world.prefix_sum(len(targets))
        self._rating_bounds = np.array([splits.scale.like_from, splits.scale.high])
        self._items, self._times = (
            self._tensor(histories.items.values),
            self._tensor(comparable(histories.times)),
        )
        self._ratings = self._tensor(rating_classes(histories.ratings, self._rating_bounds).astype(np.int8))
        self._targets = self._tensor(targets)
        self._lengths = self._tensor(earlier[targets].clip(max=settings.length).astype(np.int32))
        self._target_weights = self._tensor(
            self._weights_by_age(histories.times[targets]).astype(config.float_type)
        )
        self._gap_bounds = self._tensor(GAP_BOUNDS)
        self._seen = np.flatnonzero(splits.item_events)

        batch_size = settings.targets(max(total, 1))
        self.order = RunOrder(max(total, 1), batch_size, RUN_LENGTH, config.seed)
        epochs = settings.passes(max(total, 1), self.order.steps_per_epoch)
        self.used_settings = {"history.batch_size": batch_size, "history.epochs": epochs}
        steps = config.limit(epochs * self.order.steps_per_epoch)
        self.schedule = Schedule(
            steps=steps,
            validate_every=-(-steps // VALIDATIONS),
            learning_rate=settings.learning_rate,
            decay=True,
            objective=RECALL,
            maximize=True,
            warm_up=0.03,
            seed=config.seed,
        )
        self._shards = RowShards(splits.items, world)
        self.own = own = self._shards.own
        self.shard_offsets = {"rows.weight": (own.start, 0)}
        shape, part = (splits.items, settings.dim + 1), (own, slice(None))
        rows = initial_table(
            lambda table, random: table.normal_(0, 0.02, generator=random), shape, part, config.seed, world
        )
        vectors = text.read("vectors", own) if text else np.zeros((own.stop - own.start, 0))
        inputs = torch.from_numpy(vectors), torch.from_numpy(splits.item_events[own] > 0)
        self.model = world.place(lambda: HistoryNetwork(rows, *inputs, own.start, settings), config)

    def _weights_by_age(self, times: np.ndarray) -> np.ndarray:
        """Return weights with a mean of 1. A target without a time counts as one of two half-lives ago."""
        splits, half_life = self._context.splits, self._settings.half_life_days * _SECONDS_PER_DAY
        if not half_life or split_method(self._context.dataset.manifest) != "time":
            return np.ones(len(times))
        ages = (splits.newest_time - np.where(times == NO_TIME, splits.newest_time, times)) / half_life
        weights = 0.5 ** np.where(times == NO_TIME, 2, ages)
        return weights / max(splits.mean(weights), 1e-300)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return to_device(torch.from_numpy(values), self._world.device)

    def _negatives(self, step: int) -> Tensor:
        random = np.random.default_rng([self._context.config.seed, step, 1])
        count = min(self._settings.negatives, len(self._seen))
        return self._tensor(self._seen[random.choice(len(self._seen), count, replace=False)])

    def batch(self, step: int) -> HistoryBatch:
        """The host draws the targets and the negatives, and the device looks up the histories."""
        everyone = self.order.places_of(step) - self._first
        positions = np.flatnonzero((everyone >= 0) & (everyone < len(self._targets)))
        chosen, negatives = self._tensor(everyone[positions]), self._negatives(step)
        targets, lengths = self._targets[chosen], self._lengths[chosen].long()
        entries, owners = spans(targets - lengths, lengths)
        last_entries = targets[owners] - 1

        groups = self._items[entries].long(), self._items[targets].long(), negatives
        distinct, numbers = torch.cat(groups).unique(return_inverse=True)
        of_entries, of_targets, of_negatives = numbers.split([len(each) for each in groups])
        column_of = torch.full_like(distinct, -1)
        column_of[of_negatives] = torch.arange(len(negatives), device=distinct.device)
        rows, columns = torch.arange(len(targets), device=distinct.device), column_of[of_targets]
        if not self._context.config.repeats:
            rows, columns = torch.cat([rows, owners]), torch.cat([columns, column_of[of_entries]])
        is_own = (columns >= 0).nonzero()[:, 0]
        return HistoryBatch(
            route=self._shards.route(distinct),
            positions=self._tensor(positions),
            targets=of_targets,
            weights=self._target_weights[chosen] * (self._world.size / len(everyone)),
            negatives=of_negatives,
            masked=(rows[is_own], columns[is_own]),
            starts=offsets_of(lengths)[:-1],
            entry_target=owners,
            entry_item=of_entries,
            entry_place=last_entries - entries,
            entry_gap=torch.bucketize(
                self._times[last_entries] - self._times[entries], self._gap_bounds, right=True
            ),
            entry_rating=self._ratings[entries].long(),
        )

    @torch.no_grad()
    def item_vectors(self) -> np.ndarray:
        """Return the served vectors of this worker's items. The model must be in eval mode."""
        vectors = torch.empty_like(self.model.rows.weight, device="cpu")
        for rows in torch.arange(len(vectors), device=self._world.device).split(_ITEMS_PER_CHUNK):
            vectors[rows.cpu()] = self.model.item_vectors(rows).cpu()
        return vectors.numpy()

    def small_arrays(self) -> Arrays:
        """Return all that the retriever needs but the item vectors."""
        names = "place_logits", "gap_logits", "rating_logits", "transform"
        arrays = {name: getattr(self.model, name).detach().cpu().numpy() for name in names}
        return arrays | {
            "dislike_below": np.array([self._context.splits.scale.dislike_below]),
            "rating_bounds": self._rating_bounds,
        }

    def validate(self) -> dict[str, float]:
        context = self._context
        if not context.validator.has_lists:
            return {}
        vectors = joined(self._world, self.item_vectors().ravel()).reshape(context.splits.items, -1)
        return context.validator.lists(
            context.scoring_model(load_retriever(self.small_arrays() | {"item_vectors": vectors}))
        )
