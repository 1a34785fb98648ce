"""Copies a model without some of its users: their ids, histories, reviews, rows and own words.

The other users and reviews are numbered anew, so that nothing marks where the removed ones stood.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from giant_dist.data.ragged import Ragged, offsets_of, spans
from giant_dist.data.words import Vocabulary
from giant_dist.explain.explainer import Explainer
from giant_dist.storage.arrays import Arrays, load_arrays, save_arrays, save_pieces
from giant_dist.storage.components import CATALOGUE, EXPLANATIONS, INTERACTIONS, WEIGHTS, Components
from giant_dist.storage.folder import Manifest
from giant_dist.storage.location import Location

_NODE_TABLES = re.compile(r"(.*\.)?(ids|id_bias)\.weight")
"""These have a row for each node, also in the models that have no `continuation` to say so."""
_BY_USER = {CATALOGUE: ["user_ids"], INTERACTIONS: ["history", "reviewed"]}
_BYTES_PER_PIECE, _REVIEWS_PER_PIECE = 1 << 26, 100_000


@dataclass(frozen=True)
class _Without:
    """An array less its sorted `rows`. It is written piece by piece, since it may be larger than memory."""

    array: np.ndarray
    rows: np.ndarray

    def save(self, file: Location) -> None:
        save_pieces(file, (len(self.array) - len(self.rows), *self.array.shape[1:]), self._pieces())

    def _pieces(self) -> Iterator[np.ndarray]:
        size = _BYTES_PER_PIECE // max(self.array[:1].nbytes, 1) + 1
        for start in range(0, max(len(self.array), 1), size):
            low, high = self.rows.searchsorted([start, start + size])
            yield np.delete(self.array[start : start + size], self.rows[low:high] - start, 0)


_Changes = dict[str, np.ndarray | _Without]


def write_without(
    users: np.ndarray, manifest: Manifest, components: Components, weights: Components, target: Location
) -> list[dict[str, Any]]:
    """Write the arrays into `target`, without the sorted `users`, and return the topics as they then are."""
    reviews, changes = np.empty(0, np.int64), {name: _Changes() for name in components}
    if texts := components.get(EXPLANATIONS):
        reviews = np.flatnonzero(np.isin(texts["review_user"], users))
        changes[EXPLANATIONS] = _explanations_without(texts, users, reviews)
    for component, names in _BY_USER.items():
        for name in names:
            changes[component] |= _ragged_without(name, components[component], users)
    for component, arrays in components.items():
        for name, array in arrays.items():
            rows = {"user": users, "review": reviews}.get(name.partition("_")[0])
            if rows is not None:
                changes[component].setdefault(name, _Without(array, rows))
        _save(target / component, {**arrays, **changes[component]})

    stages = manifest.get("continuation", {}).get("stages", {}).values()
    by_node = {
        (each["component"], name)
        for each in stages
        for name, kind in each.get(WEIGHTS, {}).items()
        if kind == "nodes"
    }
    for component, arrays in weights.items():
        tables = [name for name in arrays if (component, name) in by_node or _NODE_TABLES.fullmatch(name)]
        _save(
            target / component / WEIGHTS,
            {**arrays, **{name: _Without(arrays[name], users) for name in tables}},
        )
    if not texts:
        return []
    of_topics = components[manifest["topic_model"]]
    words = {name: each for name, each in changes[EXPLANATIONS].items() if isinstance(each, np.ndarray)}
    kept = {"user_topic": np.delete(of_topics["user_topic"], users)}
    return Explainer(of_topics | texts | words | kept).describe_topics()


def copy_without(
    users: np.ndarray, manifest: Manifest, draft: Location, target: Location
) -> list[dict[str, Any]]:
    """Do as `write_without` does, for the components that have just been written into `draft`."""
    components = {name: load_arrays(draft / name, arrays) for name, arrays in manifest["components"].items()}
    weights = {
        each.name: load_arrays(each / WEIGHTS) for each in draft.children() if (each / WEIGHTS).exists()
    }
    return write_without(users, manifest, components, weights, target)


def _save(folder: Location, arrays: Mapping[str, np.ndarray | _Without]) -> None:
    for name, array in arrays.items():
        if isinstance(array, _Without):
            array.save(folder / f"{name}.npy")
        else:
            save_arrays(folder, {name: array})


def _ragged_without(name: str, arrays: Arrays, rows: np.ndarray) -> _Changes:
    """Remove rows of a ragged array, and of the arrays beside it that share its offsets."""
    ragged = Ragged.named(name, arrays)
    entries = spans(ragged.offsets[rows], ragged.lengths[rows])
    changes: _Changes = {each: _Without(arrays[each], entries) for each in arrays if each.startswith(name)}
    return changes | {f"{name}_offsets": offsets_of(np.delete(ragged.lengths, rows))}


def _explanations_without(arrays: Arrays, users: np.ndarray, reviews: np.ndarray) -> _Changes:
    by_item, authors = Ragged.named("reviews_by_item", arrays), np.delete(arrays["review_user"], reviews)
    by_item = by_item.where(~np.isin(by_item.values, reviews))
    numbers = (by_item.values - reviews.searchsorted(by_item.values)).astype(by_item.values.dtype)
    return {
        **_ragged_without("text", arrays, reviews),
        **Ragged(numbers, by_item.offsets).arrays("reviews_by_item"),
        "review_user": (authors - users.searchsorted(authors)).astype(authors.dtype),
        **_words_without(arrays, reviews),
    }


def _words_without(arrays: Arrays, reviews: np.ndarray) -> Arrays:
    """Blank the words that no other review has, since one of them may be a name."""
    words, texts = Ragged.named("words", arrays).strings().to_pylist(), Ragged.named("text", arrays).strings()
    vocabulary, is_used = Vocabulary(words), np.zeros(len(words), bool)
    for start in range(0, len(texts), _REVIEWS_PER_PIECE):
        kept = np.setdiff1d(np.arange(start, min(start + _REVIEWS_PER_PIECE, len(texts))), reviews)
        is_used[vocabulary.encode(texts.take(kept)).values] = True
    blanked = [word if is_used[number] else f"#{number}" for number, word in enumerate(words)]
    of_topics = arrays["topic_words"]
    return Ragged.of_bytes(pa.array(blanked, pa.string())).arrays("words") | {
        "topic_words": np.where(np.append(is_used, False)[of_topics], of_topics, -1)
    }
