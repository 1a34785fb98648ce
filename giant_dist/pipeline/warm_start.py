"""What a model keeps for a warm start, and how `train --from` loads that.

A stage carries its network's weights, and the arrays that its facts name as `carried`. The manifest's
`continuation` says where each is stored. A later run numbers their rows as its own data set does, and writes
them as the results of a pass before its own.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from giant_dist.data.dataset import Dataset
from giant_dist.data.ids import UNKNOWN
from giant_dist.data.ragged import Ragged
from giant_dist.distributed.shared_files import copy_array
from giant_dist.distributed.snapshots import Block, Snapshot
from giant_dist.distributed.world import World
from giant_dist.models.spec import WEIGHT_PREFIX
from giant_dist.pipeline.job import Job
from giant_dist.pipeline.stage_cache import RESULT, TRAINED_WEIGHTS, StageCache
from giant_dist.preprocess.hashing import hash_strings
from giant_dist.storage.arrays import load_arrays, save_arrays
from giant_dist.storage.components import CATALOGUE, WEIGHTS
from giant_dist.storage.location import Location
from giant_dist.storage.model_folder import StoredModel

_VOCABULARY, _WORD_HASHES = "vocabulary", "word_hashes"
_WORD_AXES = {"words": 0, "word_columns": 1}
_ROWS_PER_BLOCK = 1 << 18


def save_warm_start(context: StageCache, results: Mapping[str, Snapshot], target: Location) -> dict[str, Any]:
    """Store what the model's own `results` lack, and return the manifest's `continuation`."""
    components, stages, word_count = {result.folder: name for name, result in results.items()}, {}, 0
    for title, folder in context.stages.items():
        component, parts = components.get(folder / RESULT), _carried_parts(folder)
        written = set(results[component]) if component else set()
        place = component or re.sub(r"\W+", "_", title.lower())
        for part, numberings in parts.items():
            snapshot = Snapshot(folder / part)
            for name, numbering in numberings.items():
                if (name if part == RESULT else WEIGHT_PREFIX + name) not in written:
                    copy_array(snapshot, name, target / place / WEIGHTS / f"{name}.npy", context.world)
                if numbering in _WORD_AXES:
                    # The last entry is for all rare words.
                    word_count = snapshot.shape(name)[_WORD_AXES[numbering]] - 1
        if any(parts.values()):
            stages[title] = {"component": place, **parts}
    if word_count and context.world.is_main:
        save_arrays(
            target / _VOCABULARY / WEIGHTS, {_WORD_HASHES: _word_hashes(context.dataset)[:word_count]}
        )
    return {"choices": dict(sorted(context.choices.items())), "stages": stages}


def _carried_parts(stage: Location) -> dict[str, dict[str, Any]]:
    """Return the arrays that a stage carries in its result and in its weights, each with its numbering."""
    parts = {RESULT: Snapshot(stage / RESULT).facts.get("carried", {})}
    if Snapshot.exists(stage / TRAINED_WEIGHTS):
        weights = Snapshot(stage / TRAINED_WEIGHTS)
        parts[TRAINED_WEIGHTS] = dict.fromkeys(weights) | weights.facts["numbered_by"]
    return parts


def _word_hashes(dataset: Dataset) -> np.ndarray:
    return hash_strings(pa.array(dataset.vocabulary(), pa.string()))


def load_warm_start(model: StoredModel, job: Job, work: Location, world: World) -> dict[str, Location]:
    """Write the model's carried arrays into `work`, and return each stage's folder by its title."""
    manifest, weights = model.manifest, model.read_weights()
    word_hashes = weights.get(_VOCABULARY, {}).get(_WORD_HASHES)
    sources = _source_rows(
        model.read_component(CATALOGUE), word_hashes, job.dataset, job.config.giant.min_word_count
    )
    folders = {}
    for title, stage in manifest["continuation"]["stages"].items():
        place = stage["component"]
        folders[title] = work / f"{work.name}-{place}"
        served = [name for name in stage[RESULT] if name in manifest["components"].get(place, ())]
        arrays = load_arrays(model.generation / place, served) | weights.get(place, {})
        for part, fact in ((RESULT, "carried"), (TRAINED_WEIGHTS, "numbered_by")):
            if part in stage:
                blocks = (
                    (name, block)
                    for name, numbering in stage[part].items()
                    for block in _renumbered(arrays[name], numbering, sources, world)
                )
                Snapshot.save(folders[title] / part, blocks, {fact: stage[part]}, world)
    return folders


def _source_rows(
    catalogue: Mapping[str, np.ndarray], word_hashes: np.ndarray | None, dataset: Dataset, least_uses: int
) -> dict[str, np.ndarray]:
    """Return, for each numbering, the model's row for each of the data set's. A new one has `UNKNOWN`."""
    old_users, old_items = (Ragged.named(name, catalogue) for name in ("user_ids", "item_ids"))
    users = old_users.find_all(dataset.table("users", ["user_id"])["user_id"].combine_chunks())
    items = old_items.find_all(dataset.table("items", ["item_id"])["item_id"].combine_chunks())
    # A word that has become frequent starts from the row that all rare words share.
    known = {} if word_hashes is None else {key: row for row, key in enumerate(word_hashes.tolist())}
    is_frequent = dataset.table("vocabulary", ["count"])["count"].to_numpy() >= least_uses
    words = np.array(
        [*(known.get(key, len(known)) for key in _word_hashes(dataset)[is_frequent].tolist()), len(known)]
    )
    nodes = np.append(users, np.where(items == UNKNOWN, UNKNOWN, items + len(old_users)))
    return {"items": items, "nodes": nodes, "words": words, "word_columns": words}


def _renumbered(
    array: np.ndarray, numbering: str | None, sources: Mapping[str, np.ndarray], world: World
) -> Iterator[np.ndarray | Block]:
    """Yield this worker's blocks of an array in the data set's numbering. New rows are zero."""
    if numbering is None:
        yield array
    elif numbering == "word_columns":
        yield array[:, sources[numbering]]
    else:
        own = world.local_slice(len(sources[numbering]))
        for start in range(own.start, own.stop, _ROWS_PER_BLOCK):
            rows = sources[numbering][start : min(start + _ROWS_PER_BLOCK, own.stop)]
            values = array[rows]
            values[rows == UNKNOWN] = 0
            yield Block(values, (start, 0))
