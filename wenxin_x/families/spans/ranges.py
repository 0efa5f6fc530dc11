"""What a network knows of a run of tokens: the highest values in it, and how long it is."""

import numpy as np

from wenxin_x.networks import Indices, Ops, Tensor

SIZE_CLASSES = 24
_EXACT_SIZES = 12


def size_classes(sizes: Indices) -> Indices:
    """Small numbers have a class each, and larger ones two for each doubling."""
    edges = np.append(
        np.arange(_EXACT_SIZES), _EXACT_SIZES * 2 ** (np.arange(SIZE_CLASSES - _EXACT_SIZES) / 2)
    )
    classes: Indices = np.searchsorted(edges, np.arange(sizes.max() + 1), "right") - 1
    return classes[sizes]


def _larger(ops: Ops, one: Tensor, other: Tensor) -> Tensor:
    return one + ops.apply("relu", other - one)


class RangeMaxima:
    """Two runs whose length is a power of two cover any run, so its cost does not grow with its length."""

    def __init__(self, ops: Ops, x: Tensor, longest: int) -> None:
        """`x` is [cells, width], and no run that is asked for has more than `longest` cells."""
        self._ops, self._cells, levels = ops, x.shape[0], [x]
        for level in range(longest.bit_length() - 1):
            ahead = np.minimum(np.arange(self._cells) + 2**level, self._cells - 1)
            levels.append(_larger(ops, levels[-1], ops.take(levels[-1], ahead)))
        self._table = ops.concat(levels, 0)

    def between(self, first: Indices, last: Indices) -> Tensor:
        """Return [runs, width]. Both ends are included."""
        level = np.frexp(last - first + 1)[1].astype(np.int64) - 1
        runs = level * self._cells + first, level * self._cells + last + 1 - (1 << level)
        return _larger(self._ops, *(self._ops.take(self._table, each) for each in runs))
