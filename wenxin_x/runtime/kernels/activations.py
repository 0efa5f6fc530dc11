"""GELU, gates, and cross-entropy with its softmax."""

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


@in_order
def _biased_gelu(start: int, stop: int, x: Floats, bias: Floats) -> None:
    for row in range(start, stop):
        own = x[row]
        for place in range(len(bias)):
            value = own[place] + bias[place]
            own[place] = value * _normal(value)[0]


def gelu_in_place(x: Floats, bias: Floats) -> None:
    """Replace `x` by the GELU of `x + bias`, where no gradient is wanted."""
    spread(_biased_gelu, len(x), 4 * x.size, x, bias.reshape(x.shape[1]))


@in_order
def _sigmoid(x: np.float32) -> np.float32:
    small = exp_below_zero(-abs(x))
    return (f32(1) if x > 0 else small) / (f32(1) + small)


@in_order
def _gate(start: int, stop: int, normal: bool, gate: Floats, values: Floats, out: Floats) -> None:
    for row in range(start, stop):
        if normal:
            for place in range(gate.shape[1]):
                out[row, place] = gate[row, place] * _normal(gate[row, place])[0] * values[row, place]
        else:
            for place in range(gate.shape[1]):
                out[row, place] = gate[row, place] * _sigmoid(gate[row, place]) * values[row, place]


@in_order
def _gate_gradient(
    start: int, stop: int, normal: bool, inputs: tuple[Floats, Floats, Floats], out: tuple[Floats, Floats]
) -> None:
    for row in range(start, stop):
        gate, values, above = inputs[0][row], inputs[1][row], inputs[2][row]
        shares, slopes = out[1][row], out[0][row]  # each is then replaced by a gradient
        if normal:
            for place in range(len(gate)):
                shares[place], slopes[place] = _normal(gate[place])
        else:
            for place in range(len(gate)):
                share = _sigmoid(gate[place])
                shares[place], slopes[place] = share, share * (f32(1) - share)
        for place in range(len(gate)):
            slopes[place] = above[place] * values[place] * (shares[place] + gate[place] * slopes[place])
        for place in range(len(gate)):
            shares[place] *= above[place] * gate[place]


GATES = "gelu", "silu"


def gated(gate: Floats, values: Floats, *, function: str) -> Differentiable:
    """`function(gate) * values`, on [n, width], for one of `GATES`. It keeps nothing but its inputs."""
    if gate.shape != values.shape:
        raise ValueError("the shapes of a gate and its values differ")  # a kernel checks no index
    normal, out = function == "gelu", empty(*gate.shape)

    def backward(above: Floats) -> tuple[Floats, Floats]:
        gradients = empty(*gate.shape), empty(*gate.shape)
        spread(_gate_gradient, len(gate), 4 * gate.size, normal, (gate, values, above), gradients)
        return gradients

    spread(_gate, len(gate), 4 * gate.size, normal, gate, values, out)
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
