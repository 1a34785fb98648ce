"""Writes a model: the stages' results, and all else that serving needs without the data set.

Every worker writes its own rows of each large array.
"""

from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from giant_dist.data.dataset import SPLITS
from giant_dist.data.ragged import Ragged, pair_key
from giant_dist.distributed.by_item import ByKey
from giant_dist.distributed.shared_files import copy_array, save_own_rows
from giant_dist.distributed.snapshots import Snapshot
from giant_dist.evaluation.popularity import recent_popularity
from giant_dist.explain.build import Explanations
from giant_dist.models.context import FitContext
from giant_dist.models.spec import WEIGHT_PREFIX
from giant_dist.pipeline.allocator import release_freed_memory
from giant_dist.pipeline.choices import WINDOW
from giant_dist.pipeline.fitted_model import FittedModel, Inspection
from giant_dist.pipeline.removal import copy_without
from giant_dist.pipeline.stage_cache import StageCache
from giant_dist.pipeline.warm_start import save_warm_start
from giant_dist.storage.arrays import Arrays, save_arrays
from giant_dist.storage.components import CATALOGUE, EXPLANATIONS, FORGOTTEN, INTERACTIONS, WEIGHTS
from giant_dist.storage.folder import Manifest
from giant_dist.storage.location import Location
from giant_dist.storage.model_folder import CONFIG, CURVES, METRICS
from giant_dist.training.tracker import Tracker

OwnRows = dict[str, np.ndarray | Ragged]


def write_trained(
    target: Location,
    context: StageCache,
    tracker: Tracker,
    model: FittedModel,
    metrics: dict[str, Any],
    curves: dict[str, Any],
    used: dict[str, Any],
    explanations: Explanations | None = None,
) -> Manifest | None:
    """Write the model's files. The first worker returns the manifest's facts.

    `explanations` are built unless they are at hand.
    """
    tracker.begin("Writing the model")
    inspection = Inspection(context, model)
    explanations = explanations or inspection.explanations()
    facts = _facts(context, model) | {"mean_prediction": inspection.mean_prediction(), "used_settings": used}
    topics, rules = inspection.topics(explanations), inspection.rule_arrays
    del inspection
    release_freed_memory()
    start, draft = context.job.start, target
    if start and len(start.forgotten_users):
        draft = context.job.work / "with-all-users"
        context.world.from_main(draft.delete)
    components = _write_components(context, model, explanations, rules, draft)
    facts |= {"components": components, "continuation": save_warm_start(context, model.results, draft)}
    if not context.world.is_main:
        return None
    if start and draft != target:  # Forgotten users have no rows, but the data set has their ids and words.
        topics = copy_without(start.forgotten_users, facts, draft, target)
    if start and (forgotten := start.model.read_component(FORGOTTEN)):
        save_arrays(target / FORGOTTEN, forgotten)
        components[FORGOTTEN] = sorted(forgotten)
    (target / CONFIG).write_bytes(context.job.config.to_yaml().encode())
    (target / METRICS).write_json(metrics | {"topics": topics})
    (target / CURVES).write_json(curves | context.curves)
    tracker.end("")
    return facts


def _facts(context: StageCache, model: FittedModel) -> Manifest:
    config, dataset = context.config, context.dataset
    return {
        "model": config.model,
        "dataset_fingerprint": dataset.fingerprint,
        "counts": dataset.manifest["counts"],
        "refit": context.refit is not None,
        "trained_through": SPLITS[context.splits.last_split or 0],
        "repeats": config.repeats,
        "scale": asdict(context.splits.scale),
        "inputs": dataset.manifest.get("inputs", []),
        "ranking": model.ranking,
        "rater": model.rater,
        "topic_model": model.topic_model,
        "explanation_method": "paper" if model.topic_model and config.word_vectors else "default",
        "popular_days": context.chosen(WINDOW),
        "newest_time": context.splits.newest_time,
    }


def _write_components(
    context: FitContext,
    model: FittedModel,
    explanations: Explanations | None,
    rules: Arrays,
    target: Location,
) -> dict[str, list[str]]:
    """Return each component's array names."""
    world = context.world

    def write(component: str, own_rows: OwnRows, of_first_worker: Arrays) -> dict[str, list[str]]:
        if world.is_main:
            save_arrays(target / component, of_first_worker)
        return {component: sorted([*save_own_rows(target / component, own_rows, world), *of_first_worker])}

    names = write(CATALOGUE, *_catalogue(context))
    own_rows, counts = _interactions(context)
    names |= write(INTERACTIONS, own_rows, counts | rules)
    if explanations:
        names |= write(EXPLANATIONS, explanations.own_rows, explanations.shared)
    return names | {
        name: _write_result(context, result, target / name) for name, result in model.results.items()
    }


def _catalogue(context: FitContext) -> tuple[OwnRows, Arrays]:
    """Return the ids, the titles and the items of each category, and then the categories' sorted names."""
    splits, world = context.splits, context.world
    own_items = world.local_slice(splits.items)
    users = context.dataset.rows("users", ["user_id"], splits.own)
    items = context.dataset.rows("items", ["item_id", "title", "categories"], own_items)
    entries = pc.list_flatten(items["categories"])
    names = pa.concat_arrays(world.gather(entries.unique())).unique().sort()
    owners = own_items.start + pc.list_parent_indices(items["categories"]).to_numpy()
    keys = np.unique(pair_key(pc.index_in(entries, names).to_numpy(), owners))
    own_rows: OwnRows = {
        "user_ids": Ragged.of_bytes(users["user_id"]),
        "item_ids": Ragged.of_bytes(items["item_id"]),
        "titles": Ragged.of_bytes(items["title"]),
        "category_items": ByKey(world, (keys >> 32).astype(np.int32), len(names)).move(keys.astype(np.int32)),
    }
    return own_rows, Ragged.of_bytes(names).arrays("categories")


def _interactions(context: FitContext) -> tuple[OwnRows, Arrays]:
    """Return the training histories and what each user has reviewed in any split, and then the counts."""
    splits, (of_users, of_items) = context.splits, context.review_counts
    histories = splits.histories()
    own_rows: OwnRows = {
        "history": histories.items,
        "history_times": histories.times,
        "history_ratings": histories.ratings,
        "reviewed": splits.items_by_user(*SPLITS),
    }
    popularity = recent_popularity(splits, context.chosen(WINDOW))
    return own_rows, {"user_reviews": of_users, "item_reviews": of_items, "item_popularity": popularity}


def _write_result(context: FitContext, result: Snapshot, folder: Location) -> list[str]:
    """Copy a stage's result, and return the names of the arrays that serving reads."""
    for name in result:
        file = name.replace(WEIGHT_PREFIX, f"{WEIGHTS}/", 1) if name.startswith(WEIGHT_PREFIX) else name
        copy_array(result, name, folder / f"{file}.npy", context.world)
    return sorted(name for name in result if not name.startswith(WEIGHT_PREFIX))
