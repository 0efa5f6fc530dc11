"""Rows of unequal length, without padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray


@dataclass(frozen=True, slots=True, eq=False)
class Ragged:
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`; offsets run from 0 to `len(values)`."""

    values: NDArray[Any]
    offsets: NDArray[np.int64]

    @classmethod
    def from_lengths(cls, values: NDArray[Any], lengths: NDArray[Any]) -> "Ragged":
        offsets = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=offsets[1:])
        return cls(values, offsets)

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[float]], dtype: DTypeLike = np.int32) -> "Ragged":
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        return cls.from_lengths(np.fromiter(chain.from_iterable(rows), dtype, int(lengths.sum())), lengths)

    @property
    def lengths(self) -> NDArray[np.int64]:
        return self.offsets[1:] - self.offsets[:-1]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def row(self, index: int) -> NDArray[Any]:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def __getitem__(self, indices: NDArray[Any]) -> "Ragged":
        """Gather rows by an array of row numbers, as a NumPy column would."""
        starts = self.offsets[indices]
        lengths = self.offsets[indices + 1] - starts
        offsets = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=offsets[1:])
        source = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        return Ragged(self.values[source], offsets)

    def padded(
        self, fill: float, width: int | None = None, side: Literal["left", "right"] = "right"
    ) -> NDArray[Any]:
        """Return [rows, width], with `fill` on the given side. The width defaults to the longest row."""
        lengths = self.lengths
        if width is None:
            width = int(lengths.max(initial=0))
        real = np.arange(width) < lengths[:, None]
        grid = np.full((len(self), width), fill, self.values.dtype)
        grid[real if side == "right" else real[:, ::-1]] = self.values
        return grid
