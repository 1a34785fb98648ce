"""Steps 6 and 7: the kept reviews with their text, the vocabulary, and the token store.

Each training text is cut into words once. Its shard keeps them, under numbers of its own, until the
vocabulary is known.
"""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import SparkContext

from giant_dist.formats.dataset import MAX_WORDS, SPLITS
from giant_dist.formats.words import SplitTexts, split_words
from spark_jobs.blocks import Mail, address, arrays, exchange, write_part
from spark_jobs.hashing import hash_strings
from spark_jobs.plan import Plan

MAX_REVIEW_TOKENS = 4096
"""The token store keeps a review's first known words, up to this many. Its text is kept whole."""
_MAX_WORD_RANGES = 64


def write_reviews(context: SparkContext, plan: Plan) -> int:
    """Writes `reviews/` and `vocabulary/`. Returns the number of words."""
    word_ranges = min(plan.ranges, _MAX_WORD_RANGES)
    kept = exchange(plan.each_range(context, _send_to_shards), len(plan.shards))
    counted = exchange(kept.map(partial(_write_shard, plan, word_ranges)), word_ranges)
    # A word is counted in one task only, so the most frequent of all are among each task's most frequent.
    candidates = exchange(counted.mapValues(lambda counts: [_most_frequent(counts)]), 1)
    return candidates.values().map(partial(_write_vocabulary, plan)).sum()


def write_tokens(context: SparkContext, plan: Plan) -> int:
    """Returns the number of tokens."""
    return plan.each_shard(context, _write_shard_tokens).sum()


def _send_to_shards(plan: Plan, number: int) -> Mail:
    kept = plan.scratch.load("kept", number)
    return number, address(kept.drop_columns("shard"), kept["shard"].to_numpy(), len(plan.shards))


def _write_shard(plan: Plan, word_ranges: int, mail: Mail) -> Mail:
    number, kept = mail[0], pa.concat_tables(mail[1])
    # Training rows first: their texts are then one slice. Within a split, by user and item, as they came.
    kept = kept.take(np.argsort(kept["split"].to_numpy(), kind="stable"))
    rows = plan.shards[number].load("user_id", "item_id", "rating", "time", "text").take(kept["row"])
    seconds = rows["time"].fill_null(0).to_numpy() // 1000
    columns = {name: rows[name] for name in ("user_id", "item_id", "rating", "text")}
    columns |= {
        "timestamp": pa.array(seconds, mask=np.asarray(rows["time"].is_null())),
        "split": pa.array(SPLITS).take(kept["split"]),
        "user": kept["user"],
        "item": kept["item"],
    }
    write_part(plan.dataset, "reviews", number, columns)

    train = kept.filter(pc.field("split") == 0).select(["user", "item"])
    texts = split_words(rows["text"][: len(train)])
    words = pa.table(
        {
            "word": texts.words,
            "count": np.bincount(texts.tokens, minlength=len(texts.words)),
        }
    )
    plan.scratch.save("words", number, words)
    tokens = pa.LargeListArray.from_arrays(texts.offsets, texts.tokens)
    plan.scratch.save("split_texts", number, train.append_column("tokens", tokens))
    receivers = (hash_strings(words["word"]) % np.uint64(word_ranges)).astype(np.int64)
    return number, address(words, receivers, word_ranges)


def _most_frequent(counts: list[pa.Table]) -> pa.Table:
    table = pa.concat_tables(counts)
    words = table["word"].combine_chunks().dictionary_encode()
    totals = np.bincount(words.indices, table["count"]).astype(np.int64)
    frequent = totals >= np.sort(totals)[-MAX_WORDS:].min(initial=1 << 62)
    table = pa.table({"word": words.dictionary, "count": totals}).filter(frequent)
    return table.sort_by([("count", "descending"), ("word", "ascending")]).slice(0, MAX_WORDS)


def _write_vocabulary(plan: Plan, candidates: list[pa.Table]) -> int:
    words = _most_frequent(candidates)
    plan.scratch.save("vocabulary", 0, words)
    write_part(plan.dataset, "vocabulary", 0, {"word": words["word"], "count": words["count"]})
    return len(words)


def _write_shard_tokens(plan: Plan, number: int) -> int:
    reviews = plan.scratch.load("split_texts", number)
    lists = reviews["tokens"].combine_chunks()
    words = plan.scratch.load("words", number)["word"]
    texts = SplitTexts(
        words, np.array(lists.values), np.array(lists.offsets) if len(lists) else np.zeros(1, int)
    )
    numbers = pc.index_in(words, plan.scratch.load("vocabulary", 0)["word"]).fill_null(-1)
    tokens, offsets = texts.renumber(numbers.to_numpy(), MAX_REVIEW_TOKENS)
    filled = np.diff(offsets) > 0
    bounds = np.append(0, offsets[1:][filled] * 2).astype(np.int32)
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(tokens.astype("<u2", copy=False))]
    user, item = (column[filled] for column in arrays(reviews, "user", "item"))
    columns = {"user": user, "item": item, "tokens": pa.Array.from_buffers(pa.binary(), len(user), buffers)}
    write_part(plan.dataset, "tokens", number, columns)
    return len(tokens)
