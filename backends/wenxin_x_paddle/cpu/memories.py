"""Adds a decoding step's keys or values to those of the steps before it."""

import numpy as np
from numpy.typing import NDArray

from wenxin_x.runtime.kernels.compiler import Differentiable, Floats, empty, kernel
from wenxin_x.runtime.kernels.threads import spread


@kernel
def _interleave(
    start: int, stop: int, past: Floats, starts: NDArray[np.int64], new: Floats, out: Floats
) -> None:
    length = out.shape[1] - new.shape[1]
    for row in range(start, stop):
        for place in range(out.shape[1]):
            source = past[starts[row] + place] if place < length else new[row, place - length]
            for column in range(len(source)):
                out[row, place, column] = source[column]


def extended(past: Floats, new: Floats, *, starts: NDArray[np.int64], length: int) -> Differentiable:
    """Follow the `length` cells of `past` at each start with that row's share of `new`. No gradient."""
    if starts.max() + length > len(past) or past.shape[1] != new.shape[1]:
        raise ValueError("the memories do not fit their layouts")  # a kernel checks no index
    new = new.reshape(len(starts), -1, new.shape[1])
    out = empty(len(starts), length + new.shape[1], new.shape[2])
    spread(_interleave, len(out), out.size, past, starts, new, out)
    return out.reshape(-1, out.shape[2]), lambda _: []
