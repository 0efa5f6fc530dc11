"""Kernels on NumPy arrays that only MindSpore needs; the others are in `wenxin_x.runtime.kernels`."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from wenxin_x.networks import Indices
from wenxin_x.runtime.kernels.compiler import Differentiable, Floats, empty, in_order
from wenxin_x.runtime.kernels.threads import ThreadTeam, spread

_BLAS = ThreadpoolController().select(user_api="blas")


def thread_team(members: int) -> ThreadTeam:
    """MindSpore lends no threads. The kernels release the interpreter's lock, so Python's will do."""
    pool = ThreadPoolExecutor(members)

    def team(work: Callable[[int, int], None]) -> None:
        others = [pool.submit(work, member, members) for member in range(1, members)]
        work(0, members)
        for other in others:
            other.result()

    return team


def _multiply(start: int, stop: int, left: Floats, right: Floats, out: Floats) -> None:
    part = slice(start, stop)
    with np.errstate(all="ignore"):  # set for each thread; the loop reports a loss that is not finite
        np.matmul(left[part], right[part] if right.ndim > 2 else right, out=out[part])


def _product(left: Floats, right: Floats) -> Floats:
    """Split along the first axis. BLAS's own threads spin, and stall when MindSpore's take their core."""
    out = empty(*left.shape[:-1], right.shape[-1])
    with _BLAS.limit(limits=1):
        spread(_multiply, len(out), out.size * left.shape[-1] // 100, left, right, out)
    return out


def matmul(
    left: Floats, right: Floats, *, transpose_right: bool = False, frozen: bool = False
) -> Differentiable:
    """If `right` is `frozen`, it gets no gradient."""
    turned = right.swapaxes(-1, -2)

    def backward(above: Floats) -> list[Floats | None]:
        if frozen:
            return [_product(above, right if transpose_right else turned), None]
        if transpose_right:
            return [_product(above, right), _product(above.swapaxes(-1, -2), left)]
        return [_product(above, turned), _product(left.swapaxes(-1, -2), above)]

    return _product(left, turned if transpose_right else right), backward


def linear(x: Floats, weight: Floats, bias: Floats, *, frozen: bool = False) -> Differentiable:
    out, of_factors = matmul(x, weight, frozen=frozen)
    out += bias
    return out, lambda above: [*of_factors(above), above.sum(axis=0)]


@in_order
def _add_rows(rows: Floats, places: NDArray[np.int64], out: Floats) -> None:
    for number in range(len(places)):
        row, target = rows[number], out[places[number]]
        for column in range(len(row)):
            target[column] += row[column]


def take(x: Floats, indices: Indices) -> Differentiable:
    def backward(above: Floats) -> list[Floats]:
        of_x = np.zeros_like(x)
        _add_rows(above.reshape(-1, x.shape[1]), indices.astype(np.int64).ravel(), of_x)
        return [of_x]

    return x.take(indices, axis=0), backward  # which also checks the indices
