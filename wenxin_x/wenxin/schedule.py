"""Wenxin's order of batches and its learning rate. Both are functions of the seed and the step."""

import math
from collections.abc import Sequence

import numpy as np

from wenxin_x.networks import Indices
from wenxin_x.training.schedule import ORDER_STREAM, Schedule
from wenxin_x.training.settings import TrainSettings


class BatchOrder:
    """Each file is shuffled and batched by itself, and keeps its short last batch."""

    def __init__(self, file_rows: Sequence[int], batch_size: int, *, shuffle: bool, seed: int) -> None:
        self.batch_size, self.seed, self._shuffle = batch_size, seed, shuffle
        self._row_edges = np.cumsum([0, *file_rows])
        self._batch_edges = np.cumsum([0, *(-(-rows // batch_size) for rows in file_rows)])
        self.per_epoch = int(self._batch_edges[-1])
        self._current: tuple[tuple[int, int], Indices] | None = None

    def decay_steps(self, epochs: int) -> int:
        """Return the steps over which the learning rate falls. Wenxin rounds them down."""
        return max(epochs * int(self._row_edges[-1]) // self.batch_size, 1)

    def rows(self, number: int) -> Indices:
        """Return a batch's rows. Batches count from 0, through all epochs."""
        epoch, batch = divmod(number, self.per_epoch)
        file = int(np.searchsorted(self._batch_edges, batch, "right")) - 1
        if self._current is None or self._current[0] != (epoch, file):
            order = np.arange(self._row_edges[file], self._row_edges[file + 1])
            if self._shuffle:
                np.random.default_rng([self.seed, ORDER_STREAM, epoch, file]).shuffle(order)
            self._current = (epoch, file), order
        first = (batch - self._batch_edges[file]) * self.batch_size
        return self._current[1][first : first + self.batch_size]


def token_batch_starts(lengths: Indices, tokens: int) -> Indices:
    """Return each batch's first row. Padded, a batch has at most `tokens` tokens, or else one row."""
    starts, longest = [0], 0
    for row, length in enumerate(lengths.tolist()):
        longest = max(longest, length)
        if row > starts[-1] and (row - starts[-1] + 1) * longest > tokens:
            starts.append(row)
            longest = length
    return np.array(starts)


class TokenBatchOrder(BatchOrder):
    """For `in_tokens`. Rows are grouped once and later only the batches move, so all epochs are as long."""

    def __init__(
        self, file_rows: Sequence[int], lengths: Indices, batch_size: int, *, shuffle: bool, seed: int
    ) -> None:
        self._batches: list[Indices] = []
        counts = []
        for file, rows in enumerate(np.split(np.arange(len(lengths)), np.cumsum(file_rows)[:-1])):
            if shuffle:
                np.random.default_rng([seed, ORDER_STREAM, file]).shuffle(rows)
            batches = np.split(rows, token_batch_starts(lengths[rows], batch_size)[1:]) if len(rows) else []
            self._batches += batches
            counts.append(len(batches))
        super().__init__(counts, 1, shuffle=shuffle, seed=seed)

    def rows(self, number: int) -> Indices:
        return self._batches[int(super().rows(number)[0])]


class ConfigSchedule(Schedule):
    def __init__(
        self, settings: TrainSettings, order: BatchOrder, decay: tuple[int, int] | None, *, noam: bool = False
    ) -> None:
        """`decay` is the steps of the warm-up and of the whole decay; None keeps the rate constant."""
        super().__init__(settings, order.per_epoch * settings.batch_size)
        self._order, self._decay, self._noam = order, decay, noam

    def rows(self, step: int) -> Indices:
        return self._order.rows(step - 1)

    @property
    def idle_steps(self) -> int:
        """The last steps, which come after the decay has reached 0."""
        return 0 if self._decay is None or self._noam else max(self.steps - max(self._decay), 0)

    def learning_rate(self, step: int) -> float:
        """The decay starts at step 0 and not at the warm-up's end, so the rate drops where they join."""
        done, peak = step - 1, self._settings.learning_rate
        if self._decay is None:
            return peak
        rising, falling = self._decay
        if self._noam:  # it reaches the peak as the warm-up ends, and then falls with the step's root
            share = step / max(rising, 1)
            return peak * min(share, 1 / math.sqrt(share))
        return peak * done / rising if done < rising else peak * max(1 - done / falling, 0.0)
