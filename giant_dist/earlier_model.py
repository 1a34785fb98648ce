"""Prepares `train --from`: checks the earlier model, takes over its settings, and measures it on new rows."""

from typing import Any

import numpy as np
import yaml

from giant_dist.config import INCIDENTAL, Config, flatten
from giant_dist.console import stage
from giant_dist.data.dataset import Dataset
from giant_dist.errors import GiantError
from giant_dist.pipeline.configure import Changes, config_of, find_setting
from giant_dist.pipeline.job import WarmStart
from giant_dist.serving.loaded_model import LoadedModel
from giant_dist.serving.new_data import NewData, NoNewRowsError, score_rows
from giant_dist.storage.components import FORGOTTEN
from giant_dist.storage.forgotten import ForgottenIds
from giant_dist.storage.location import Location
from giant_dist.storage.model_folder import CONFIG, METRICS

_FOLLOW_THE_DATA = ("boosted.retrievers", "neighbours.decay")
"""These settings would otherwise change as the data grows, and the re-ranker's features with them."""
_KINDS_OF_DATA = {"rated": "ratings", "tokens": "review text", "item_words": "text for its items"}


def prepare_start(
    folder: Location, dataset: Dataset, changes: Changes, refit: bool
) -> tuple[WarmStart, Config]:
    """Return what the workers go on from, and the run's settings."""
    if not refit:
        raise GiantError("going on from a model takes in all rows: leave out --no-refit")
    model = LoadedModel.open(folder)
    _check(model, dataset)
    config, earlier = _config(model, changes), model.stored.read_json(METRICS)
    with stage("Measuring the earlier model on the newer rows"):
        try:
            data = NewData(model, dataset, only_newer=True)
        except NoNewRowsError:
            newer, metrics = 0, earlier
        else:
            newer, metrics = len(data.pairs.users), score_rows(model, data)
            metrics |= {name: earlier[name] for name in ("ranking", "rater", "ordered_by") if name in earlier}
            metrics["split_description"] = (
                f"The test rows are the {newer:,} that are newer than all that the earlier model had seen, "
                "and were scored before it learnt them"
            )
            del metrics["measured"]
    rows = dataset.manifest["counts"]["kept"]
    forgotten = ForgottenIds.of({FORGOTTEN: model.stored.read_component(FORGOTTEN)})
    left_out = np.flatnonzero(forgotten.holds(dataset.table("users", ["user_id"])["user_id"]))
    new_fraction = max(newer, rows - model.manifest["counts"]["kept"]) / rows
    return WarmStart(model.stored, metrics, new_fraction, left_out), config


def _check(model: LoadedModel, dataset: Dataset) -> None:
    folder, then, now = model.stored.folder, model.manifest["counts"], dataset.manifest["counts"]
    if "continuation" not in model.manifest:
        raise GiantError(
            f"{folder} is from an earlier version, which kept too little to go on from: train afresh once"
        )
    for count, noun in _KINDS_OF_DATA.items():
        if bool(then.get(count, 1)) != bool(now.get(count, 1)):
            raise GiantError(f"of this data set and that of {folder}, only one has {noun}: train afresh")
    if 2 * now["kept"] < then["kept"]:
        raise GiantError(
            f"the data set has {now['kept']:,} rows, and {folder} was trained on {then['kept']:,}. "
            "Give the earlier rows together with the new ones, or their users and items would be lost"
        )


def _config(model: LoadedModel, changes: Changes) -> Config:
    """Return the model's own settings. Only where and how safely it is trained may be changed."""
    stored: dict[str, Any] = yaml.safe_load(model.stored.read_entries()[CONFIG])
    used = model.manifest["used_settings"]
    kept = [(name, value) for name, value in flatten(stored) if name not in INCIDENTAL]
    kept += [(name, used[name]) for name in _FOLLOW_THE_DATA if name in used]
    own = config_of(kept)
    for name, _ in changes:
        if find_setting(own, name).key not in INCIDENTAL:
            raise GiantError(f"going on from a model keeps its settings: leave out {name}, or train afresh")
    return config_of([*kept, *changes])
