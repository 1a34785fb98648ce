"""Finds a batch's candidates through an index, for catalogues too large to score whole for every user."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from giant_dist.data.ids import UNKNOWN
from giant_dist.data.ragged import Ragged
from giant_dist.ops.cells import CellIndex
from giant_dist.scoring.interfaces import Candidates, VectorRetriever
from giant_dist.scoring.model import ScoringModel
from giant_dist.scoring.query import Query

EXACT_ITEMS, EXACT_SCORES = 100_000, 10**10
SAMPLE_REQUESTS = 1000
WANTED_RECALL = 0.98
WORTHWHILE_FRACTION = 1 / 4
"""An index pays only if a user visits fewer of its cells."""


class Index(Protocol):
    def top_k(self, users: np.ndarray, k: int, excluded: Ragged) -> tuple[np.ndarray, np.ndarray]: ...


@dataclass(frozen=True)
class IndexedRetriever:
    """`index` holds the vectors of exactly the candidates that the queries will have."""

    exact: VectorRetriever
    index: Index

    def retrieve(self, query: Query, k: int) -> Candidates:
        """A request for which the index finds too few items is searched exactly."""
        if not len(query):
            return self.exact.retrieve(query, k)
        allowed = query.candidates
        excluded = query.excluded if allowed is None else query.excluded.within(allowed)
        items, scores = self.index.top_k(self.exact.vectors(query), k, excluded)
        if allowed is not None:
            items = np.append(allowed, UNKNOWN)[items]
        if len(short := np.flatnonzero(items[:, -1] == UNKNOWN)):
            items[short], scores[short] = self.exact.retrieve(query.take(short), k)
        return Candidates(items, scores)

    def score(self, query: Query, items: np.ndarray) -> np.ndarray:
        return self.exact.score(query, items)


def is_large(requests: int, items: int) -> bool:
    """Return whether an index is worth building, for so many requests among so many items."""
    return items > EXACT_ITEMS and requests * items > EXACT_SCORES


def searched_vectors(scoring: ScoringModel, candidates: np.ndarray | None) -> np.ndarray | None:
    """Return the vectors that an index would hold, or None if the model's search is of another kind."""
    if not isinstance(retriever := scoring.retriever, VectorRetriever):
        return None
    vectors = retriever.item_vectors if candidates is None else retriever.item_vectors[candidates]
    return vectors if len(vectors) else None


def with_index(scoring: ScoringModel, index: Index) -> ScoringModel:
    assert isinstance(scoring.retriever, VectorRetriever)
    return replace(scoring, retriever=IndexedRetriever(scoring.retriever, index))


def build_index(
    scoring: ScoringModel, sample: Query, k: int, most_fraction: float
) -> tuple[CellIndex, float] | None:
    """Return an index that visits as few cells as give `WANTED_RECALL` of the final lists, and its recall.

    Half of the `sample` chooses the number of cells, and the other half measures the recall at `k`. Return
    None if the index would have to visit more than `most_fraction` of its cells.
    """
    if (vectors := searched_vectors(scoring, sample.candidates)) is None:
        return None
    index = CellIndex.of(vectors)

    def recall(query: Query, exact: np.ndarray) -> float:
        found = with_index(scoring, index).rank(query, k).items
        same = sum(np.isin(wanted[wanted >= 0], row).sum() for wanted, row in zip(exact, found, strict=True))
        return float(same / (exact >= 0).sum()) if (exact >= 0).any() else 1.0

    queries = (sample.take(np.arange(first, len(sample), 2)) for first in (0, 1))
    choosing, checking = ((query, scoring.rank(query, k).items) for query in queries)
    cells = len(index.centres)
    while index.probes < cells and recall(*choosing) < WANTED_RECALL:
        index = replace(index, probes=min(index.probes * 4 // 3 + 1, cells))
        if index.probes > most_fraction * cells:
            return None
    return index, recall(*checking)


def indexed_if_large(scoring: ScoringModel, sample: Query, requests: int, k: int) -> ScoringModel:
    """Return the model for so many requests like the `sample`'s, with an index if one pays."""
    items = len(scoring.item_reviews if sample.candidates is None else sample.candidates)
    built = build_index(scoring, sample, k, WORTHWHILE_FRACTION) if is_large(requests, items) else None
    return with_index(scoring, built[0]) if built else scoring
