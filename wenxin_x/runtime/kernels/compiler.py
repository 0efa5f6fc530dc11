"""How kernels are compiled, and the arithmetic that they share. Numba brings its own compiler."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]
Draws: TypeAlias = NDArray[np.uint16]
Differentiable: TypeAlias = tuple[Floats, Callable[[Floats], Sequence[Floats | None]]]
_Function = TypeVar("_Function", bound=Callable[..., Any])

f32 = np.float32  # around every constant, or Numba would compute in float64
_CACHE_LINE = 64


def _compiler(*liberties: str) -> Callable[[_Function], _Function]:
    options = {"nogil": True, "error_model": "numpy", "fastmath": set(liberties)}

    def compile_on_first_call(function: _Function) -> _Function:
        try:
            return cast(_Function, numba.njit(cache=True, **options)(function))
        except RuntimeError:  # no folder that Numba could cache in is writable
            return cast(_Function, numba.njit(**options)(function))

    return compile_on_first_call


# Sums may be reordered, which lets them use vector instructions. NaN and infinity still spread.
kernel = _compiler("contract", "reassoc", "nsz")
in_order = _compiler("contract")


def inner(function: _Function) -> _Function:
    """A part of other kernels. It cannot allocate: it counts no references, for which threads would vie."""
    return cast(_Function, register_jitable(_nrt=False, error_model="numpy")(function))


def empty(*shape: int) -> Floats:
    """An array that starts on a cache line."""
    size = 4
    for length in shape:
        size *= length
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, np.float32, memory, -memory.__array_interface__["data"][0] % _CACHE_LINE)


@in_order
def aligned(rows: int, width: int) -> Floats:
    """As `empty`, inside a kernel."""
    memory = np.empty(rows * width + _CACHE_LINE // 4, np.float32)
    skipped = -np.int64(memory.ctypes.data) % _CACHE_LINE // 4
    return memory[skipped : skipped + rows * width].reshape(rows, width)


@intrinsic  # type: ignore[untyped-decorator]
def float_with_bits(_context: Any, _bits: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(numba.float32))

    return numba.float32(numba.int32), emit


@in_order
def exp_below_zero(x: np.float32) -> np.float32:
    """Right to float32's last digit or two, and 0 below -60. The C library's would not be vectorised.

    Cutting off there keeps later products clear of subnormal numbers, which processors handle slowly.
    """
    vanishes = x < f32(-60)
    x = f32(0) if vanishes else x
    twos = np.rint(x * f32(1.4426950408889634))
    rest = x - twos * f32(0.693359375) + twos * f32(2.1219444005469057e-4)  # ln 2, in two parts
    series = f32(1 / 120) + rest * (f32(1 / 720) + rest * f32(1 / 5040))
    series = f32(1 / 2) + rest * (f32(1 / 6) + rest * (f32(1 / 24) + rest * series))
    series = f32(1) + rest * (f32(1) + rest * series)
    exponent = np.int32(twos if twos > f32(-100) else f32(0))  # NaN has no integer
    value: np.float32 = series * float_with_bits(np.int32((exponent + 127) << 23))
    return f32(0) if vanishes else value


@_compiler("nnan", "nsz", "reassoc")
def _largest(values: Floats) -> np.float32:
    """A NaN may be passed over here; it then spreads through the exponentials."""
    top = f32(-3e38)
    for place in range(len(values)):
        top = values[place] if values[place] > top else top
    return top


@kernel
def softmax_row(scores: Floats, shares: Floats) -> tuple[np.float32, np.float32]:
    """Fill `shares`; return the largest score, and the sum of the exponentials relative to it."""
    top, total = _largest(scores), f32(0)
    for place in range(len(scores)):
        shares[place] = exp_below_zero(scores[place] - top)
        total += shares[place]
    inverse = f32(1) / total
    for place in range(len(shares)):
        shares[place] *= inverse
    return top, total
