"""The synthetic reviews, and the folder that holds them with their items' metadata.

Reviews come in visits: one user reviews a few items, days apart. Each item after the first is either the
sequel of the one before, or is drawn afresh, mostly from the user's own taste.
"""

import math
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from isal import igzip

from giant_dist.console import say
from giant_dist.data.ragged import Ragged
from giant_dist.preprocess.executor import StartExecutor
from giant_dist.preprocess.hashing import hash_rows
from giant_dist.preprocess.readers.discovery import CORPUS_FORMAT
from giant_dist.preprocess.synthetic.catalogue import TASTES, Catalogue, item_ids, later_parts, user_ids
from giant_dist.preprocess.synthetic.draws import power_law, time_at
from giant_dist.preprocess.synthetic.texts import review_lengths, review_texts
from giant_dist.storage.folder import Kind
from giant_dist.storage.location import Location, digest
from giant_dist.storage.output import Output

OWN_TASTE_FRACTION = 0.8
SEQUEL_FRACTION = 0.3
"""Of the reviews that are not the first of their visit."""
ROWS_PER_FILE = 250_000
METADATA_FOLDER = "_meta"
"""A folder's reviews are read without what begins with an underscore."""

_BYTES_PER_REVIEW = 600
_REVIEWS_PER_BATCH = 25_000
_REVIEWS_PER_USER, _REVIEWS_PER_ITEM, _REVIEWS_PER_VISIT = 10, 10, 2.5
_MEAN_GAP_MS = 86_400_000
_DUPLICATE_FRACTION = 0.01


@dataclass(frozen=True)
class Corpus:
    reviews: int
    seed: int

    @property
    def catalogue(self) -> Catalogue:
        return Catalogue.of_about(self.reviews // _REVIEWS_PER_ITEM)

    @property
    def review_files(self) -> list[str]:
        return _file_names("reviews", self.reviews)

    @property
    def metadata_files(self) -> list[str]:
        return _file_names(f"{METADATA_FOLDER}/items", len(self.catalogue))

    def write_file(self, folder: Location, name: str) -> None:
        if name in self.metadata_files:
            first = self.metadata_files.index(name) * ROWS_PER_FILE
            content = self.catalogue.lines(first, min(first + ROWS_PER_FILE, len(self.catalogue)))
        else:
            first = self.review_files.index(name) * ROWS_PER_FILE
            stop = min(first + ROWS_PER_FILE, self.reviews)
            starts = range(first, stop, _REVIEWS_PER_BATCH)
            content = b"".join(self.lines(start, min(_REVIEWS_PER_BATCH, stop - start)) for start in starts)
        (folder / name).write_bytes(igzip.compress(content, 1, mtime=0))

    def lines(self, start: int, size: int) -> bytes:
        """Return `size` reviews as JSON lines. They depend only on the corpus and on `start`."""
        random = np.random.default_rng([self.seed, start])
        users, items, times = self._visits(random, size)
        tastes = items % TASTES
        liking = 4.2 + 0.6 * (tastes == users % TASTES) + self._bias(users, 0) + self._bias(items, 1)
        ratings = np.clip(np.round(liking + random.normal(0, 1.1, size)), 1, 5).astype(np.int64)
        titles = review_texts(random, random.integers(1, 7, size), tastes, ratings)
        texts = review_texts(random, review_lengths(random, size), tastes, ratings)
        # A duplicate repeats its user's review before it, under another item.
        may_repeat = np.append(False, users[1:] == users[:-1])
        repeats = may_repeat & (random.random(size) < _DUPLICATE_FRACTION / (1 - 1 / _REVIEWS_PER_VISIT))
        source = _latest(~repeats)
        ids = item_ids(items)
        fields = [
            *('{"rating": ', pa.array(ratings[source]).cast(pa.string())),
            *('.0, "title": "', titles.take(source), '", "text": "', texts.take(source)),
            *('", "images": [], "asin": "', ids, '", "parent_asin": "', ids),
            *('", "user_id": "', user_ids(users)),
            *('", "timestamp": ', pa.array(times[source]).cast(pa.string())),
            ', "helpful_vote": 0, "verified_purchase": true}\n',
        ]
        return Ragged.of_bytes(pc.binary_join_element_wise(*fields, "")).values.tobytes()

    def _visits(self, random: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each review's user, item and time. A visit's reviews lie together, in order."""
        rows = np.arange(size)
        visit = _latest(random.random(size) < 1 / _REVIEWS_PER_VISIT)
        user_count = max(self.reviews // _REVIEWS_PER_USER, TASTES)
        users = power_law(random.random(size), user_count, 0.6, 20)[visit]
        quantiles = random.random(size)[visit]
        elapsed = np.cumsum(random.exponential(_MEAN_GAP_MS, size)).astype(np.int64)
        is_own = random.random(size) < OWN_TASTE_FRACTION
        tastes = np.where(is_own, users % TASTES, random.integers(TASTES, size=size))
        drawn = _latest((rows == visit) | (random.random(size) >= SEQUEL_FRACTION))
        items = later_parts(self.catalogue.draw(random, tastes, quantiles)[drawn], rows - drawn)
        return users, items, time_at(quantiles) + elapsed - elapsed[visit]

    def _bias(self, numbers: np.ndarray, side: int) -> np.ndarray:
        return 1.6 * (hash_rows(numbers, side, self.seed) / 2.0**64 - 0.5)


def write_corpus(corpus: Corpus, folder: Location, start_executor: StartExecutor, overwrite: bool) -> None:
    """Write the files of the corpus that an earlier run has not."""
    kind = Kind("synthetic corpus", CORPUS_FORMAT, 1, (*corpus.review_files, METADATA_FOLDER))
    names = corpus.review_files + corpus.metadata_files
    with Output(folder, kind, digest(asdict(corpus), names), overwrite) as output:
        if output.done:
            say(f"{folder} already holds these reviews")
            return
        job = output.work / "job.json"
        if not job.exists() or job.read_json() != output.job:
            job.delete()
            output.begin()
            job.write_json(output.job)
        written = set(output.target.files())
        if missing := [name for name in names if name not in written]:
            data_bytes = corpus.reviews * _BYTES_PER_REVIEW
            with start_executor(data_bytes) as executor, executor.progress("Writing reviews"):
                executor.map(partial(corpus.write_file, output.target), missing).collect()
        output.commit({**asdict(corpus), "tastes": TASTES})
    say(f"{corpus.reviews:,} reviews are in {folder}, and their items' titles in {folder / METADATA_FOLDER}")


def _file_names(stem: str, rows: int) -> list[str]:
    return [f"{stem}-{number:05}.jsonl.gz" for number in range(math.ceil(rows / ROWS_PER_FILE))]


def _latest(is_marked: np.ndarray) -> np.ndarray:
    """Return, for each row, the last marked row up to it. The first row always counts as marked."""
    return np.maximum.accumulate(np.arange(len(is_marked)) * is_marked)
