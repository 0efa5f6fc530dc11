"""Layer and RMS normalisation, alone or with the dropout and the residual sum that come before it."""

import numpy as np

from wenxin_x.networks.ops import DropoutMask
from wenxin_x.runtime.kernels.compiler import Differentiable, Draws, Floats, empty, f32, kernel
from wenxin_x.runtime.kernels.threads import spread

_BLOCK = 32  # rows whose gradients are summed together, however many threads there are
_NO_DRAWS = np.empty((0, 0), np.uint16)


@kernel
def _add_dropped(
    x: Floats, branch: Floats, draws: Draws, least: np.uint16, gain: np.float32, out: Floats
) -> None:
    for place in range(len(x)):
        out[place] = x[place] + branch[place] * (gain if draws[place] >= least else f32(0))


@kernel
def _mean(values: Floats) -> np.float32:
    total = f32(0)
    for place in range(len(values)):
        total += values[place]
    return total / f32(len(values))


@kernel
def _forward(
    start: int,
    stop: int,
    inputs: tuple[Floats, Floats, Floats, Floats],
    mask: tuple[Draws, np.uint16, np.float32],
    epsilon: np.float32,
    centred: bool,
    outputs: tuple[Floats, Floats, Floats],
) -> None:
    (x, branch, scale, bias), (draws, least, gain), (out, normed, inverses) = inputs, mask, outputs
    width = x.shape[1]
    for row in range(start, stop):
        own, result, summed = x[row], out[row], normed[row]
        if len(draws):
            _add_dropped(own, branch[row], draws[row], least, gain, summed)
        elif len(branch):
            for place in range(width):
                summed[place] = own[place] + branch[row, place]
        else:
            for place in range(width):
                summed[place] = own[place]
        mean, squares = _mean(summed) if centred else f32(0), f32(0)
        for place in range(width):
            summed[place] -= mean
            squares += summed[place] * summed[place]
        inverse = inverses[row] = f32(1) / np.sqrt(squares / f32(width) + epsilon)
        for place in range(width):
            summed[place] *= inverse
            result[place] = summed[place] * scale[place] + bias[place]


@kernel
def _backward(
    start: int,
    stop: int,
    inputs: tuple[Floats, Floats, Floats, Floats],
    mask: tuple[Draws, np.uint16, np.float32],
    centred: bool,
    outputs: tuple[Floats, Floats, Floats],
) -> None:
    (above, normed, inverses, scale), (draws, least, gain), (of_x, of_branch, sums) = inputs, mask, outputs
    width = above.shape[1]
    for row in range(start * _BLOCK, min(stop * _BLOCK, len(above))):
        given, own, result = above[row], normed[row], of_x[row]
        of_scale, of_bias = sums[row // _BLOCK, 0], sums[row // _BLOCK, 1]
        mean = slope = f32(0)
        for place in range(width):
            mean += given[place] * scale[place]
            slope += given[place] * scale[place] * own[place]
        for place in range(width):
            of_scale[place] += given[place] * own[place]
            of_bias[place] += given[place]
        mean, slope, inverse = mean / f32(width) if centred else f32(0), slope / f32(width), inverses[row]
        for place in range(width):
            result[place] = (given[place] * scale[place] - mean - own[place] * slope) * inverse
        if len(draws):
            for place in range(width):
                of_branch[row, place] = result[place] * (gain if draws[row, place] >= least else f32(0))
        elif len(of_branch):
            for place in range(width):
                of_branch[row, place] = result[place]


@kernel
def rms_norm(x: Floats, scale: Floats, epsilon: float) -> Floats:
    """With no gradient, in one call: a step of a search has too few rows to repay more."""
    if x.shape[1] != len(scale):
        raise ValueError("the shapes of a norm's inputs differ")
    out = np.empty(x.shape, np.float32)
    for row in range(len(x)):
        squares = f32(0)
        for place in range(len(scale)):
            squares += x[row, place] * x[row, place]
        inverse = f32(1) / np.sqrt(squares / f32(len(scale)) + f32(epsilon))
        for place in range(len(scale)):
            out[row, place] = x[row, place] * inverse * scale[place]
    return out


def layer_norm(
    x: Floats,
    scale: Floats,
    bias: Floats | None = None,
    branch: Floats | None = None,
    *,
    epsilon: float,
    mask: DropoutMask | None = None,
) -> Differentiable:
    """Normalise each row of `x`, or of `x` plus what `mask` leaves of `branch`.

    Without a bias it is the RMS norm, which subtracts no mean.
    """
    (rows, width), centred = x.shape, bias is not None
    bias = np.zeros(width, np.float32) if bias is None else bias
    if scale.shape != (width,) or bias.shape != (width,) or (branch is not None and branch.shape != x.shape):
        raise ValueError("the shapes of a layer norm's inputs differ")  # a kernel checks no index
    added = empty(0, width) if branch is None else branch
    out, normed, inverses, branch_rows = empty(rows, width), empty(rows, width), empty(rows), len(added)
    draws, least, gain = mask or DropoutMask(_NO_DRAWS, np.uint16(0), f32(1))
    dropout = draws, least, gain
    spread(
        _forward,
        rows,
        3 * x.size,
        (x, added, scale, bias),
        dropout,
        f32(epsilon),
        centred,
        (out, normed, inverses),
    )

    def backward(above: Floats) -> list[Floats]:
        of_x, of_branch = empty(rows, width), empty(branch_rows, width)
        sums = np.zeros((-(-rows // _BLOCK), 2, width), np.float32)
        given = above, normed, inverses, scale
        spread(_backward, len(sums), 3 * above.size, given, dropout, centred, (of_x, of_branch, sums))
        return [of_x, sums[:, 0].sum(axis=0), sums[:, 1].sum(axis=0), of_branch]

    return out, backward
