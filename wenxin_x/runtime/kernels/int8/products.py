"""Linear layers in int8. A thread takes a block of rows through every stage while they are in its cache."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wenxin_x.runtime.kernels.compiler import Floats, aligned, empty, in_order, inner
from wenxin_x.runtime.kernels.int8.rows import ACTIVATIONS, activate, normalise, quantise
from wenxin_x.runtime.kernels.int8.tile import DEPTH, GAP, PANEL, ROW_UNIT, TILE_ROWS, tile
from wenxin_x.runtime.kernels.int8.weights import Packed, Panels
from wenxin_x.runtime.kernels.tasks import in_tasks
from wenxin_x.runtime.kernels.threads import openmp_for

COARSEST = 0.3  # see `quantise`; about one row in 25 of a published encoder is past it
_BLOCK_ROWS = 96
_FEWEST_BLOCK_ROWS = 48  # with fewer, each thread would wait for the whole weight; they share its columns
_CACHE_LINE = 64
_NO_ROWS = np.empty((0, 0), np.float32)

_Layer: TypeAlias = tuple[Panels, Floats, Floats, int]  # as in `Packed`, with a bias of whole panels third
_Quantised: TypeAlias = tuple[NDArray[np.uint8], Floats, NDArray[np.int64]]  # inputs, factors and places
_Norm: TypeAlias = tuple[Floats, Floats, float]  # the scale and the bias, each [1, width], and epsilon


class Norm(NamedTuple):
    scale: Floats
    bias: Floats
    epsilon: float

    def for_rows_of(self, x: Floats) -> _Norm:
        if not self.scale.shape == self.bias.shape == x.shape[1:]:
            raise ValueError("the shapes of a norm's inputs differ")  # a kernel checks no index
        return self.scale[None], self.bias[None], float(self.epsilon)


@inner
def _by_panels(quantised: _Quantised, count: int, layer: _Layer, first: int, stop: int, out: Floats) -> None:
    (inputs, factors, places), (panels, columns, bias, _) = quantised, layer
    for row in range(count - 1, -1, -1):
        target = np.int64(out.ctypes.data) + places[row, 0] * out.strides[0]
        second = row > 0 and places[row - 1, 0] == places[row, 0]
        places[row, 0], places[row, 1] = target, target if second else np.int64(bias.ctypes.data)
    steps, size = panels.shape[1], panels.strides[0]
    # The tiles of one panel fetch the next between them.
    pace = min(-(-PANEL * DEPTH // -(-count // TILE_ROWS)), _CACHE_LINE)
    for panel in range(first, stop):
        weights = np.int64(panels.ctypes.data) + panel * size
        for row in range(0, count, TILE_ROWS):
            addresses = (
                np.int64(inputs.ctypes.data) + row * inputs.strides[0],
                np.int64(factors.ctypes.data) + row * factors.strides[0],
                np.int64(places.ctypes.data) + row * places.strides[0],
                weights,
                np.int64(columns.ctypes.data) + panel * columns.strides[0],
                weights + size + row // TILE_ROWS * steps * pace,
            )
            tile(min(TILE_ROWS, count - row), addresses, steps, panel * PANEL, pace)


@in_order
def _multiply(x: Floats, layer: _Layer, first: int, stop: int, coarsest: float, out: Floats) -> None:
    """Fill the columns of `out` that belong to the panels from `first` to `stop`."""
    inputs = np.empty((2 * len(x), DEPTH * layer[0].shape[1] + GAP), np.uint8)
    factors, places = np.empty((2 * len(x), 2), np.float32), np.empty((2 * len(x), 2), np.int64)
    count = quantise(x, layer[3], coarsest, inputs, factors, places[:, 0])
    _by_panels((inputs, factors, places), count, layer, first, stop, out)


@inner
def _share(count: int, number: int, of: int, unit: int) -> tuple[int, int]:
    """Return where one of several even shares of `count` starts and stops, on a multiple of `unit`."""
    units = -(-count // unit)
    return min(units * number // of * unit, count), min(units * (number + 1) // of * unit, count)


@in_order
def _product_task(task: int, job: tuple[Floats, _Layer, int, float, int, int, Floats]) -> None:
    x, layer, activation, coarsest, blocks, parts, out = job
    (start, stop), (first, last) = (
        _share(len(x), task // parts, blocks, ROW_UNIT),
        _share(len(layer[0]), task % parts, parts, 1),
    )
    if start < stop and first < last:
        _multiply(x[start:stop], layer, first, last, coarsest, out[start:stop])
        if activation:
            own = out[start:stop, PANEL * first : PANEL * last]
            activate(own, activation, own)


@in_order
def _norm_task(task: int, job: tuple[Floats, Floats, _Norm, int, Floats]) -> None:
    x, added, norm, blocks, out = job
    start, stop = _share(len(x), task, blocks, 1)
    normalise(x[start:stop], added[start:stop], *norm, out[start:stop])


@in_order
def _tail_task(
    task: int, job: tuple[Floats, Floats, _Norm, _Layer, int, _Layer, _Norm, float, int, Floats]
) -> None:
    x, attended, first_norm, expand, activation, contract, last_norm, coarsest, blocks, out = job
    start, stop = _share(len(x), task, blocks, ROW_UNIT)
    own, normed = out[start:stop], aligned(stop - start, x.shape[1])
    hidden = aligned(stop - start, PANEL * len(expand[0]))
    normalise(x[start:stop], attended[start:stop], *first_norm, normed)
    first: Any = np.int64(0)  # for a plain 0, Numba would compile another copy
    _multiply(normed, expand, first, len(expand[0]), coarsest, hidden)
    activate(hidden, activation, hidden)
    _multiply(hidden, contract, first, len(contract[0]), coarsest, own)
    normalise(normed, own, *last_norm, own)


_product_tasks, _norm_tasks, _tail_tasks = map(in_tasks, (_product_task, _norm_task, _tail_task))


@in_order
def _run_product(parallel: int, tasks: int, *job: object) -> None:
    _product_tasks(parallel, tasks, job)


@in_order
def _run_norm(parallel: int, tasks: int, *job: object) -> None:
    _norm_tasks(parallel, tasks, job)


@in_order
def _run_tail(parallel: int, tasks: int, *job: object) -> None:
    _tail_tasks(parallel, tasks, job)


_ZEROS: dict[int, Floats] = {}


def _layer(inputs: int, weight: Packed, bias: Floats | None) -> _Layer:
    width = PANEL * len(weight.panels)
    if inputs != weight.shape[0] or (bias is not None and bias.shape != weight.shape[1:]):
        raise ValueError(f"cannot multiply rows of {inputs} by {weight.shape}")  # a kernel checks no index
    if bias is None:
        bias = _ZEROS[width] if width in _ZEROS else _ZEROS.setdefault(width, np.zeros(width, np.float32))
    elif len(bias) < width:
        bias = np.pad(bias, (0, width - len(bias)))
    return weight.panels, weight.columns, np.ascontiguousarray(bias), weight.top


def _blocks(rows: int, threads: int) -> int:
    """Return how many blocks the rows make: the same number for each thread, if there are enough."""
    if rows < threads * _FEWEST_BLOCK_ROWS:
        return -(-rows // (2 * _BLOCK_ROWS))
    return threads * -(-rows // (threads * _BLOCK_ROWS))


def product(
    x: Floats,
    weight: Packed,
    bias: Floats | None = None,
    *,
    activation: str | None = None,
    coarsest: float = COARSEST,
) -> Floats:
    """Return `activation(x @ weight + bias)`. `coarsest` decides which rows get 16 bits: 0 is all."""
    (rows, inputs), layer = x.shape, _layer(x.shape[1], weight, bias)
    # A decoding step makes hundreds of small results, and aligning them would cost more than it saves.
    out = empty(rows, len(layer[2])) if rows > 8 else np.empty((rows, len(layer[2])), np.float32)
    if rows:
        parallel, threads = openmp_for((rows + 8) * inputs * len(layer[2]) // 16)
        blocks = _blocks(rows, threads)
        parts = threads // math.gcd(blocks, threads)
        code = ACTIVATIONS[activation] if activation else 0
        job = np.ascontiguousarray(x), layer, code, float(coarsest), blocks, parts, out
        _run_product(parallel, blocks * parts, *job)
    return out if out.shape[1] == weight.shape[1] else np.ascontiguousarray(out[:, : weight.shape[1]])


def layer_norm(x: Floats, norm: Norm, added: Floats | None = None) -> Floats:
    """Normalise each row of `x`, or of its sum with `added`."""
    if added is not None and added.shape != x.shape:
        raise ValueError("the shapes of a norm's inputs differ")  # a kernel checks no index
    (parallel, threads), out = openmp_for(x.size), empty(*x.shape)
    inputs = map(np.ascontiguousarray, (x, _NO_ROWS if added is None else added))
    _run_norm(parallel, threads, *inputs, norm.for_rows_of(x), threads, out)
    return out


def block_tail(
    x: Floats,
    attended: Floats,
    norms: tuple[Norm, Norm],
    expand: tuple[Packed, Floats | None],
    activation: str,
    contract: tuple[Packed, Floats | None],
    coarsest: float = COARSEST,
) -> Floats:
    """As `BlockTail`: the sum and norm after attention, the feed-forward layers, and their sum and norm."""
    (rows, width), inner_width = x.shape, expand[0].shape[1]
    parallel, threads = openmp_for(x.size * inner_width)
    fits = (
        width % PANEL == inner_width % PANEL == 0
        and attended.shape == (rows, contract[0].shape[1]) == x.shape
    )
    if rows < threads * _FEWEST_BLOCK_ROWS or not fits:
        x = layer_norm(x, norms[0], attended)
        hidden = product(x, *expand, activation=activation, coarsest=coarsest)
        return layer_norm(x, norms[1], product(hidden, *contract, coarsest=coarsest))
    blocks, out = _blocks(rows, threads), empty(rows, width)
    layers = _layer(width, *expand), ACTIVATIONS[activation], _layer(inner_width, *contract)
    first, last = (each.for_rows_of(x) for each in norms)
    inputs = map(np.ascontiguousarray, (x, attended))
    _run_tail(parallel, blocks, *inputs, first, *layers, last, float(coarsest), blocks, out)
    return out
