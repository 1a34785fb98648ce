"""The synthetic items, and the ids of items and users.

An item has a taste, the season in which it is launched, and a rank of popularity among the items that share
those two. Neighbouring ranks form a series, in which each part has a sequel. An item's number holds all of
this, and its id holds the number, so no table of items is ever needed.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from giant_dist.data.ragged import Ragged
from giant_dist.preprocess.hashing import hash_rows
from giant_dist.preprocess.synthetic.draws import power_law, time_at
from giant_dist.preprocess.synthetic.texts import names, taste_words

TASTES = 16
SERIES_PARTS = 4

_MAX_SEASONS = 32
_MIN_SERIES_PER_SEASON = 4
_SALES_KEPT_PER_SEASON = 0.7
_ID_CHARACTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
_NUMBER_CHARACTERS = 7
_SCRAMBLER = 0x5DEECE66D
"""It is odd, so multiplying by it is one to one modulo any power of two."""


@dataclass(frozen=True)
class Catalogue:
    """An item's number is `((series * seasons + season) * SERIES_PARTS + part) * TASTES + taste`."""

    seasons: int
    """Each season has the same number of visits, so later ones are shorter."""
    series_per_season: int
    """For each taste."""

    @classmethod
    def of_about(cls, items: int) -> "Catalogue":
        series = max(items // (TASTES * SERIES_PARTS), 1)
        seasons = min(max(series // _MIN_SERIES_PER_SEASON, 1), _MAX_SEASONS)
        return cls(seasons, round(series / seasons))

    def __len__(self) -> int:
        return self.seasons * self.series_per_season * SERIES_PARTS * TASTES

    def draw(self, random: np.random.Generator, tastes: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
        """Return an item of each taste that is on sale at each quantile of time. Newer items sell better."""
        now = (quantiles * self.seasons).astype(np.int64)
        age = (random.geometric(1 - _SALES_KEPT_PER_SEASON, len(now)) - 1) % (now + 1)
        ranks = power_law(random.random(len(now)), self.series_per_season * SERIES_PARTS, 0.95, 1)
        series, part = np.divmod(ranks, SERIES_PARTS)
        return ((series * self.seasons + now - age) * SERIES_PARTS + part) * TASTES + tastes

    def lines(self, start: int, stop: int) -> bytes:
        """Return the metadata of the items with these numbers, as JSON lines."""
        items = np.arange(start, stop)
        (series, part), tastes = np.divmod(items // TASTES, SERIES_PARTS), items % TASTES
        launches = pa.array(time_at(series % self.seasons / self.seasons), pa.timestamp("ms"))
        series = series * TASTES + tastes
        fields = [
            *('{"title": "', names(hash_rows(series, 0)), " ", names(hash_rows(series, 1))),
            *(" ", taste_words(tastes, hash_rows(series, 2)), " ", pa.array(part + 1).cast(pa.string())),
            *('", "store": "', names(hash_rows(series // (TASTES * 50), tastes))),
            *('", "categories": ["', taste_words(tastes, np.zeros(len(items), np.uint64))),
            *('"], "details": {"Date First Available": "', pc.strftime(launches, "%Y-%m-%d")),
            *('"}, "parent_asin": "', item_ids(items), '"}\n'),
        ]
        return Ragged.of_bytes(pc.binary_join_element_wise(*fields, "")).values.tobytes()


def later_parts(items: np.ndarray, steps: np.ndarray | int) -> np.ndarray:
    """Return the items that come `steps` parts later in their series. The first part follows the last."""
    part = items // TASTES % SERIES_PARTS
    return items + ((part + steps) % SERIES_PARTS - part) * TASTES


def taste_of(id: str) -> int:
    """Return the planted taste of a synthetic user or item."""
    return _ID_CHARACTERS.index(id[-1])


def sequel_of(item_id: str) -> str:
    """Return the id of the synthetic item that tends to be reviewed right after this one."""
    digits = item_id[2 : 2 + _NUMBER_CHARACTERS]
    scrambled = sum(_ID_CHARACTERS.index(digit) * 32**place for place, digit in enumerate(digits))
    modulus = 32**_NUMBER_CHARACTERS
    number = scrambled * pow(_SCRAMBLER, -1, modulus) % modulus
    return str(item_ids(later_parts(np.array([number]), 1))[0])


def item_ids(numbers: np.ndarray) -> pa.Array:
    return _ids("B0", numbers, 10)


def user_ids(numbers: np.ndarray) -> pa.Array:
    return _ids("A", numbers, 28)


def _ids(prefix: str, numbers: np.ndarray, length: int) -> pa.Array:
    """Return ids that look random, differ for different numbers, and end in the taste."""
    scrambled = numbers.astype(np.uint64) * np.uint64(_SCRAMBLER)
    digits = [scrambled >> np.uint64(5 * place) for place in range(_NUMBER_CHARACTERS)]
    digits += [hash_rows(numbers, place) for place in range(length - len(prefix) - _NUMBER_CHARACTERS - 1)]
    codes = np.column_stack([*digits, numbers.astype(np.uint64) % np.uint64(TASTES)]) % np.uint64(32)
    letters = np.frombuffer(_ID_CHARACTERS.encode(), np.uint8)[codes]
    ids = pa.array(letters.view(f"S{letters.shape[1]}").ravel()).cast(pa.string())
    return pc.binary_join_element_wise(prefix, ids, "")
