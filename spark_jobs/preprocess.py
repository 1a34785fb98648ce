"""The preprocess command: `giant-dist preprocess`, or `spark-submit spark_jobs/preprocess.py`."""

from contextlib import ExitStack
from typing import Annotated

from typer import Argument, Option

from giant_dist.console import run_command
from giant_dist.errors import GiantError
from giant_dist.preprocess.settings import Copies, SplitMethod, parse_settings
from spark_jobs.catalog import Catalog
from spark_jobs.engine import Engine


def preprocess(
    inputs: Annotated[
        list[str] | None,
        Argument(
            metavar="INPUT",
            help="Review files, folders or globs, or table:NAME in Spark's catalog.",
            show_default=False,
        ),
    ] = None,
    *,
    out: Annotated[str, Option(help="The data set folder to write.")],
    meta: Annotated[
        list[str] | None,
        Option(help="Item titles and descriptions: a file, folder, glob or table:NAME. May be repeated."),
    ] = None,
    unrated_items: Annotated[
        bool, Option("--unrated-items", help="Add the items of --meta that have text but no kept review.")
    ] = False,
    min_reviews: Annotated[
        int, Option(help="Keep the k-core: users and items with this many reviews. Not with --train.")
    ] = 1,
    split: Annotated[
        SplitMethod, Option(help="How to hold out rows. auto is by time, or at random without usable times.")
    ] = "auto",
    proportions: Annotated[
        str, Option(help="The percentages of train, valid and test, for a random split or one by time.")
    ] = "80,10,10",
    copies: Annotated[
        Copies, Option(help="Keep one user's identical texts in one split, or treat them as any others.")
    ] = "together",
    columns: Annotated[
        str | None, Option(help="user=..,item=..,rating=..,time=..,text=..: names, or positions from 1.")
    ] = None,
    meta_columns: Annotated[
        str | None, Option(help="The same for --meta: item, title, description, features, brand, categories.")
    ] = None,
    rating_scale: Annotated[
        str | None,
        Option(help="The lowest and highest rating, such as 1,5, or any. Others count as no rating."),
    ] = None,
    guest_id: Annotated[
        str | None, Option(help="The user id that all guests share, whose rows are dropped. '' for none.")
    ] = None,
    date_format: Annotated[str | None, Option(help="How dates are written, such as %d/%m/%Y.")] = None,
    encoding: Annotated[str, Option(help="The encoding of the text files.")] = "utf-8",
    train: Annotated[
        str | None, Option(help="The training rows of a given split, in place of INPUT.")
    ] = None,
    valid: Annotated[str | None, Option(help="The validation rows of a given split.")] = None,
    test: Annotated[str | None, Option(help="The test rows of a given split.")] = None,
    seed: Annotated[int, Option(help="Seeds the random split, and the ties of leave-last.")] = 0,
    master: Annotated[
        str | None,
        Option(help="Run on this Spark master, or sc:// server. By default a small input needs no Spark."),
    ] = None,
    memory: Annotated[
        str | None, Option(help="Run on Spark, with this heap for each JVM, such as 6g.")
    ] = None,
    partitions: Annotated[
        int | None, Option(min=1, help="Ranges of users and of items. Default: from the number of reviews.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a finished data set.")] = False,
) -> None:
    """Turn review files into a data set: cleaned, split, numbered and tokenized."""
    if bool(inputs) == bool(train) or (inputs and (valid or test)):
        raise GiantError(
            "give either review files to split, or --train (with --valid and --test, if you have them)"
        )
    settings = parse_settings(
        is_split_given=bool(train),
        has_metadata=bool(meta),
        min_reviews=min_reviews,
        split=split,
        proportions=proportions,
        copies=copies,
        seed=seed,
        columns=columns,
        meta_columns=meta_columns,
        rating_scale=rating_scale,
        guest_id=guest_id,
        date_format=date_format,
        encoding=encoding,
        unrated_items=unrated_items,
    )
    patterns = [inputs] if inputs else [[given] if given else [] for given in (train, valid, test)]

    from giant_dist.preprocess.inputs import InputGroups
    from giant_dist.preprocess.pipeline import build_dataset
    from giant_dist.preprocess.readers.roles import METADATA_ROLES, REVIEW_ROLES
    from giant_dist.storage.location import Location

    with ExitStack() as running:
        engine = Engine("giant-dist preprocess", master, memory)
        catalog = Catalog(engine, running)
        reviews = [catalog.open(group, REVIEW_ROLES, settings.columns) for group in patterns]
        metadata = catalog.open(meta or [], METADATA_ROLES, settings.meta_columns, settings.item_column)
        groups = InputGroups.find(reviews, metadata, settings)
        build_dataset(groups, Location.of(out), settings, catalog.start_executor, partitions, overwrite)


if __name__ == "__main__":
    run_command(preprocess)
