"""Answers the commands' requests, in which the model and the lists of ids are paths.

Unlike `Recommender`, these functions tell the user about ids that the model lacks. `method` is always how
sentences are chosen, as in `Recommender.load`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from giant_dist.console import say, stage
from giant_dist.data.ids import UNKNOWN, id_list, pair_ids
from giant_dist.preprocess.readers.id_files import read_events, read_exclusions, read_ids, read_pairs
from giant_dist.serving.conditions import NOBODY
from giant_dist.serving.events import Events
from giant_dist.serving.loaded_model import Lists, LoadedModel
from giant_dist.serving.recommender import ROWS_PER_CHUNK, Recommender
from giant_dist.serving.unknown_ids import report_items, report_request, report_users
from giant_dist.storage.location import Location
from giant_dist.storage.model_folder import METRICS, StoredModel, read_model
from giant_dist.storage.results import Result, open_result


def read_conditions(
    candidates: str | None, exclude: str | None, categories: list[str] | None, events: str | None = None
) -> dict[str, Any]:
    """Return the arguments of `Recommender.recommend` that a command's options and files stand for."""
    conditions = {
        "candidates": read_ids(candidates, "item") if candidates else None,
        "exclude": read_exclusions(exclude) if exclude else None,
        "categories": categories or None,
        "items": Events.of(read_events(events)) if events else None,
    }
    return {name: value for name, value in conditions.items() if value is not None}


def one_list(
    folder: str, method: str | None, user_id: str | None, lists: Lists, conditions: dict[str, Any]
) -> tuple[pa.Table, bool]:
    """Return the list of a user, or else of a visitor, and whether anything is known of them."""
    model = LoadedModel.open(Location.of(folder), method)
    if "items" in conditions:
        conditions = conditions | {"items": Events.of(conditions["items"])}
    ids, users = NOBODY, np.array([UNKNOWN])
    if user_id is not None:
        ids, users = model.catalogue.find_users(id_list(user_id, "user_id"))
    report_request(model, None if user_id is None else ids, conditions)
    query = model.query(ids, users, lists, conditions)
    table = model.recommend(ids, query, replace(lists, explain_top=lists.explain_top or 0))
    return table, bool(model.scoring.knows(users)[0] or len(query.histories.times))


def similar_items(folder: str, item_id: str, k: int, filters: dict[str, Any]) -> pa.Table:
    model = LoadedModel.open(Location.of(folder))
    report_request(model, None, filters)
    return Recommender(model).similar_table(item_id, k, **filters)


def write_all_similar(
    folder: str, k: int, filters: dict[str, Any], out: str, overwrite: bool, inputs: Iterable[str | None]
) -> None:
    """Write every item's similar items to `out`, which may be none of the `inputs`."""
    with open_result(out, overwrite, inputs) as result:
        model = LoadedModel.open(Location.of(folder))
        report_request(model, None, filters)
        _write_with_progress(result, Recommender(model).similar_all(k, **filters), k * len(model.items))


def write_list(table: pa.Table, out: str, overwrite: bool, inputs: Iterable[str | None]) -> None:
    """Write one list of recommendations to `out`, which may be none of the `inputs`."""
    with open_result(out, overwrite, inputs) as result:
        _write_with_progress(result, [table], len(table))


def explain_pair(folder: str, method: str | None, user_id: str, item_id: str, k: int) -> dict[str, Any]:
    """Return the row of `Recommender.explain`."""
    model = LoadedModel.open(Location.of(folder), method)
    report_users(model, id_list(user_id, "user_id"), "users", "the rating is a fallback")
    return Recommender(model).explain(user_id, item_id, k)


def write_predictions(
    folder: str,
    method: str | None,
    pairs_file: str,
    out: str,
    *,
    explanations: bool,
    parts: bool,
    overwrite: bool,
) -> None:
    """Write the predicted ratings of a file's pairs to `out`, in their order."""
    with open_result(out, overwrite, [pairs_file]) as result:
        model, pairs = LoadedModel.open(Location.of(folder), method), read_pairs(pairs_file)
        user_ids, item_ids = pair_ids(pairs)
        report_users(model, user_ids, "users", "their ratings are fallbacks")
        report_items(model, item_ids, "items", "their ratings are fallbacks")
        # Each chunk may hash all the model's ids once, so chunks without explanations are large.
        chunk_rows = ROWS_PER_CHUNK if explanations else 100 * ROWS_PER_CHUNK
        chunks = (pairs.slice(start, chunk_rows) for start in range(0, max(len(pairs), 1), chunk_rows))
        recommender = Recommender(model)
        tables = (recommender.predict_table(chunk, explanations, parts) for chunk in chunks)
        _write_with_progress(result, tables, len(pairs))


def _write_with_progress(result: Result, tables: Iterable[pa.Table], total_rows: int) -> None:
    with stage(f"Writing {result.location}") as progress:

        def counted() -> Iterator[pa.Table]:
            written_rows = 0
            for table in tables:
                yield table
                written_rows += len(table)
                progress.update(written_rows, total_rows, f"{written_rows:,} rows")

        result.write_file(counted(), {})


def metrics_and_topics(folder: str) -> dict[str, Any]:
    """Return the model's `metrics.json`, with its `topics`."""

    def read(stored: StoredModel) -> dict[str, Any]:
        metrics: dict[str, Any] = stored.read_json(METRICS)
        if "topics" not in metrics:  # The released formats do not store them there.
            metrics["topics"] = Recommender(LoadedModel(stored)).topics()
        return metrics

    return read_model(Location.of(folder), read)


def metrics_on_new_data(folder: str, dataset: str) -> dict[str, Any]:
    """Return the model's metrics on those rows of a newer data set that it never saw.

    On the model's own data set, these are the stored metrics.
    """
    # Imported here, so that a single recommendation does not wait for the evaluator's imports.
    from giant_dist.data.dataset import Dataset
    from giant_dist.serving.new_data import NewData, score_rows

    manifest, data = read_model(Location.of(folder), lambda stored: stored.manifest), Dataset.open(dataset)
    if data.fingerprint == manifest["dataset_fingerprint"]:
        say("This is the model's own data set, so these are the metrics that were measured in training")
        return metrics_and_topics(folder)
    model = LoadedModel.open(Location.of(folder))
    with stage("Evaluating"):
        return score_rows(model, NewData(model, data))
