"""Kernels on NumPy arrays that only MindSpore needs; the others are in `wenxin_x.kernels`."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from wenxin_x.kernels.compiler import Differentiable, Floats, in_order
from wenxin_x.kernels.threads import Team
from wenxin_x.networks.batch import Indices


def thread_team(members: int) -> Team:
    """MindSpore lends no threads. The kernels release the interpreter's lock, so Python's will do."""
    pool = ThreadPoolExecutor(members)

    def team(work: Callable[[int, int], None]) -> None:
        others = [pool.submit(work, member, members) for member in range(1, members)]
        work(0, members)
        for other in others:
            other.result()

    return team


def linear(x: Floats, weight: Floats, bias: Floats | None = None) -> Differentiable:
    out = x @ weight
    if bias is not None:
        out += bias
    return out, lambda above: [above @ weight.T, x.T @ above, np.ones(len(above), np.float32) @ above]


def matmul(left: Floats, right: Floats, *, transpose_right: bool) -> Differentiable:
    turned = right.swapaxes(-1, -2)

    def backward(above: Floats) -> list[Floats]:
        if transpose_right:
            return [above @ right, above.swapaxes(-1, -2) @ left]
        return [above @ turned, left.swapaxes(-1, -2) @ above]

    return left @ (turned if transpose_right else right), backward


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
