"""A data set's rating rows as arrays.

A *node* is a user's number, or an item's number plus the number of users. A *review* is a position
in the training rows.
"""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from giant_dist.data.hashing import pair_key, uniform
from giant_dist.errors import GiantError
from giant_dist.formats.arrays import Arrays, Ragged
from giant_dist.formats.dataset import SPLITS, Dataset

OWN_VALIDATION_SHARE = 0.1
OWN_VALIDATION_ROWS = 16_000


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


@dataclass(frozen=True)
class Splits:
    users: int
    items: int
    train: Rows
    valid: Rows
    test: Rows

    @property
    def nodes(self) -> int:
        return self.users + self.items

    @cached_property
    def rated(self) -> bool:
        return not np.isnan(self.train.rating[0])

    def items_by_user(self, *splits: str) -> Ragged:
        """Each user's sorted items, over the named splits."""
        parts: list[Rows] = [getattr(self, split) for split in splits]
        keys = np.concatenate([pair_key(rows.user, rows.item) for rows in parts])
        keys.sort(kind="stable")
        return Ragged.grouped(keys.astype(np.int32), keys >> 32, self.users)

    def reviews_by_item(self) -> Ragged:
        return Ragged.grouped(np.argsort(self.train.item, kind="stable"), self.train.item, self.items)

    def arrays(self) -> Arrays:
        columns = {
            f"{split}_{column.name}": getattr(getattr(self, split), column.name)
            for split in SPLITS
            for column in fields(Rows)
        }
        return {"sizes": np.array([self.users, self.items]), **columns}

    @classmethod
    def of_arrays(cls, arrays: Arrays) -> "Splits":
        users, items = arrays["sizes"].tolist()
        splits = (Rows(*(arrays[f"{split}_{column.name}"] for column in fields(Rows))) for split in SPLITS)
        return cls(users, items, *splits)


def read_splits(dataset: Dataset) -> Splits:
    """Read the rating rows. Where the data set has no validation rows, cut some from its training rows."""
    tables = (dataset.table(f"ratings/{split}") for split in SPLITS)
    train, valid, test = (Rows(*(column.to_numpy() for column in table.columns)) for table in tables)
    if not len(train):
        raise GiantError(f"the data set at {dataset.folder} has no training rows")
    if not len(valid):
        cut = train.draw(salt=0) < min(OWN_VALIDATION_SHARE, OWN_VALIDATION_ROWS / len(train))
        if not cut.all():
            train, valid = train[~cut], train[cut]
    counts = dataset.manifest["counts"]
    return Splits(counts["users"], counts["items"], train, valid, test)
