"""Builds what a model needs to explain, beside the topics that its network has learnt.

Each worker holds the texts of its own users' reviews. What is learnt from the texts is learnt from samples.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from giant_dist.data.dataset import SPLITS
from giant_dist.data.interactions import Interactions
from giant_dist.data.ragged import Ragged, offsets_of, pair_key
from giant_dist.data.tf_idf import telling_words, tf_idf
from giant_dist.distributed.by_item import ByItem
from giant_dist.distributed.texts import is_opinion, own_column
from giant_dist.explain.sentence_index import evenly_spaced
from giant_dist.explain.sentiment import REVIEWS_PER_CLASS, fit_sentiment
from giant_dist.explain.topics import topic_words
from giant_dist.explain.word_vectors import corpus_vectors
from giant_dist.models.context import FitContext
from giant_dist.storage.arrays import Arrays

TOPIC_SAMPLE_REVIEWS = 100_000


class Explanations:
    """One worker's part of the `Explainer`'s own arrays. Every worker must make the same calls.

    `topics` has those of the users, the items and the reviews. The texts of the `held_out` rows of `split`
    are found in the same pass over the data.
    """

    def __init__(
        self,
        context: FitContext,
        topics: Mapping[str, np.ndarray],
        topic_count: int,
        word_vectors: np.ndarray | None,
        held_out: Interactions,
        split: str,
    ) -> None:
        splits = context.splits
        self._splits, self._topics = splits, topics
        world, ratings, words = splits.world, splits.train.rating, context.dataset.vocabulary()
        self._texts, self.held_out_texts = _read_texts(context, held_out, split)
        self._liked = splits.scale.liked(ratings).astype(np.int8) - splits.scale.disliked(ratings)
        has_text = self._texts.lengths > 0
        by_item = ByItem(splits, splits.train.item[has_text])
        self._own_items, self._by_item = by_item.own, by_item.move(splits.review_numbers()[has_text])

        usable = has_text & splits.train.is_rated
        liked, disliked, not_liked = [
            self._sample_texts(usable & chosen)
            for chosen in (self._liked > 0, self._liked < 0, self._liked <= 0)
        ]
        of_words = _word_arrays(context, words, topics, topic_count, word_vectors)
        self.shared: Arrays = (
            fit_sentiment(liked, disliked, not_liked, words) | of_words if world.is_main else {}
        )
        """The arrays that belong to no review. Only the first worker has them."""

    @property
    def own_rows(self) -> dict[str, np.ndarray | Ragged]:
        """This worker's rows of the other arrays."""
        return {
            "review_liked": self._liked,
            "review_user": self._splits.train.user.astype(np.int32),
            "text": self._texts,
            "reviews_by_item": self._by_item,
        }

    def arrays_for(self, users: np.ndarray, items: np.ndarray) -> Arrays:
        """Return the arrays of an `Explainer` that has only the reviews that it would read for these pairs.

        Their users and items may be paired in any way. Only the first worker's arrays are complete.
        """
        splits, world, own = self._splits, self._splits.world, self._own_items
        items = np.unique(items)
        rows = items[(items >= own.start) & (items < own.stop)] - own.start
        read = evenly_spaced(self._by_item.offsets[rows], self._by_item.offsets[rows + 1])
        of_items = Ragged.concatenated(world.gather(Ragged(self._by_item.values[read.values], read.offsets)))
        own_reviews = np.flatnonzero(
            np.isin(splits.train.user, users) | np.isin(splits.review_numbers(), of_items.values)
        )
        reviews = world.concatenate(splits.first_review + own_reviews)
        lengths = np.zeros(splits.items, np.int64)
        lengths[items] = of_items.lengths
        by_item = Ragged(reviews.searchsorted(of_items.values).astype(np.int32), offsets_of(lengths))
        topics = {
            name: each[reviews] if name.startswith("review_") else each for name, each in self._topics.items()
        }
        return {
            **topics,
            **self.shared,
            **self._gather_texts(own_reviews).arrays("text"),
            **by_item.arrays("reviews_by_item"),
            "review_liked": world.concatenate(self._liked[own_reviews]),
            "review_user": world.concatenate(splits.train.user[own_reviews].astype(np.int32)),
        }

    def _sample_texts(self, is_eligible: np.ndarray) -> pa.Array:
        eligible = np.flatnonzero(is_eligible)
        return self._gather_texts(
            eligible[self._splits.world.sample(len(eligible), REVIEWS_PER_CLASS)]
        ).strings()

    def _gather_texts(self, own_reviews: np.ndarray) -> Ragged:
        return Ragged.concatenated(self._splits.world.gather(self._texts.take(own_reviews)))


def _read_texts(context: FitContext, held_out: Interactions, split: str) -> tuple[Ragged, list[str]]:
    """Return the texts of this worker's training reviews, and those of the `held_out` rows of `split`."""
    dataset, splits, keys = context.dataset, context.splits, pair_key(held_out.user, held_out.item)
    found: dict[int, str | None] = {}

    def batches() -> Iterator[pa.RecordBatch]:
        columns = ["user", "item", "text", "split", "replaced_in"]
        for batch in dataset.batches("reviews", columns, parts=context.world.own_turns):
            pairs = pair_key(*splits.pairs_in(batch))
            wanted = np.isin(pairs, keys) & is_opinion(batch, SPLITS.index(split))
            if dataset.manifest["counts"].get(split):  # Otherwise they were cut from the training rows.
                wanted &= np.asarray(pc.equal(batch["split"], split))
            found.update(zip(pairs[wanted].tolist(), batch["text"].filter(wanted).to_pylist(), strict=True))
            yield batch.filter(is_opinion(batch, splits.last_split or 0))

    texts = own_column(batches(), "text", splits, np.dtype("u1"))
    everyones = {key: text for each in context.world.gather(found) for key, text in each.items()}
    return texts, [everyones.get(key) or "" for key in keys.tolist()]


def _word_arrays(
    context: FitContext,
    words: list[str],
    topics: Mapping[str, np.ndarray],
    topic_count: int,
    given_vectors: np.ndarray | None,
) -> Arrays:
    """Return the vocabulary, each topic's words, and the words' vectors and frequencies in a sample."""
    splits, world, tokens = context.splits, context.world, context.tokens
    own = np.flatnonzero(np.diff(tokens.offsets[splits.first_review :][: len(splits.train) + 1]))
    own = own[world.sample(len(own), TOPIC_SAMPLE_REVIEWS)]
    reviews, authors, items = map(
        world.concatenate, (splits.first_review + own, splits.train.user[own], splits.train.item[own])
    )
    if not world.is_main:
        return {}
    telling = telling_words(words, context.word_counts)
    weights = tf_idf(tokens.take(reviews), telling)
    labels = [topics["review_topic"][reviews], topics["user_topic"][authors], topics["item_topic"][items]]
    uses = weights.getnnz(0)
    # A word that only one person uses could be their name.
    by_author = Ragged.grouped(np.arange(len(reviews)), np.unique(authors, return_inverse=True)[1], 0)
    is_shared = (by_author.matrix(np.ones(len(reviews)), len(reviews)) @ weights).getnnz(0) > 1
    vectors = corpus_vectors(weights, context.config.float_type) if given_vectors is None else given_vectors
    return Ragged.of_bytes(pa.array(words, pa.string())).arrays("words") | {
        "topic_words": topic_words(weights.multiply(is_shared).tocsr(), labels, topic_count),
        "word_vectors": vectors * (uses > 0)[:, None],
        "word_share": (telling * uses.clip(min=0.5) / max(len(reviews), 1)).astype(np.float32),
    }
