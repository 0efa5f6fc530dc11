"""Matrix products through oneDNN, in float32 or with their factors rounded to bfloat16."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x.runtime.kernels.compiler import Differentiable, Floats, empty, in_order
from wenxin_x.runtime.kernels.threads import spread
from wenxin_x_paddle.cpu.libraries import bfloat16_gemm, float32_gemm
from wenxin_x_paddle.cpu.signals import without_signals

# With few rows, oneDNN repacks a large transposed factor at half the speed of memory, but not a slice of it.
_FEW_ROWS, _SLICE = 128, 384


def product(left: NDArray[Any], right: NDArray[Any], onto: Floats | None = None) -> Floats:
    """Each factor is contiguous, or the transpose of a contiguous array. The result is added `onto` that."""
    (rows, inner), (right_inner, columns) = left.shape, right.shape
    if inner != right_inner:
        raise ValueError(f"cannot multiply {left.shape} by {right.shape}")
    left_order, left_step = (b"N", inner) if left.flags.c_contiguous else (b"T", rows)
    right_order, right_step = (b"N", columns) if right.flags.c_contiguous else (b"T", inner)
    out, kept = (empty(rows, columns), 0) if onto is None else (onto, 1)
    gemm = float32_gemm if left.dtype == np.float32 else bfloat16_gemm
    addresses = left.ctypes.data, right.ctypes.data, out.ctypes.data

    def multiply(first: int, count: int) -> None:
        factors = addresses[0], left_step, addresses[1] + first * right.strides[1], right_step
        result = addresses[2] + first * out.itemsize, columns
        if status := gemm(left_order, right_order, rows, count, inner, 1, *factors, kept, *result):
            raise (MemoryError if status == 1 else NotImplementedError)(f"oneDNN's status is {status}")

    def by_slices(start: int, stop: int) -> None:
        for first in range(start * _SLICE, stop * _SLICE, _SLICE):
            multiply(first, min(_SLICE, columns - first))

    if right_order == b"T" and rows <= _FEW_ROWS and columns > 16 * _SLICE:
        without_signals(spread, by_slices, -(-columns // _SLICE), right.size)
    else:
        without_signals(multiply, 0, columns)
    return out


@in_order
def _round(start: int, stop: int, bits: NDArray[np.uint32], out: NDArray[np.uint16]) -> None:
    for row in range(start, stop):
        for place in range(bits.shape[1]):
            value = bits[row, place]
            nearest = np.uint32(value + np.uint32(0x7FFF) + ((value >> np.uint32(16)) & np.uint32(1)))
            out[row, place] = 0x7FC0 if value & np.uint32(0x7FFFFFFF) > 0x7F800000 else nearest >> 16  # NaN


def as_bfloat16(x: Floats) -> NDArray[np.uint16]:
    out = np.empty(x.shape, np.uint16)
    spread(_round, len(x), x.size, x.view(np.uint32), out)
    return out


@cache
def has_bfloat16() -> bool:
    """True with AVX-512. Only processors with bfloat16 instructions gain by it; the rest emulate them."""
    ones = np.full((2, 2), 0x3F80, np.uint16)
    try:
        return bfloat16_gemm is not None and bool((product(ones, ones) == 2).all())
    except NotImplementedError:
        return False


@in_order
def _add_to_rows(start: int, stop: int, out: Floats, bias: Floats) -> None:
    for row in range(start, stop):
        for place in range(len(bias)):
            out[row, place] += bias[place]


def linear(
    x: Floats,
    weight: Floats,
    bias: Floats | None = None,
    *,
    transposed: bool = False,
    bfloat16: bool = False,
    wanted: tuple[bool, bool, bool] = (True, True, True),
    rounded: NDArray[np.uint16] | None = None,
) -> Differentiable:
    """`wanted` tells which of the three need gradients. `rounded` is `weight` in bfloat16, if known."""
    left: NDArray[Any] = x
    right: NDArray[Any] = weight
    if bfloat16:
        left, right = as_bfloat16(x), as_bfloat16(weight) if rounded is None else rounded
    right = right.T if transposed else right
    out = product(left, right)
    if bias is not None:
        spread(_add_to_rows, len(out), out.size, out, bias.reshape(out.shape[1]))
    if not wanted[1]:
        left = left[:0].copy()  # only the weight's gradient needs it, so it can be freed now

    def backward(above: Floats) -> list[Floats | None]:
        given = as_bfloat16(above) if bfloat16 else above
        of_bias = above.sum(axis=0) if bias is not None and wanted[2] else None
        of_x, of_weight = product(given, right.T) if wanted[0] else None, None
        if wanted[1]:
            of_weight = product(given.T, left) if transposed else product(left.T, given)
        return [of_x, of_weight, of_bias]

    return out, backward


def adapted(
    x: Floats, down: Floats, up: Floats, *base: Floats, frozen: Callable[..., Differentiable], scale: float
) -> Differentiable:
    """Add LoRA's thin products in place to those of `frozen(x, *base)`. They are always in float32."""
    out, through_base = frozen(x, *base)
    narrow = product(x, down) * np.float32(scale)
    product(narrow, up, onto=out)

    def backward(above: Floats) -> list[Floats | None]:
        of_x, *of_base = through_base(above)
        of_narrow = product(above, up.T) * np.float32(scale)
        if of_x is not None:
            product(of_narrow, down.T, onto=of_x)
        # oneDNN is three times as fast with the thin factor first.
        return [of_x, product(of_narrow.T, x).T.copy(), product(narrow.T, above), *of_base]

    return out, backward
