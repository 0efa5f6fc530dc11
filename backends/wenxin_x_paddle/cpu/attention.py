"""Attention straight on packed tokens: each row and head at its own length, with no padding or transposes."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numba
import numpy as np
from numpy.typing import NDArray

from wenxin_x.networks.ops import MASKED, DropoutMask
from wenxin_x.runtime.kernels.compiler import Differentiable, Draws, Floats, empty, f32, kernel, softmax_row
from wenxin_x.runtime.kernels.threads import spread
from wenxin_x_paddle.cpu.signals import without_signals

_Matrix: TypeAlias = tuple[np.int64, np.int64, int]  # order, address, step between rows
_NO_BIAS = np.empty((0, 0, 0), np.float32)
_NO_DRAWS = np.empty((0, 0, 0, 0), np.uint16)
_PLAIN, _TRANSPOSED = ord("N"), ord("T")
_FACTOR = numba.uintp, numba.int64  # an address, and the step between rows
_sgemm = numba.types.ExternalFunction(
    "dnnl_sgemm",
    numba.int32(
        *[numba.int8] * 2, *[numba.int64] * 3, numba.float32, *_FACTOR, *_FACTOR, numba.float32, *_FACTOR
    ),
)


class Rows(NamedTuple):
    """Where each row's queries and keys lie. Rows may share keys only if no gradient is taken."""

    query_starts: NDArray[np.int64]
    query_lengths: NDArray[np.int64]
    key_starts: NDArray[np.int64]
    key_lengths: NDArray[np.int64]


class _Job(NamedTuple):
    queries: Floats  # [cells, heads, width], like the next two
    keys: Floats
    values: Floats
    rows: Rows
    scale: np.float32
    causal: bool
    bias: Floats
    draws: Draws
    least: np.uint16
    gain: np.float32
    shares: Floats  # [heads, pairs]: the softmax, kept for the gradient; or empty
    share_starts: NDArray[np.int64]
    largest: int  # pairs of a query and a key in any one row
    group: int  # (head, row) tasks that one thread must take together


@kernel
def _multiply(
    left: _Matrix,
    right: _Matrix,
    out: _Matrix,
    sizes: tuple[int, int, int],
    factor: np.float32,
) -> None:
    """Sizes are rows, columns and the inner length."""
    rows, columns, inner = sizes
    if _sgemm(
        left[0],
        right[0],
        rows,
        columns,
        inner,
        factor,
        left[1],
        left[2],
        right[1],
        right[2],
        0,
        out[1],
        out[2],
    ):
        raise MemoryError("oneDNN could not multiply")


@kernel
def _head(x: Floats, start: int, head: int, order: np.int64) -> _Matrix:
    return (
        order,
        np.int64(x.ctypes.data) + 4 * (start * x.shape[1] + head) * x.shape[2],
        x.shape[1] * x.shape[2],
    )


@kernel
def _square(x: Floats, order: np.int64) -> _Matrix:
    return order, np.int64(x.ctypes.data), x.shape[1]


@kernel
def _drop(x: Floats, job: _Job, row: int, head: int, out: Floats) -> None:
    draws, least, gain = job.draws[row, head], job.least, job.gain
    for query in range(x.shape[0]):
        for key in range(x.shape[1]):
            out[query, key] = x[query, key] * (gain if draws[query, key] >= least else f32(0))


@kernel
def _forward(start: int, stop: int, job: _Job, room: Floats, out: Floats) -> None:
    width, bias, plain, turned = out.shape[2], job.bias, np.int64(_PLAIN), np.int64(_TRANSPOSED)
    for task in range(start * job.group, stop * job.group):
        head, row = divmod(task, len(job.share_starts))
        first, count = job.rows.query_starts[row], job.rows.query_lengths[row]
        first_key, keys = job.rows.key_starts[row], job.rows.key_lengths[row]
        scores = room[0, : count * keys].reshape(count, keys)
        kept = job.shares[head, job.share_starts[row] :] if len(job.shares) else room[1]
        shares = kept[: count * keys].reshape(count, keys)
        own, other = _head(job.queries, first, head, plain), _head(job.keys, first_key, head, turned)
        _multiply(own, other, _square(scores, plain), (count, keys, width), job.scale)
        for query in range(count):
            if len(bias):
                for key in range(keys):
                    scores[query, key] += bias[head, query, key]
            if job.causal:
                scores[query, query + 1 :] = MASKED
            softmax_row(scores[query], shares[query])
        if len(job.draws):
            _drop(shares, job, row, head, scores)
            shares = scores
        values, mixed = _head(job.values, first_key, head, plain), _head(out, first, head, plain)
        _multiply(_square(shares, plain), values, mixed, (count, width, keys), f32(1))


