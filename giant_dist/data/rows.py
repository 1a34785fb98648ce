"""A data set's rating rows as arrays. A worker reads only those of its own range of users.

A *node* is a user's number, or an item's number plus the number of users. A *review* is a position
in the whole data set's training rows.
"""

from dataclasses import dataclass

import numpy as np

from giant_dist.data.hashing import pair_key, uniform
from giant_dist.errors import GiantError
from giant_dist.formats.arrays import Ragged
from giant_dist.formats.dataset import SPLITS, Dataset
from giant_dist.parallel.world import ALONE, World

OWN_VALIDATION_SHARE = 0.1
OWN_VALIDATION_ROWS = 5000


@dataclass(frozen=True)
class Rows:
    """One split, sorted by user, then item."""

    user: np.ndarray
    item: np.ndarray
    rating: np.ndarray
    """NaN in data without ratings."""
    original: np.ndarray
    """Equal, within one user's rows, for a review and its copies."""

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, chosen: np.ndarray) -> "Rows":
        return Rows(self.user[chosen], self.item[chosen], self.rating[chosen], self.original[chosen])

    def draw(self, salt: int) -> np.ndarray:
        """A number in [0, 1) for each row, shared by copies."""
        return uniform(pair_key(self.user, self.original), salt)


class Splits:
    """The rows of the users in `own`. The counts are those of the whole data set."""

    def __init__(
        self, users: int, items: int, train: Rows, valid: Rows, test: Rows, world: World = ALONE
    ) -> None:
        self.users, self.items, self.nodes = users, items, users + items
        self.train, self.valid, self.test = train, valid, test
        self.world, self.own = world, world.share(users)
        self.first_review, self.reviews = world.locate(len(train))
        self.counts = dict(zip(SPLITS, world.sum([len(train), len(valid), len(test)]).tolist(), strict=True))
        self.rated = not np.isnan(world.concatenate(train.rating[:1])).any()

    def review_numbers(self) -> np.ndarray:
        return np.arange(self.first_review, self.first_review + len(self.train), dtype=np.int32)

    def nodes_of(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The users' nodes, then the items'."""
        return np.concatenate([users, items + self.users], dtype=np.int64)

    def mean(self, values: np.ndarray) -> float:
        """Over all workers' `values`; 0 if there are none."""
        total, count = self.world.sum([values.sum(dtype=np.float64), len(values)])
        return float(total / max(count, 1))

    def by_user(self, values: np.ndarray, users: np.ndarray) -> Ragged:
        """A row for each user in `own`, from values that are in order of their `users`."""
        return Ragged.grouped(values, users - self.own.start, self.own.stop - self.own.start)

    def items_by_user(self, *splits: str) -> Ragged:
        """Each own user's sorted items, over the named splits."""
        parts: list[Rows] = [getattr(self, split) for split in splits]
        if len(parts) == 1:
            return self.by_user(parts[0].item, parts[0].user)
        keys = np.concatenate([pair_key(rows.user, rows.item) for rows in parts])
        keys.sort(kind="stable")
        return self.by_user(keys.astype(np.int32), keys >> 32)


def read_splits(dataset: Dataset, world: World = ALONE) -> Splits:
    """Read the rating rows. Where the data set has no validation rows, cut some from its training rows."""
    users, items = (dataset.manifest["counts"][side] for side in ("users", "items"))
    tables = (dataset.table(f"ratings/{split}", users=world.share(users)) for split in SPLITS)
    train, valid, test = (Rows(*(column.to_numpy() for column in table.columns)) for table in tables)
    reviews, held_out = world.sum([len(train), len(valid)])
    if not reviews:
        raise GiantError(f"the data set at {dataset.folder} has no training rows")
    if not held_out:
        cut = train.draw(salt=0) < min(OWN_VALIDATION_SHARE, OWN_VALIDATION_ROWS / reviews)
        if world.sum([cut.sum()])[0] < reviews:
            train, valid = train[~cut], train[cut]
    return Splits(users, items, train, valid, test, world)
