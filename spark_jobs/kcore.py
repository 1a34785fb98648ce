"""Step 3: the k-core, in rounds on integer pairs.

In a round each user range learns how many reviews its items have in the other ranges, then removes all
that it can by itself. Those counts only ever fall, so nothing is removed wrongly, and once a round
changes none of them the core is exact. Each round's result is saved, which cuts Spark's lineage.
"""

from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np
import pyarrow as pa
from numba import njit
from pyspark import SparkContext

from spark_jobs.blocks import Mail, address, ask
from spark_jobs.columns import arrays
from spark_jobs.plan import Plan


@dataclass(frozen=True)
class Core:
    rounds: int
    pairs: int
    users: list[int]
    """How many each user range keeps."""

    def mask(self, plan: Plan, number: int) -> np.ndarray:
        """Which of a user range's pairs are in the core."""
        return _alive(plan, self.rounds, number)


def take_core(context: SparkContext, plan: Plan) -> Core:
    for done in count():
        questions = plan.each_range(context, partial(_count_reviews, done=done))
        answers = ask(questions, plan.ranges, _reviews_elsewhere)
        unsettled, pairs, users = zip(*answers.map(partial(_peel_range, plan, done)).collect(), strict=True)
        if not any(unsettled):
            break
    return Core(done + 1, sum(pairs), list(users))


def _alive(plan: Plan, done: int, number: int) -> np.ndarray:
    if done == 0:
        users = plan.scratch.load("pairs", number, "user")["user"].to_numpy()
        return np.bincount(users)[users] >= plan.settings.min_reviews
    return arrays(plan.scratch.load(f"core-{done}", number), "alive")[0]


def live_items(plan: Plan, number: int, items: np.ndarray) -> list[pa.Table]:
    """For each item range, the `rank` of its items among `items`, and their number of `reviews` there."""
    keys = plan.scratch.load("item_keys", number)
    reviews = np.bincount(items, minlength=len(keys)).astype(np.int32)
    keys = keys.append_column("reviews", pa.array(reviews)).filter(reviews > 0)
    return address(keys.drop_columns("range"), keys["range"].to_numpy(), plan.ranges)


def _count_reviews(plan: Plan, number: int, done: int) -> Mail:
    items = plan.scratch.load("pairs", number, "item")["item"].to_numpy()
    return number, live_items(plan, number, items[_alive(plan, done, number)])


def _reviews_elsewhere(_: int, asked: pa.Table) -> pa.Table:
    ranks, reviews = arrays(asked, "rank", "reviews")
    return pa.table({"elsewhere": np.bincount(ranks, reviews).astype(np.int32)[ranks] - reviews})


def _peel_range(plan: Plan, done: int, answered: tuple[int, pa.Table]) -> tuple[bool, int, int]:
    """Returns whether another range must hear of this round, and how many pairs and users are left."""
    number, k = answered[0], plan.settings.min_reviews
    alive = _alive(plan, done, number).copy()
    users, items = (
        column[alive] for column in arrays(plan.scratch.load("pairs", number, "user", "item"), "user", "item")
    )
    asked = np.flatnonzero(np.bincount(items))
    elsewhere = np.zeros(items.max(initial=-1) + 1, np.int64)
    elsewhere[asked] = answered[1]["elsewhere"].to_numpy()
    kept = peel(users, items, elsewhere, k)
    alive[alive.copy()] = kept
    plan.scratch.save(f"core-{done + 1}", number, pa.table({"alive": alive}))
    # An item that fell short in this round's counts fell short in every range at once.
    shared = (elsewhere > 0) & (elsewhere + np.bincount(items) >= k)
    return bool(shared[items[~kept]].any()), int(kept.sum()), int(np.count_nonzero(np.bincount(users[kept])))


def peel(users: np.ndarray, items: np.ndarray, elsewhere: np.ndarray, k: int) -> np.ndarray:
    """Which pairs are in the k-core, if each item has `elsewhere` more reviews. Takes linear time."""
    user_degrees = np.bincount(users)
    degrees = np.concatenate([user_degrees, np.bincount(items, minlength=len(elsewhere)) + elsewhere])
    return _peel(np.column_stack([users, items + len(user_degrees)]).astype(np.int32).ravel(), degrees, k)


@njit(cache=True, nogil=True)
def _peel(ends: np.ndarray, degrees: np.ndarray, k: int) -> np.ndarray:
    """Edge `e` joins the nodes `ends[2 * e]` and `ends[2 * e + 1]`."""
    first = np.full(len(degrees), -1, np.int32)  # Each node's ends form a linked list.
    following = np.empty(len(ends), np.int32)
    for end in range(len(ends)):
        following[end], first[ends[end]] = first[ends[end]], end
    kept = np.ones(len(ends) // 2, np.bool_)
    doomed = list(np.flatnonzero(degrees < k).astype(np.int32))
    while doomed:
        end = first[doomed.pop()]
        while end >= 0:
            if kept[end // 2]:
                kept[end // 2] = False
                neighbour = ends[end ^ 1]
                degrees[neighbour] -= 1
                if degrees[neighbour] == k - 1:
                    doomed.append(neighbour)
            end = following[end]
    return kept
