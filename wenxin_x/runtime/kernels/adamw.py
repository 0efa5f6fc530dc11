"""Clipping and AdamW in two passes over memory: one for the norm, and one for everything else."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from wenxin_x.runtime.kernels.compiler import Floats, f32, in_order, kernel
from wenxin_x.runtime.kernels.threads import spread

_BLOCK = 4096  # one running float32 sum of millions of values would lose the small ones


@kernel
def _block_squares(start: int, stop: int, values: Floats, sums: NDArray[np.float64]) -> None:
    for block in range(start, stop):
        part, total = values[block * _BLOCK : (block + 1) * _BLOCK], f32(0)
        for place in range(len(part)):
            total += part[place] * part[place]
        sums[block] = total


def squared_norm(arrays: Iterable[Floats]) -> float:
    total = 0.0
    for array in arrays:
        sums = np.empty(-(-array.size // _BLOCK))
        spread(_block_squares, len(sums), array.size, array.reshape(-1), sums)
        total += float(sums.sum())
    return total


@in_order
def _step(start: int, stop: int, w: Floats, g: Floats, m: Floats, v: Floats, factors: Floats) -> None:
    scale, beta1, rest1, beta2, rest2, kept, rate, epsilon = factors
    part = slice(start * _BLOCK, stop * _BLOCK)
    weights, gradients, means, variances = w[part], g[part], m[part], v[part]
    for place in range(len(weights)):
        gradient = gradients[place] * scale
        mean = beta1 * means[place] + rest1 * gradient
        variance = beta2 * variances[place] + rest2 * gradient * gradient
        # The moments of a rare word would fade into subnormal numbers, which processors handle slowly.
        means[place] = f32(0) if abs(mean) < f32(1e-30) else mean
        variances[place] = f32(0) if variance < f32(1e-36) else variance
        weights[place] = weights[place] * kept - rate * (mean / (np.sqrt(variance) + epsilon))


def adamw_step(
    weights: Floats,
    gradients: Floats,
    means: Floats,
    variances: Floats,
    *,
    rate: float,
    betas: tuple[float, float],
    beta_powers: tuple[float, float],
    epsilon: float,
    decay: float,
    gradient_scale: float,
) -> None:
    """Update contiguous arrays in place. `beta_powers` are the betas to the power of the step, from 1."""
    (beta1, beta2), root = betas, (1 - beta_powers[1]) ** 0.5
    corrected = rate * root / (1 - beta_powers[0])
    factors = [
        gradient_scale,
        beta1,
        1 - beta1,
        beta2,
        1 - beta2,
        1 - rate * decay,
        corrected,
        epsilon * root,
    ]
    flat = (array.reshape(-1) for array in (weights, gradients, means, variances))
    spread(_step, -(-weights.size // _BLOCK), 4 * weights.size, *flat, np.array(factors, np.float32))
