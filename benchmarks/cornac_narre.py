"""Pairs/s of Cornac's NARRE, for `benchmarks.giant --cornac`. It runs in an environment of its own:

python -m venv cornac && cornac/bin/pip install cornac tensorflow-cpu==2.21.0 pyarrow
cornac/bin/python benchmarks/cornac_narre.py DATASET USER_REVIEWS ITEM_REVIEWS WORDS
"""

import os
import sys
import time

import pyarrow.parquet as pq

BATCH, WARM_UP, STEPS = 128, 2, 6


class EnoughError(Exception):
    pass


def main(dataset: str, user_reviews: int, item_reviews: int, words: int) -> None:
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    from cornac.data import ReviewModality
    from cornac.data.text import BaseTokenizer
    from cornac.eval_methods import BaseMethod
    from cornac.models import NARRE

    rows = pq.read_table(f"{dataset}/reviews", filters=[("split", "=", "train")]).to_pylist()
    ratings = [(row["user_id"], row["item_id"], row["rating"]) for row in rows]
    reviews = ReviewModality(
        data=[(row["user_id"], row["item_id"], row["text"]) for row in rows],
        tokenizer=BaseTokenizer(),
        max_vocab=10_000,
    )
    train = BaseMethod.from_splits(ratings, ratings[:10], review_text=reviews).train_set
    batches, times = train.uir_iter, []

    def timed_batches(*arguments: object, **options: object) -> object:
        for batch in batches(*arguments, **options):
            times.append(time.perf_counter())
            if len(times) > WARM_UP + STEPS:
                raise EnoughError
            yield batch

    train.uir_iter = timed_batches
    # GIANT's default sizes. Cornac has one cap for both profiles, so it gets the mean of the two.
    model = NARRE(
        embedding_size=64,
        kernel_sizes=[2, 3],
        n_filters=32,
        max_text_length=words,
        max_num_review=(user_reviews + item_reviews) // 2,
        batch_size=BATCH,
        verbose=False,
        seed=0,
    )
    try:
        model.fit(train)
    except EnoughError:
        print(BATCH * STEPS / (times[-1] - times[WARM_UP]))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