@kernel
def _backward(
    start: int, stop: int, job: _Job, room: Floats, above: Floats, out: tuple[Floats, Floats, Floats, Floats]
) -> None:
    of_queries, of_keys, of_values, of_bias = out
    width, plain, turned = above.shape[2], np.int64(_PLAIN), np.int64(_TRANSPOSED)
    for task in range(start * job.group, stop * job.group):
        head, row = divmod(task, len(job.share_starts))
        first, count = job.rows.query_starts[row], job.rows.query_lengths[row]
        first_key, keys = job.rows.key_starts[row], job.rows.key_lengths[row]
        shares = job.shares[head, job.share_starts[row] :][: count * keys].reshape(count, keys)
        slopes, dropped = room[0, : count * keys].reshape(count, keys), shares
        given, values = _head(above, first, head, plain), _head(job.values, first_key, head, turned)
        _multiply(given, values, _square(slopes, plain), (count, keys, width), f32(1))
        if len(job.draws):
            dropped = room[1, : count * keys].reshape(count, keys)
            _drop(slopes, job, row, head, dropped)
            slopes, dropped = dropped, slopes
            _drop(shares, job, row, head, dropped)
        by_key, by_query = (keys, width, count), (count, width, keys)
        _multiply(_square(dropped, turned), given, _head(of_values, first_key, head, plain), by_key, f32(1))
        for query in range(count):
            mean = f32(0)
            for key in range(keys):
                mean += slopes[query, key] * shares[query, key]
            for key in range(keys):
                slopes[query, key] = (slopes[query, key] - mean) * shares[query, key]
            if len(of_bias):
                for key in range(keys):
                    of_bias[head, query, key] += slopes[query, key]
        own, other = _head(job.queries, first, head, plain), _head(job.keys, first_key, head, plain)
        _multiply(_square(slopes, plain), other, _head(of_queries, first, head, plain), by_query, job.scale)
        _multiply(_square(slopes, turned), own, _head(of_keys, first_key, head, plain), by_key, job.scale)


def attention(
    queries: Floats,
    keys: Floats,
    values: Floats,
    bias: Floats | None = None,
    *,
    rows: Rows,
    heads: int,
    scale: float,
    causal: bool,
    mask: DropoutMask | None,
    differentiable: bool,
) -> Differentiable:
    """As `Ops.attention`. The rows cover every query, and `mask` is [rows, heads, longest, longest key]."""
    grid = heads, rows.query_lengths.max(), rows.key_lengths.max()
    if (
        keys.shape != values.shape
        or keys.shape[1] != queries.shape[1]
        or len(rows.query_lengths) != len(rows.key_lengths)
        or rows.query_lengths.sum() != len(queries)
        or (rows.key_starts + rows.key_lengths).max() > len(keys)
        or (bias is not None and bias.shape != grid)
    ):
        raise ValueError("attention's inputs do not fit their layouts")  # a kernel checks no index
    pairs = rows.query_lengths * rows.key_lengths

    def by_head(x: Floats) -> Floats:
        return x.reshape(len(x), heads, -1)

    job = _Job(
        by_head(queries),
        by_head(keys),
        by_head(values),
        rows,
        f32(scale),
        causal,
        _NO_BIAS if bias is None else bias,
        *(mask or DropoutMask(_NO_DRAWS, np.uint16(0), f32(1))),
        shares=empty(heads if differentiable else 0, int(pairs.sum())),
        share_starts=np.cumsum(pairs) - pairs,
        largest=int(pairs.max()),
        group=1 if bias is None else len(pairs),  # rows add into one head's gradient of the bias
    )

    def run(function: Callable[..., None], *arrays: object) -> None:
        without_signals(
            spread,
            lambda start, stop: function(start, stop, job, empty(2, job.largest), *arrays),
            heads * len(pairs) // job.group,
            int(pairs.sum()) * queries.shape[1] // 4 + 1000 * heads * len(pairs),
        )

    def backward(above: Floats) -> list[Floats]:
        gradients = [empty(*each.shape) for each in (queries, keys, values)]
        of_bias = np.zeros_like(job.bias)
        run(_backward, by_head(above), (*map(by_head, gradients), of_bias))
        return [*gradients, of_bias]

    out = empty(*queries.shape)
    run(_forward, by_head(out))
    return out, backward


@kernel
def _interleave(
    start: int, stop: int, past: Floats, starts: NDArray[np.int64], new: Floats, out: Floats
) -> None:
    length = out.shape[1] - new.shape[1]
    for row in range(start, stop):
        for place in range(out.shape[1]):
            source = past[starts[row] + place] if place < length else new[row, place - length]
            for column in range(len(source)):
                out[row, place, column] = source[column]


def extended(past: Floats, new: Floats, *, starts: NDArray[np.int64], length: int) -> Differentiable:
    """Follow the `length` cells of `past` at each start with that row's share of `new`. No gradient."""
    if starts.max() + length > len(past) or past.shape[1] != new.shape[1]:
        raise ValueError("the memories do not fit their layouts")  # a kernel checks no index
    new = new.reshape(len(starts), -1, new.shape[1])
    out = empty(len(starts), length + new.shape[1], new.shape[2])
    spread(_interleave, len(out), out.size, past, starts, new, out)
    return out.reshape(-1, out.shape[2]), lambda _: []
