"""Runs the steps of preprocessing in order, so that each can be resumed and every row is accounted for."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import Any

from giant_dist.console import say
from giant_dist.data.dataset import DATASET, MAX_WORD_ITEMS, SCHEMAS, SPLITS
from giant_dist.data.split_names import describe_split
from giant_dist.errors import GiantError
from giant_dist.preprocess.executor import Executor, StartExecutor
from giant_dist.preprocess.inputs import InputGroups, Inputs, with_reports
from giant_dist.preprocess.parts import Scratch, write_part
from giant_dist.preprocess.plan import Plan, count_ranges, sample_bounds
from giant_dist.preprocess.settings import Settings
from giant_dist.preprocess.steps.convert import group_into_shards
from giant_dist.preprocess.steps.deduplicate import deduplicate_rows
from giant_dist.preprocess.steps.duplicate_reviews import find_common_texts
from giant_dist.preprocess.steps.item_words import count_blocks, tokenize_metadata, write_item_words
from giant_dist.preprocess.steps.items import write_items
from giant_dist.preprocess.steps.kcore import Core, take_core
from giant_dist.preprocess.steps.ratings import write_ratings
from giant_dist.preprocess.steps.time_cuts import choose_split
from giant_dist.preprocess.steps.tokenize import MAX_REVIEW_TOKENS, write_reviews, write_tokens
from giant_dist.preprocess.values.rating_scale import choose_scale
from giant_dist.storage.folder import Manifest
from giant_dist.storage.location import Location, digest
from giant_dist.storage.output import Output

_NAMED_INPUTS = 20


def build_dataset(
    groups: InputGroups,
    folder: Location,
    settings: Settings,
    start_executor: StartExecutor,
    partitions: int | None = None,
    overwrite: bool = False,
    is_kept: bool = True,
) -> None:
    """Write the data set of these inputs and settings to `folder`, unless it is there already.

    A folder that is not kept afterwards is not named to the user.
    """
    job = digest(groups.versions, asdict(settings))
    with Output(folder, DATASET, job, overwrite, groups.locations) as output:
        if output.done:
            say(f"{folder} already holds this data set; add --overwrite to make it again")
            return
        inputs = Inputs(groups, settings, Scratch(output.work / "converted"))
        with ThreadPoolExecutor(1) as background, start_executor(inputs.uncompressed_bytes) as executor:
            facts = _run_steps(_StepRunner(executor, output), inputs, settings, partitions)
            for conversion in inputs.all_reviews + inputs.metadata:
                conversion.copy_unreadable(output.target / "unreadable")
            # The commit deletes the scratch files while the executor stops.
            manifest = background.submit(output.commit, facts)
        say(_summary(folder, manifest.result(), bool(groups.metadata), is_kept))


class _StepRunner:
    """Runs steps and records their results, so that the same job resumes after its last finished step."""

    def __init__(self, executor: Executor, output: Output) -> None:
        self.executor, self.output = executor, output
        self.scratch = Scratch(output.work / "steps")
        self._record = self.scratch.folder / "steps.json"
        self._results = self._record.read_json() if self._record.exists() else {}
        job = digest(output.job, DATASET.version)  # Steps that wrote an earlier format are run again.
        if self._results.get("job") != job:
            self._record.delete()
            self.scratch.folder.delete()
            output.begin()
            self._results = {"job": job}

    def run(self, name: str, step: Callable[..., Any], *arguments: object) -> Any:
        """Return the result of `step(executor, *arguments)`, which must be a JSON value."""
        if name in self._results:
            say(f"{name}: done in an earlier run")
        else:
            with self.executor.progress(name):
                self._results[name] = step(self.executor, *arguments)
            self._record.write_json(self._results)
        return self._results[name]


def _run_steps(steps: _StepRunner, inputs: Inputs, settings: Settings, partitions: int | None) -> Manifest:
    """Write all the tables, and return what the manifest says about them."""
    with steps.executor.progress("Reading") as reading:
        reused = len(inputs.all_reviews + inputs.metadata) - inputs.convert(steps.executor)
        groups = [with_reports(group) for group in inputs.reviews]
        reports = [report for group in groups for _, report in group]
        read, rows = sum(report.read for report in reports), sum(report.rows for report in reports)
        reading.note = f"{read:,} rows" + f", {reused} of the files in an earlier run" * (reused > 0)
    dropped = sum((Counter(report.dropped) for report in reports), Counter[str]())
    if not any(report.rows for _, report in groups[0]):
        raise GiantError(f"no row of {groups[0][0][0].file} is usable: {_reasons(dropped) or 'it has none'}")

    layouts = [conversion.layout for conversion in inputs.all_reviews]
    scale = choose_scale([report.ratings for report in reports], layouts, settings.rating_scale)
    shards = [shard for split, group in enumerate(groups) for shard in group_into_shards(group, split, scale)]
    ranges = partitions or count_ranges(rows, steps.executor.cores)
    bounds = steps.run("Dividing the work", sample_bounds, shards, rows, ranges)
    metadata_shards = group_into_shards(with_reports(inputs.metadata))
    plan = Plan(settings, steps.scratch, steps.output.target, shards, metadata_shards, *bounds)

    distinct = steps.run("Removing duplicates", _remove_duplicates, plan)
    core_step = f"Taking the {settings.min_reviews}-core" if settings.min_reviews > 1 else "Counting reviews"
    core = Core(**steps.run(core_step, lambda executor: asdict(take_core(executor, plan))))
    if not core.pairs:
        raise GiantError(
            f"the {settings.min_reviews}-core of the {distinct['rows']:,} reviews is empty: no users and "
            f"items have {settings.min_reviews} reviews each among themselves. "
            "Lower --min-reviews (1 keeps everything)"
        )
    items = steps.run("Numbering items", write_items, plan, core)
    split, ratings = steps.run("Splitting", _split, plan, core)
    words = steps.run("Writing reviews and counting words", write_reviews, plan)
    tokens = steps.run("Writing tokens", write_tokens, plan)
    columns, word_checksum = _item_words(steps, plan, items["items"], words, tokens)

    kept = sum(ratings[name] for name in SPLITS)
    dropped["exact_duplicate"] = rows - distinct["rows"]
    dropped["below_min_reviews"] = distinct["rows"] - split["rows"]
    dropped["copy_in_later_split"] = split["rows"] - kept
    checksums = [total % 2**64 for total in (ratings["checksum"], items["checksum"], word_checksum)]
    return {
        "fingerprint": digest(*checksums, words, tokens),
        "counts": {
            "read": read,
            "kept": kept,
            "users": sum(core.users),
            **{name: items[name] for name in ("items", "titled_items", "unrated_items")},
            "dropped": dict(+dropped),
            "lost_users": distinct["users"] - sum(core.users),
            "lost_items": distinct["items"] - items["items"] + items["unrated_items"],
            **{name: ratings[name] for name in (*SPLITS, "rated", "repeats")},
            # The rows whose times say what came first. A random split holds out rows whatever their times.
            "ordered": 0 if split["method"] == "random" else split["timed"],
            "words": words,
            "tokens": tokens,
            "item_words": columns,
        },
        "has_ratings": ratings["rated"] > 0,
        "has_text": tokens > 0,
        "inputs": [str(each.file) for each in inputs.all_reviews[:_NAMED_INPUTS]],
        "cuts": split["cuts"],
        "random_because": split["reason"],
        "settings": {**asdict(settings), "split": split["method"], "max_review_tokens": MAX_REVIEW_TOKENS},
    }


def _remove_duplicates(executor: Executor, plan: Plan) -> dict[str, int]:
    counts = deduplicate_rows(executor, plan)
    if plan.settings.copies == "together":
        find_common_texts(executor, plan)
    return counts


def _split(executor: Executor, plan: Plan, core: Core) -> tuple[dict[str, Any], dict[str, int]]:
    split = choose_split(executor, plan, core)
    return split, write_ratings(executor, plan, core, split)


def _item_words(steps: _StepRunner, plan: Plan, items: int, words: int, tokens: int) -> tuple[int, int]:
    """Write `item_words/`. Return its number of columns, and a checksum of its rows."""
    if items > MAX_WORD_ITEMS or not (tokens or plan.metadata_shards):
        write_part(plan.dataset, "item_words", 0, SCHEMAS["item_words"].empty_table().to_pydict())
        return 0, 0
    blocks = count_blocks(items, tokens)
    added = (
        steps.run("Counting the metadata's words", tokenize_metadata, plan, blocks)
        if plan.metadata_shards
        else 0
    )
    return words + added, steps.run("Writing item words", write_item_words, plan, blocks, words)


def _reasons(dropped: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in dropped.items())


def _summary(folder: Location, manifest: Manifest, with_metadata: bool, is_kept: bool) -> str:
    counts = manifest["counts"]
    read, kept = counts["read"], counts["kept"]
    reasons = f" ({_reasons(counts['dropped'])})" if counts["dropped"] else ""
    lines = [
        f"Data set: {folder}" if is_kept else "Data set:",
        f"  {read:,} read = {kept:,} kept + {read - kept:,} dropped{reasons}",
        f"  {counts['users']:,} users, {counts['items']:,} items, {counts['words']:,} words",
        "  " + ", ".join(f"{counts[split]:,} {split}" for split in SPLITS),
        f"  {describe_split(manifest)}",
    ]
    if counts["lost_users"] or counts["lost_items"]:
        lines.append(
            f"  --min-reviews lost {counts['lost_users']:,} users and {counts['lost_items']:,} items"
        )
    if 0 < counts["rated"] < kept:
        lines.append(f"  {kept - counts['rated']:,} rows have no rating")
    if counts["repeats"]:
        lines.append(f"  {counts['repeats']:,} rows repeat a pair of user and item")
    if with_metadata:
        lines.append(f"  {counts['titled_items']:,} of the items have a title")
    if counts["unrated_items"]:
        lines.append(f"  {counts['unrated_items']:,} of the items are from --meta alone")
    if is_kept and "unreadable" in manifest["entries"]:
        lines.append(f"  The unreadable rows are in {folder / 'unreadable'}")
    return "\n".join(lines)
