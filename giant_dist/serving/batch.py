"""Recommendations for many users, in parts that any process can write and that outlast a kill."""

import json
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from hashlib import sha256
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from giant_dist.console import say, stage
from giant_dist.data.hashing import fixed_sample
from giant_dist.data.ragged import Ragged
from giant_dist.ops.cells import CellIndex
from giant_dist.scoring.interfaces import VectorRetriever
from giant_dist.serving.conditions import Conditions
from giant_dist.serving.index import (
    SAMPLE_REQUESTS,
    WORTHWHILE_FRACTION,
    Index,
    build_index,
    is_large,
    searched_vectors,
    with_index,
)
from giant_dist.serving.loaded_model import Lists, LoadedModel
from giant_dist.storage.arrays import Arrays, load_arrays, save_arrays
from giant_dist.storage.large_files import fetch_folder
from giant_dist.storage.location import Location, digest
from giant_dist.storage.model_folder import StoredModel
from giant_dist.storage.results import MARK, Result, part_name

ROWS_PER_PART = 200_000
_QUERY, _INDEX, _READY = "query", "index", "ready.json"

SearchKind = Literal["auto", "exact", "approximate", "gpu"]
"""With `gpu`, the engine's workers score every item on their devices."""


@dataclass(frozen=True)
class Batch:
    """All that a process needs to write any part."""

    model: StoredModel
    method: str | None
    lists: Lists
    users: int
    work: Location

    @property
    def users_per_part(self) -> int:
        return ROWS_PER_PART // self.lists.k

    @property
    def parts(self) -> int:
        return max(-(-self.users // self.users_per_part), 1)

    def file(self, part: int) -> Location:
        return self.work / "parts" / part_name(part)

    @property
    def query(self) -> Location:
        """The folder of arrays that say which users are asked for, and what they may get."""
        return self.work / _QUERY


class PartWriter:
    def __init__(
        self,
        batch: Batch,
        model: LoadedModel,
        query: Location,
        own_index: Callable[[np.ndarray], Index] | None = None,
    ) -> None:
        """`own_index` makes an index of the item vectors, for a process that has a GPU."""
        self._batch, self._model, self._asked = batch, model, load_arrays(query)
        self._scoring = model.scoring
        if (query / _INDEX).exists():
            self._scoring = with_index(model.scoring, CellIndex.of_arrays(load_arrays(query / _INDEX)))
        elif (
            own_index
            and (vectors := searched_vectors(model.scoring, self._asked.get("candidates"))) is not None
        ):
            self._scoring = with_index(model.scoring, own_index(vectors))

    def __call__(self, part: int) -> None:
        batch, model, asked = self._batch, self._model, self._asked
        rows = np.arange(part * batch.users_per_part, min((part + 1) * batch.users_per_part, batch.users))
        ids, users = (
            (Ragged.named("ids", asked), asked["users"][rows]) if "ids" in asked else (model.users, rows)
        )
        query = model.queries.of_users(users, Conditions.of_arrays(asked).take(rows), batch.lists.repeats)
        table = model.recommend(ids.texts(rows), query, batch.lists, self._scoring)
        pq.write_table(table.replace_schema_metadata(MARK), content := pa.BufferOutputStream())
        batch.file(part).write_bytes(memoryview(content.getvalue()))


Engine = Callable[[Batch, LoadedModel, list[int]], Iterator[object]]
"""Writes the given parts, and yields once for each."""


def write_in_process(batch: Batch, model: LoadedModel, parts: list[int]) -> Iterator[object]:
    with tempfile.TemporaryDirectory(prefix="giant-dist-") as scratch:
        if not (query := batch.query).is_local:
            fetch_folder(batch.query, query := Location.of(scratch))
        yield from map(PartWriter(batch, model, query), parts)


def read_query(model: LoadedModel, users: pa.Array | None, conditions: dict[str, Any]) -> Arrays:
    """Return the arrays that describe a batch. Without `users`, it is for the model's and the events'."""
    query: Arrays = {}
    everyone, events = model.users.strings(), conditions.get("items")
    if users is None and events is not None and events.user_ids is not None:
        users = pa.concat_arrays([everyone, events.user_ids.cast(everyone.type)]).unique()
    if users is not None:
        users, numbers = model.catalogue.distinct_users(users)
        query = Ragged.of_bytes(users).arrays("ids") | {"users": numbers}
    return query | Conditions.of(model.catalogue, everyone if users is None else users, **conditions).arrays()


def _prepare(batch: Batch, model: LoadedModel, query: Arrays, search: SearchKind) -> None:
    folder, candidates = batch.query, query.get("candidates")
    facts = {"search": "gpu" if search == "gpu" else "exact"}
    folder.delete()
    save_arrays(folder, query | {"size": np.array([batch.users])})  # An object store has no empty folders.
    items = len(model.items if candidates is None else candidates)
    large = is_large(batch.users, items)
    if isinstance(model.scoring.retriever, VectorRetriever) and (
        search == "approximate" or (search == "auto" and large)
    ):
        with stage("Building a search index") as progress:
            progress.note = "none is both accurate and faster, so the search is exact"
            most_fraction, k = WORTHWHILE_FRACTION if search == "auto" else 1, batch.lists.k
            sample = model.queries.of_users(
                fixed_sample(len(model.users), SAMPLE_REQUESTS), Conditions(candidates)
            )
            if built := build_index(model.scoring, sample, k, most_fraction):
                save_arrays(folder / _INDEX, built[0].arrays())
                progress.note = f"it finds {built[1]:.1%} of the exact top {k}; --search exact finds all"
                facts = {"search": "approximate", "recall": f"{built[1]:.4f}"}
    (batch.work / _READY).write_json(facts)


def write_batch(
    model: LoadedModel,
    query: Arrays,
    lists: Lists,
    search: SearchKind,
    result: Result,
    engine: Engine,
) -> None:
    """Write the parts that an earlier run has not, and then the result from them."""
    asked = {name: sha256(np.ascontiguousarray(values).data).hexdigest() for name, values in query.items()}
    users = len(query["users"]) if "users" in query else len(model.users)
    with result.work(digest(model.manifest, model.method, asdict(lists), search, asked)) as work:
        batch = Batch(model.stored, model.method, lists, users, work)
        if not (work / _READY).exists():
            _prepare(batch, model, query, search)
        written = set(batch.file(0).parent.children())
        pending = [part for part in range(batch.parts) if batch.file(part) not in written]
        if done := batch.parts - len(pending):
            say(f"Resuming: {done:,} of {batch.parts:,} parts are written")
        with stage(f"Writing {result.location}") as progress:
            progress.note = f"{users:,} users"
            for count, _ in enumerate(engine(batch, model, pending) if pending else (), done + 1):
                progress.update(count, batch.parts)
            files, facts = [batch.file(part) for part in range(batch.parts)], (work / _READY).read_json()
            if result.is_folder:
                result.write_folder(files, facts)
            else:
                tables = (pq.ParquetFile(file.path, filesystem=file.filesystem).read() for file in files)
                result.write_file(tables, {b"search": json.dumps(facts).encode()})
