"""What is done to each row between two products: activation, normalisation, and rounding to bytes."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x.runtime.kernels.compiler import Floats, empty, f32, in_order, inner
from wenxin_x.runtime.kernels.threads import spread
from wenxin_x.runtime.kernels.vectors import (
    LANES,
    ROUNDER,
    exp2,
    fma,
    full,
    larger,
    largest,
    load,
    magnitude,
    smaller,
    smallest,
    store,
    summed,
)

ACTIVATIONS = {"relu": 1, "gelu": 2, "gelu_tanh": 3, "silu": 4}
# The last three are x * sigmoid(a x + b x^3 + c x^5). For "gelu" that is a fit, which is right to 3e-5.
_CURVES = -math.log2(math.e) * np.array(
    [[1.595015768, 7.40112921e-2, -7.03033579e-4], [1.595769122, 7.13548163e-2, 0], [1, 0, 0]]
)


@inner
def activate(x: Floats, activation: int, out: Floats) -> None:
    """`activation` is one of `ACTIVATIONS`, and `out` may be `x`."""
    a, b, c = _CURVES[max(activation - 2, 0)]
    for row in range(len(x)):
        for at in range(0, x.shape[1], LANES):
            values = load(x, row, at)
            if activation == 1:
                store(out, row, at, larger(values, 0.0))
            else:
                squares = smaller(values * values, 50.0)  # past that the fit would turn back
                power = smaller(larger(values * fma(fma(squares, c, b), squares, a), -60.0), 60.0)
                store(out, row, at, values / (exp2(power) + 1.0))


@in_order
def _activate(start: int, stop: int, x: Floats, activation: int, out: Floats) -> None:
    activate(x[start:stop], activation, out[start:stop])


def activated(x: Floats, activation: str) -> Floats:
    flat = np.ascontiguousarray(x).reshape(-1, x.shape[-1])
    out = empty(*flat.shape)
    spread(_activate, len(flat), flat.size, flat, ACTIVATIONS[activation], out)
    return out.reshape(x.shape)


@in_order
def _sum(start: int, stop: int, x: Floats, spans: NDArray[np.int64], out: Floats) -> None:
    for row in range(start, stop):
        out[row] = 0
        for cell in range(spans[0, row], spans[1, row]):
            for at in range(0, x.shape[1], LANES):
                store(out, row, at, load(out, row, at) + load(x, cell, at))


def sums(x: Floats, starts: NDArray[Any], lengths: NDArray[Any]) -> Floats:
    """The sum of each run of rows, in their order."""
    spans, out = np.array([starts, starts + lengths], np.int64), empty(len(starts), x.shape[1])
    if spans.max() > len(x):
        raise ValueError("the cells do not fit their layout")  # a kernel checks no index
    spread(_sum, len(out), x.size, np.ascontiguousarray(x), spans, out)
    return out


@inner
def normalise(x: Floats, added: Floats, scale: Floats, bias: Floats, epsilon: float, out: Floats) -> None:
    """The layer norm of `x`, plus `added` if that has rows. `scale` and `bias` are [1, width]."""
    width = x.shape[1]
    for row in range(len(x)):
        total = squares = full(0.0)
        for at in range(0, width, LANES):
            values = load(x, row, at) + load(added, row, at) if len(added) else load(x, row, at)
            store(out, row, at, values)
            total = total + values
        mean = summed(total) / f32(width)
        for at in range(0, width, LANES):
            store(out, row, at, load(out, row, at) - mean)
            values = load(out, row, at)  # which has zeros past the row's end
            squares = fma(values, values, squares)
        inverse = f32(1) / np.sqrt(summed(squares) / f32(width) + f32(epsilon))
        for at in range(0, width, LANES):
            store(out, row, at, fma(load(out, row, at) * inverse, load(scale, 0, at), load(bias, 0, at)))


@inner
def quantise(
    x: Floats, top: int, coarsest: float, out: NDArray[np.uint8], factors: Floats, owners: NDArray[np.int64]
) -> int:
    """Write each row as `step * (byte - zero)`, with bytes up to `top`, and return how many rows that took.

    An outlier makes the step large, and rounds the row's other values away. So where the step is above
    `coarsest` times the row's mean magnitude, a second row of bytes holds what the first has lost.
    """
    count, width, middle = 0, x.shape[1], (top + 1) // 2
    steps = f32(top - 1)  # from a row's least value to its greatest; one more lets zero be a whole number
    for row in range(len(x)):
        low = high = total = full(0.0)
        for at in range(0, width, LANES):
            values = load(x, row, at)
            low, high, total = smaller(values, low), larger(values, high), total + magnitude(values)
        least, mean = smallest(low), summed(total) / f32(width)
        step = (largest(high) - least) / steps + mean * f32(0)  # which spreads any NaN
        inverse = f32(1) / step if step > 1e-37 else f32(0)
        zero = np.ceil(-least * inverse)
        offset = zero + f32(ROUNDER)
        for at in range(0, width, LANES):
            store(out, count, at, fma(load(x, row, at), inverse, offset))
        factors[count, 0], factors[count, 1], owners[count] = step, -zero, row
        count += 1
        if step > coarsest * mean:
            for at in range(0, width, LANES):
                values = load(x, row, at)
                lost = fma(values, inverse, offset - fma(values, inverse, offset))
                store(out, count, at, fma(lost, steps, ROUNDER + middle))
            factors[count, 0], factors[count, 1], owners[count] = step / steps, -middle, row
            count += 1
    return count
