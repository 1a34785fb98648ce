"""Completes the rating of a network that reads reviews, once its topics are trained.

Three terms are added to the baseline: the network's interaction, the users' tastes, and a bias from the text
of those who have no ratings. Validation data says how much of each holds.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear

from giant_dist.distributed.node_copy import joined
from giant_dist.distributed.snapshots import Snapshot
from giant_dist.distributed.splits import Splits
from giant_dist.distributed.world import World
from giant_dist.models.biases.fit import residuals
from giant_dist.models.context import FitContext
from giant_dist.models.giant.task import GiantTask
from giant_dist.models.giant.tastes import Traits, fit_tastes
from giant_dist.models.rating.fit import choose_scale
from giant_dist.models.rating.task import chunks
from giant_dist.storage.arrays import Arrays

TEXT_PENALTY, MOST_WEIGHT = 20.0, 20
TRUSTED_ROWS = 20
"""Each term starts with this many validation rows in its favour."""


@dataclass(frozen=True)
class RatingTerms:
    scale: float
    """The factor by which the network's interaction is served."""
    traits: Traits | None = None


def add_rating_terms(
    context: FitContext, task: GiantTask, baseline: Snapshot | None, nodes: Arrays
) -> RatingTerms:
    """Add a `taste` to the outputs of this worker's `nodes`, and complete their `bias`.

    An item's `taste` holds its traits, so that a pair's term is the inner product of the two.
    """
    splits, world, settings = context.splits, context.world, context.config.giant
    if baseline is None or not (settings.tastes and settings.residual):
        return RatingTerms(choose_scale(context, task, task.at_valid_nodes(nodes)))

    users, bias = max(splits.users - task.own.start, 0), baseline["item_bias"]
    traits = Traits.of_items(nodes["latent"][users:], bias, world)
    of_items = traits(nodes["latent"][users:], bias[splits.own_items]).astype(context.config.float_type)
    all_items = joined(world, of_items.ravel()).reshape(splits.items, -1)
    all_users = joined(world, fit_tastes(splits, all_items, residuals(context, baseline)).ravel())
    taste = np.concatenate([all_users.reshape(splits.users, -1)[task.own], of_items])

    texts = nodes["text"][:users], task.item_text[splits.own_items]
    sides = zip(texts, np.split(nodes["bias"], [users]), _rating_counts(splits), strict=True)
    from_text = np.concatenate([_bias_from_text(*side, world) for side in sides])

    valid = task.at_valid_nodes(nodes | {"taste": taste, "from_text": from_text})
    scales = context.choose("rating_scales", lambda: _scales(task, valid))
    taste[:users] *= scales[1]
    nodes["taste"], nodes["bias"] = taste, nodes["bias"] + scales[2] * from_text
    return RatingTerms(scales[0], traits)


def _rating_counts(splits: Splits) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers of ratings of the users among this worker's nodes, and of the items."""
    rated, own, world = splits.rated_rows.train, splits.own, splits.world
    of_users = joined(world, np.bincount(rated.user - own.start, minlength=own.stop - own.start))
    return of_users[splits.own_nodes], world.sum(np.bincount(rated.item, minlength=splits.items))[
        splits.own_items
    ]


def _bias_from_text(text: np.ndarray, bias: np.ndarray, ratings: np.ndarray, world: World) -> np.ndarray:
    """Return a bias for each node without ratings, from a ridge regression of the others' biases on text."""
    gram, moments = np.zeros((text.shape[1],) * 2), np.zeros(text.shape[1])
    for part in chunks(len(text)):  # A copy of all rows in float64 would be the stage's peak of memory.
        weighted = text[part].T * ratings[part].clip(max=MOST_WEIGHT)
        gram += weighted @ text[part]
        moments += weighted @ bias[part]
    weights = np.linalg.solve(world.sum(gram) + TEXT_PENALTY * np.eye(len(gram)), world.sum(moments))
    return np.concatenate([text[part] @ weights for part in chunks(len(text))]) * (ratings == 0)


def _scales(task: GiantTask, valid: Arrays) -> list[float]:
    """Return the multiples of the three terms, each from 0 to 1, with the least validation error."""
    users, items = task.valid_pairs
    bare = {name: valid[name] for name in ("bias", "factors")}
    terms = np.column_stack(
        [
            task.rater(bare, 1).interaction(users, items),
            (valid["taste"][users] * valid["taste"][items]).sum(1),
            valid["from_text"][users] + valid["from_text"][items],
        ]
    )
    trust = np.sqrt(TRUSTED_ROWS * np.square(terms).sum(0) / np.count_nonzero(terms, 0).clip(min=1) + 1e-6)
    errors = task.valid.rating - task.predict_valid(bare, 0)
    found = lsq_linear(np.vstack([terms, np.diag(trust)]), np.append(errors, trust), (0, 1), method="bvls")
    return [float(scale) for scale in found.x]
