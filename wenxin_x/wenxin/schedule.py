"""Wenxin's order of batches and its learning rate. Both are functions of the seed and the step."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wenxin_x.networks.batch import Indices

_ORDER, _DROPOUT = 0, 1  # separate random streams


class BatchOrder:
    """Each file is shuffled and batched by itself, and keeps its short last batch."""

    def __init__(self, file_rows: Sequence[int], batch_size: int, *, shuffle: bool, seed: int) -> None:
        self.batch_size, self.seed, self._shuffle = batch_size, seed, shuffle
        self._row_edges = np.cumsum([0, *file_rows])
        self._batch_edges = np.cumsum([0, *(-(-rows // batch_size) for rows in file_rows)])
        self.per_epoch = int(self._batch_edges[-1])
        self._current: tuple[tuple[int, int], Indices] | None = None

    def rows(self, number: int) -> Indices:
        """Return a batch's rows. Batches count from 0, through all epochs."""
        epoch, batch = divmod(number, self.per_epoch)
        file = int(np.searchsorted(self._batch_edges, batch, "right")) - 1
        if self._current is None or self._current[0] != (epoch, file):
            order = np.arange(self._row_edges[file], self._row_edges[file + 1])
            if self._shuffle:
                np.random.default_rng([self.seed, _ORDER, epoch, file]).shuffle(order)
            self._current = (epoch, file), order
        first = (batch - self._batch_edges[file]) * self.batch_size
        return self._current[1][first : first + self.batch_size]


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The plan that the training loop follows. Steps count from 1."""

    order: BatchOrder
    steps: int
    peak_rate: float
    decay_steps: int | None = None  # None keeps the rate constant
    warmup_steps: int = 0

    def rows(self, step: int) -> Indices:
        return self.order.rows(step - 1)

    def learning_rate(self, step: int) -> float:
        """The decay starts at step 0 and not at the warm-up's end, so the rate drops where they join."""
        done = step - 1
        if self.decay_steps is None:
            return self.peak_rate
        if done < self.warmup_steps:
            return self.peak_rate * done / self.warmup_steps
        return self.peak_rate * max(1 - done / self.decay_steps, 0.0)

    def dropout(self, step: int, part: int) -> np.random.Generator:
        return np.random.default_rng([self.order.seed, _DROPOUT, step, part])
