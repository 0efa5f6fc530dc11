"""GELU, and cross-entropy with its softmax."""

import numpy as np
from numpy.typing import NDArray

from wenxin_x.runtime.kernels.compiler import (
    Differentiable,
    Floats,
    empty,
    exp_below_zero,
    f32,
    in_order,
    kernel,
    softmax_row,
)
from wenxin_x.runtime.kernels.threads import spread


@in_order
def _normal(x: np.float32) -> tuple[np.float32, np.float32]:
    """The standard normal distribution and density, to 1e-7 (Abramowitz and Stegun, formula 26.2.17)."""
    density = exp_below_zero(f32(-0.5) * x * x) * f32(0.3989422804014327)
    t = f32(1) / (f32(1) + f32(0.2316419) * abs(x))
    series = f32(1.781477937) + t * (f32(-1.821255978) + t * f32(1.330274429))
    tail = density * t * (f32(0.319381530) + t * (f32(-0.356563782) + t * series))
    return (f32(1) - tail if x > 0 else tail), density


@in_order
def _gelu(start: int, stop: int, x: Floats, out: Floats) -> None:
    for row in range(start, stop):
        for place in range(x.shape[1]):
            out[row, place] = x[row, place] * _normal(x[row, place])[0]


@in_order
def _gelu_gradient(start: int, stop: int, x: Floats, above: Floats, out: Floats) -> None:
    for row in range(start, stop):
        for place in range(x.shape[1]):
            below, density = _normal(x[row, place])
            out[row, place] = above[row, place] * (below + x[row, place] * density)


def gelu(x: Floats) -> Differentiable:
    """The exact form, on [n, width]."""

    def backward(above: Floats) -> list[Floats]:
        of_x = empty(*x.shape)
        spread(_gelu_gradient, len(x), 4 * x.size, x, above, of_x)
        return [of_x]

    out = empty(*x.shape)
    spread(_gelu, len(x), 4 * x.size, x, out)
    return out, backward


@kernel
def _cross_entropy(
    start: int, stop: int, logits: Floats, targets: NDArray[np.int64], slopes: Floats, losses: Floats
) -> None:
    for row in range(start, stop):
        top, total = softmax_row(logits[row], slopes[row])
        losses[row, 0] = np.float64(top) - np.float64(logits[row, targets[row]]) + np.log(np.float64(total))
        slopes[row, targets[row]] -= f32(1)


def cross_entropy(logits: Floats, targets: NDArray[np.int64]) -> Differentiable:
    if len(targets) != len(logits) or not np.all((targets >= 0) & (targets < logits.shape[1])):
        raise IndexError("each row needs a target among its classes")  # a kernel checks no index
    slopes, losses = empty(*logits.shape), empty(len(logits), 1)
    spread(_cross_entropy, len(logits), 4 * logits.size, logits, targets, slopes, losses)
    return losses, lambda above: [np.multiply(slopes, above, out=slopes)]
