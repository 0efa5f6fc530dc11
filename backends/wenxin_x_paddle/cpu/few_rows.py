"""Products of a few rows, whose time is that of reading the weight from memory.

Most chat models are published in bfloat16, so the lower half of each float32 weight is zero. Reading only
the upper halves gives the same float32 products in half the time.
"""

from functools import cache
from typing import Any, TypeAlias

import numba
import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

from wenxin_x.runtime.kernels.compiler import Floats, f32, float_with_bits, kernel
from wenxin_x_paddle.cpu.products import as_bfloat16

Halves: TypeAlias = NDArray[np.uint32]  # [outputs, inputs / 2]: two neighbouring weights in each

MOST_ROWS = 8  # with more, the arithmetic counts, and oneDNN's is faster
_WORTH_SHARING = 50_000  # weights
# Sharing the work through Python would cost more than a small product takes.
_parallel = numba.types.ExternalFunction(
    "GOMP_parallel", numba.void(numba.uintp, numba.uintp, numba.uint32, numba.uint32)
)
_member = numba.types.ExternalFunction("omp_get_thread_num", numba.int32())
_members = numba.types.ExternalFunction("omp_get_num_threads", numba.int32())


def halves_of(weight: Floats, *, transposed: bool, may_round: bool) -> Halves | None:
    """`weight` is [in, out] unless `transposed`. Return None if the halves would lose anything."""
    (outputs, inputs), bits = weight.shape if transposed else weight.shape[::-1], weight.view(np.uint32)
    if inputs % 2 or outputs % 4:
        return None
    if not may_round and any(np.bitwise_or.reduce(part, axis=None) & 0xFFFF for part in (bits[0], bits)):
        return None
    rounded = as_bfloat16(weight)
    return np.ascontiguousarray(rounded if transposed else rounded.T).view(np.uint32)


@intrinsic  # type: ignore[untyped-decorator]
def _pointer(_context: Any, _address: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(numba.types.voidptr))

    return numba.types.voidptr(numba.int64), emit


@kernel
def _of_pair(pair: np.uint32, even: np.float32, odd: np.float32) -> np.float32:
    first, second = float_with_bits(np.int32(pair << 16)), float_with_bits(np.int32(pair & 0xFFFF0000))
    return f32(first * even + second * odd)


@kernel
def _multiply(start: int, stop: int, x: Floats, halves: Halves, out: Floats) -> None:
    """`x` is [rows, 2, inputs / 2]: the even inputs, then the odd. Each task is four outputs."""
    for at in range(4 * start, 4 * stop, 4):
        for row in range(len(x)):
            a = b = c = d = f32(0)
            for place in range(halves.shape[1]):
                even, odd = x[row, 0, place], x[row, 1, place]
                a += _of_pair(halves[at, place], even, odd)
                b += _of_pair(halves[at + 1, place], even, odd)
                c += _of_pair(halves[at + 2, place], even, odd)
                d += _of_pair(halves[at + 3, place], even, odd)
            out[row, at], out[row, at + 1], out[row, at + 2], out[row, at + 3] = a, b, c, d


def _share(job: Any) -> None:
    rows, pairs, outputs = job[3], job[4], job[5]
    x = numba.carray(_pointer(job[0]), (rows, 2, pairs), np.float32)
    halves = numba.carray(_pointer(job[1]), (outputs, pairs), np.uint32)
    out = numba.carray(_pointer(job[2]), (rows, outputs), np.float32)
    tasks, member, members = outputs // 4, _member(), _members()
    _multiply(tasks * member // members, tasks * (member + 1) // members, x, halves, out)


@cache
def _compiled_share() -> Any:
    signature = numba.void(numba.types.CPointer(numba.int64))
    try:
        return numba.cfunc(signature, cache=True, error_model="numpy")(_share)
    except RuntimeError:  # no folder that Numba could cache in is writable
        return numba.cfunc(signature, error_model="numpy")(_share)


@kernel
def _product(x: Floats, halves: Halves, parted: Floats, job: NDArray[np.int64], share: int) -> Floats:
    """The caller owns `parted` and `job`, which Numba would free once their addresses are taken."""
    out = np.empty((len(x), len(halves)), np.float32)
    for row in range(len(x)):
        for place in range(halves.shape[1]):
            parted[row, 0, place], parted[row, 1, place] = x[row, 2 * place], x[row, 2 * place + 1]
    job[0], job[1], job[2] = parted.ctypes.data, halves.ctypes.data, out.ctypes.data
    job[3], job[4], job[5] = len(x), halves.shape[1], len(halves)
    _parallel(share, job.ctypes.data, 0 if 2 * halves.size >= _WORTH_SHARING else 1, 0)
    return out


def product(x: Floats, halves: Halves) -> Floats:
    if x.shape[1] != 2 * halves.shape[1]:
        raise ValueError(f"cannot multiply {x.shape} by these weights")  # a kernel checks no index
    parted = np.empty((len(x), 2, halves.shape[1]), np.float32)
    return _product(x, halves, parted, np.empty(6, np.int64), _compiled_share().address)
