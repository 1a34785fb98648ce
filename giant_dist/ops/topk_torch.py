"""Top-k by inner product over a whole catalogue, on a GPU."""

import numpy as np
import torch
from torch import Tensor

from giant_dist.data.ragged import Ragged

USERS_PER_TILE, ITEMS_PER_TILE = 4096, 1 << 18
_GROUP = 64
"""A tile's best scores lie in the groups with the best maxima, which cost far less to find than a sort."""
_SPARE = 16
"""Products are taken in 16 bits, so this many more items are found, and all are then scored in 32."""


class DeviceIndex:
    """Holds the item vectors on a device, where it searches all of them."""

    def __init__(self, vectors: np.ndarray, device: torch.device) -> None:
        self._count, dim = vectors.shape
        # The rows fill whole groups, and tensor cores need a multiple of eight columns.
        padded = (self._count + -self._count % _GROUP, dim + -dim % 8)
        dtype = torch.float16 if device.type == "cuda" else torch.float32
        self._vectors = torch.zeros(padded, dtype=dtype, device=device)
        for start in range(0, len(vectors), ITEMS_PER_TILE):
            rows = torch.tensor(vectors[start : start + ITEMS_PER_TILE])
            self._vectors[start : start + len(rows), : rows.shape[1]] = rows.to(device)

    def top_k(self, users: np.ndarray, k: int, excluded: Ragged) -> tuple[np.ndarray, np.ndarray]:
        """Do as `ops.topk.top_k` does, except that the order of near ties may differ."""
        found = [
            self._top_k(
                users[start : start + USERS_PER_TILE],
                k,
                excluded.take(np.arange(start, min(start + USERS_PER_TILE, len(users)))),
            )
            for start in range(0, len(users), USERS_PER_TILE)
        ]
        best, scores = (torch.cat(each).cpu().numpy() for each in zip(*found, strict=True))
        return best, scores

    def _top_k(self, of_users: np.ndarray, k: int, excluded: Ragged) -> tuple[Tensor, Tensor]:
        device, reach = self._vectors.device, k + _SPARE
        users = torch.zeros(len(of_users), self._vectors.shape[1], device=device)
        users[:, : of_users.shape[1]] = torch.tensor(of_users).to(device)
        order = np.argsort(excluded.values)
        sorted_items = excluded.values[order]
        rows, items = (
            torch.from_numpy(each[order].astype(np.int64)).to(device)
            for each in (excluded.owners, excluded.values)
        )
        best = torch.full((len(users), reach), -1, device=device)
        scores = torch.full((len(users), reach), -torch.inf, dtype=self._vectors.dtype, device=device)
        for first in range(0, self._count, ITEMS_PER_TILE):
            tile = users.to(scores.dtype) @ self._vectors[first : first + ITEMS_PER_TILE].T
            within = slice(*sorted_items.searchsorted([first, first + ITEMS_PER_TILE]))
            tile[rows[within], items[within] - first] = tile[:, self._count - first :] = -torch.inf
            maxima = tile.unflatten(1, (-1, _GROUP)).amax(2)
            groups = maxima.topk(min(reach, maxima.shape[1]), sorted=False).indices
            columns = (groups[..., None] * _GROUP + torch.arange(_GROUP, device=device)).flatten(1)
            scores, places = torch.cat([scores, tile.gather(1, columns)], 1).topk(reach, sorted=False)
            best = torch.cat([best, first + columns], 1).gather(1, places)
        exact = torch.einsum("ud,ukd->uk", users, self._vectors[best].float()).masked_fill(
            scores == -torch.inf, -torch.inf
        )
        scores, places = exact.topk(k)
        return best.gather(1, places).masked_fill(scores == -torch.inf, -1), scores
