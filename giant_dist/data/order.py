"""Which training rows a step takes: a function of the seed and the step alone."""

import numpy as np

from giant_dist.formats.arrays import spans


class RunOrder:
    """Each epoch cuts `rows` into runs at new places, and deals the runs out to its steps at random.

    With rows ordered by item, a run's pairs share their item's profile, which is then encoded once.
    """

    def __init__(self, rows: np.ndarray, batch_size: int, run_length: int, seed: int) -> None:
        self._rows, self._seed = rows, seed
        self._run_length = min(run_length, batch_size)
        self._runs = -(-len(rows) // self._run_length)
        self.steps_per_epoch = min(-(-len(rows) // batch_size), self._runs)
        self._epoch = -1

    def rows_of(self, step: int) -> np.ndarray:
        epoch, turn = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            random = np.random.default_rng([self._seed, epoch])
            self._epoch, self._shift = epoch, random.integers(len(self._rows))
            self._shuffled = random.permutation(self._runs)
        low, high = (self._runs * edge // self.steps_per_epoch for edge in (turn, turn + 1))
        # In sorted order, a worker's slice of the batch holds whole items.
        starts = np.sort(self._shuffled[low:high]) * self._run_length
        places = spans(starts, (len(self._rows) - starts).clip(max=self._run_length))
        return self._rows[(places + self._shift) % len(self._rows)]
