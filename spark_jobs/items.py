"""Step 4: the items of the core, numbered in the order of their ids and joined with their titles."""

import html
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import RDD, SparkContext

from spark_jobs.blocks import Mail, address, ask, each, exchange, order_by, range_of, write_part
from spark_jobs.hashing import checksum, hash_rows, hash_strings
from spark_jobs.kcore import Core, live_items
from spark_jobs.plan import Plan


def write_items(context: SparkContext, plan: Plan, core: Core) -> tuple[list[int], int, int]:
    """Returns how many items each range keeps, how many have a title, and a checksum of the titles."""
    wanted = exchange(plan.each_range(context, partial(_core_items, core=core)), plan.ranges)
    counts = wanted.map(partial(_save_kept_ranks, plan)).collect()
    if plan.title_shards:
        titles = exchange(
            each(context, range(len(plan.title_shards)), partial(_send_titles, plan)), plan.ranges
        )
    else:
        titles = each(context, range(plan.ranges), lambda number: (number, []))
    titled, checksums = zip(*titles.map(partial(_write_range, plan, counts)).collect(), strict=True)
    return counts, sum(titled), sum(checksums)


def item_numbers(
    context: SparkContext, plan: Plan, core: Core, counts: list[int]
) -> "RDD[tuple[int, pa.Table]]":
    """For each user range, the final number (`item`) of each item that it keeps, in order."""

    def answer(number: int, asked: pa.Table) -> pa.Table:
        kept = plan.scratch.load("kept_ranks", number)["rank"].to_numpy()
        return pa.table(
            {"item": (sum(counts[:number]) + np.searchsorted(kept, asked["rank"])).astype(np.int32)}
        )

    return ask(plan.each_range(context, partial(_core_items, core=core)), plan.ranges, answer)


def _core_items(plan: Plan, number: int, core: Core) -> Mail:
    items = plan.scratch.load("pairs", number, "item")["item"].to_numpy()
    return number, live_items(plan, number, items[core.mask(plan, number)])


def _save_kept_ranks(plan: Plan, mail: Mail) -> int:
    ranks = np.flatnonzero(np.bincount(pa.concat_tables(mail[1])["rank"].to_numpy()))
    plan.scratch.save("kept_ranks", mail[0], pa.table({"rank": ranks}))
    return len(ranks)


def _send_titles(plan: Plan, number: int) -> Mail:
    titles = plan.title_shards[number].load()
    return number, address(titles, range_of(titles["item_id"], plan.item_bounds), plan.ranges)


def _write_range(plan: Plan, counts: list[int], mail: Mail) -> tuple[int, int]:
    number, offered = mail
    ids = plan.scratch.load("item_ids", number)["item_id"].take(
        plan.scratch.load("kept_ranks", number)["rank"]
    )
    titles = _titles_of(ids, offered)
    numbers = sum(counts[:number]) + np.arange(len(ids))
    write_part(plan.dataset, "items", number, {"item": numbers, "item_id": ids, "title": titles})
    return len(titles) - titles.null_count, checksum(hash_rows(hash_strings(ids), hash_strings(titles)))


def _titles_of(ids: pa.ChunkedArray, offered: list[pa.Table]) -> pa.Array:
    """Null for an item without one. Of several, the first by spelling, whatever the order of the files."""
    if not offered:
        return pa.nulls(len(ids), pa.string())
    table = pa.concat_tables(offered)
    table = table.filter(pc.is_in(table["item_id"], ids))
    table = table.take(order_by(table, "title"))
    titles = table["title"].take(pc.index_in(ids, table["item_id"])).to_pylist()
    return pa.array([title and html.unescape(title) for title in titles], pa.string())
