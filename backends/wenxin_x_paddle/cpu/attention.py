"""Attention straight on packed tokens: each row and head at its own length, with no padding or transposes."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numba
import numpy as np
from numpy.typing import NDArray

from wenxin_x.networks import Indices
from wenxin_x.networks.ops import DropoutMask
from wenxin_x.networks.tiles import LONGEST_WHOLE, Sight, Tiles
from wenxin_x.runtime.kernels.compiler import Differentiable, Draws, Floats, empty, f32, kernel, softmax_row
from wenxin_x.runtime.kernels.threads import spread
from wenxin_x_paddle.cpu.signals import without_signals

_Matrix: TypeAlias = tuple[np.int64, np.int64, int]  # order, address, step between rows
_ANY_DISTANCE = 2**40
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


class Plan(NamedTuple):
    """Where each tile's queries and keys lie. Rows may share keys only if no gradient is taken."""

    query_starts: NDArray[np.int64]
    queries: NDArray[np.int64]
    key_starts: NDArray[np.int64]
    keys: NDArray[np.int64]
    places: NDArray[np.int64]  # of each tile's first query, among its keys
    row_edges: NDArray[np.int64]  # each row's first tile, and then their number
    behind: int  # how far a query sees
    ahead: int
    most_queries: int
    most_keys: int

    @classmethod
    def of(cls, tiles: Tiles, query_starts: Indices, key_starts: Indices, sight: Sight) -> "Plan":
        reach = _ANY_DISTANCE if sight.reach is None else sight.reach
        return cls(
            (query_starts[tiles.rows] + tiles.first_queries).astype(np.int64),
            tiles.queries.astype(np.int64),
            (key_starts[tiles.rows] + tiles.first_keys).astype(np.int64),
            tiles.keys.astype(np.int64),
            tiles.places.astype(np.int64),
            np.searchsorted(tiles.rows, np.arange(len(query_starts) + 1)),
            reach,
            0 if sight.causal else reach,
            int(tiles.queries.max()),
            int(tiles.keys.max()),
        )


class _Job(NamedTuple):
    queries: Floats  # [cells, heads, width]; the next two may have fewer heads
    keys: Floats
    values: Floats
    plan: Plan
    scale: np.float32
    bias: Floats
    draws: Draws
    least: np.uint16
    gain: np.float32
    shares: Floats  # [heads, pairs]: the softmax, kept for the gradient; or empty
    share_starts: NDArray[np.int64]
    adds: np.float32  # 1 if several tiles or heads add into a key's gradient, and otherwise 0
    together: int  # (key head, row) tasks of the backward pass that one thread must take


@kernel
def _multiply(
    left: _Matrix,
    right: _Matrix,
    out: _Matrix,
    sizes: tuple[int, int, int],
    factor: np.float32,
    kept: np.float32,
) -> None:
    """Sizes are rows, columns and the inner length. What `out` holds is multiplied by `kept` and added."""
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
        kept,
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
def _drop(x: Floats, job: _Job, tile: int, head: int, out: Floats) -> None:
    draws, least, gain = job.draws[tile, head], job.least, job.gain
    for query in range(x.shape[0]):
        for key in range(x.shape[1]):
            out[query, key] = x[query, key] * (gain if draws[query, key] >= least else f32(0))


@kernel
def _shares(job: _Job, tile: int, head: int, room: Floats, known: bool) -> Floats:
    """Return the tile's softmax. Unless it is `known`, this works it out, and overwrites `room[0]`."""
    plan, bias = job.plan, job.bias
    count, keys = plan.queries[tile], plan.keys[tile]
    kept = job.shares[head, job.share_starts[tile] :] if len(job.shares) else room[2]
    scores, shares = room[0, : count * keys].reshape(count, keys), kept[: count * keys].reshape(count, keys)
    if known:
        return shares
    key_head, plain = head * job.keys.shape[1] // job.queries.shape[1], np.int64(_PLAIN)
    own = _head(job.queries, plan.query_starts[tile], head, plain)
    other = _head(job.keys, plan.key_starts[tile], key_head, np.int64(_TRANSPOSED))
    _multiply(own, other, _square(scores, plain), (count, keys, job.keys.shape[2]), job.scale, f32(0))
    for query in range(count):
        if len(bias):
            for key in range(keys):
                scores[query, key] += bias[head, query, key]
        place = min(max(plan.places[tile] + query, 0), keys - 1)
        first, stop = max(place - plan.behind, 0), min(place + plan.ahead + 1, keys)
        if stop - first < keys:
            shares[query] = 0
        softmax_row(scores[query, first:stop], shares[query, first:stop])
    return shares


@kernel
def _forward(start: int, stop: int, job: _Job, room: Floats, out: Floats) -> None:
    plan, plain = job.plan, np.int64(_PLAIN)
    for task in range(start, stop):
        head, tile = divmod(task, len(plan.queries))
        shares = _shares(job, tile, head, room, False)
        count, keys = shares.shape
        if len(job.draws):
            dropped = room[0, : count * keys].reshape(count, keys)
            _drop(shares, job, tile, head, dropped)
            shares = dropped
        values = _head(job.values, plan.key_starts[tile], head * job.keys.shape[1] // out.shape[1], plain)
        mixed = _head(out, plan.query_starts[tile], head, plain)
        _multiply(_square(shares, plain), values, mixed, (count, out.shape[2], keys), f32(1), f32(0))


@kernel
def _tile_backward(
    job: _Job, tile: int, head: int, room: Floats, above: Floats, out: tuple[Floats, Floats, Floats, Floats]
) -> None:
    of_queries, of_keys, of_values, of_bias = out
    width, plain, turned = above.shape[2], np.int64(_PLAIN), np.int64(_TRANSPOSED)
    first, first_key = job.plan.query_starts[tile], job.plan.key_starts[tile]
    key_head, one, zero = head * job.keys.shape[1] // above.shape[1], f32(1), f32(0)
    shares = _shares(job, tile, head, room, len(job.shares) > 0)
    count, keys = shares.shape
    slopes, dropped = room[0, : count * keys].reshape(count, keys), shares
    given, values = _head(above, first, head, plain), _head(job.values, first_key, key_head, turned)
    _multiply(given, values, _square(slopes, plain), (count, keys, width), one, zero)
    if len(job.draws):
        dropped = room[1, : count * keys].reshape(count, keys)
        _drop(slopes, job, tile, head, dropped)
        slopes, dropped = dropped, slopes
        _drop(shares, job, tile, head, dropped)
    by_key, by_query = (keys, width, count), (count, width, keys)
    _multiply(
        _square(dropped, turned), given, _head(of_values, first_key, key_head, plain), by_key, one, job.adds
    )
    for query in range(count):
        mean = f32(0)
        for key in range(keys):
            mean += slopes[query, key] * shares[query, key]
        for key in range(keys):
            slopes[query, key] = (slopes[query, key] - mean) * shares[query, key]
        if len(of_bias):
            for key in range(keys):
                of_bias[head, query, key] += slopes[query, key]
    own, other = _head(job.queries, first, head, plain), _head(job.keys, first_key, key_head, plain)
    of_own, of_other = _head(of_queries, first, head, plain), _head(of_keys, first_key, key_head, plain)
    _multiply(_square(slopes, plain), other, of_own, by_query, job.scale, zero)
    _multiply(_square(slopes, turned), own, of_other, by_key, job.scale, job.adds)


@kernel
def _backward(
    start: int, stop: int, job: _Job, room: Floats, above: Floats, out: tuple[Floats, Floats, Floats, Floats]
) -> None:
    edges, group = job.plan.row_edges, above.shape[1] // job.keys.shape[1]
    for task in range(start * job.together, stop * job.together):
        key_head, row = divmod(task, len(edges) - 1)
        for head in range(key_head * group, (key_head + 1) * group):
            for tile in range(edges[row], edges[row + 1]):
                _tile_backward(job, tile, head, room, above, out)


def attention(
    queries: Floats,
    keys: Floats,
    values: Floats,
    bias: Floats | None = None,
    *,
    plan: Plan,
    heads: int,
    scale: float,
    mask: DropoutMask | None,
    differentiable: bool,
) -> Differentiable:
    """As `Ops.attention`. The tiles cover every query; `mask` is [tiles, heads, most queries, most keys]."""
    rows, width = len(plan.row_edges) - 1, queries.shape[1] // heads
    if (
        keys.shape != values.shape
        or queries.shape[1] % keys.shape[1]
        or plan.queries.sum() != len(queries)
        or (plan.key_starts + plan.keys).max() > len(keys)
        or (bias is not None and bias.shape != (heads, plan.most_queries, plan.most_keys))
    ):
        raise ValueError("attention's inputs do not fit their layouts")  # a kernel checks no index
    pairs, key_heads = plan.queries * plan.keys, keys.shape[1] // width
    # For long rows the backward pass works the softmax out again, since keeping it would take a square.
    keeps = differentiable and plan.most_keys <= LONGEST_WHOLE
    once = differentiable and key_heads == heads and len(pairs) == rows and plan.keys.sum() == len(keys)

    def by_head(x: Floats) -> Floats:
        return x.reshape(len(x), -1, width)

    job = _Job(
        by_head(queries),
        by_head(keys),
        by_head(values),
        plan,
        f32(scale),
        _NO_BIAS if bias is None else bias,
        *(mask or DropoutMask(_NO_DRAWS, np.uint16(0), f32(1))),
        shares=empty(heads if keeps else 0, int(pairs.sum())),
        share_starts=np.cumsum(pairs) - pairs,
        adds=f32(not once),
        together=1 if bias is None else rows,  # rows add into one head's gradient of the bias
    )

    def run(function: Callable[..., None], tasks: int, *arrays: object) -> None:
        without_signals(
            spread,
            lambda start, stop: function(start, stop, job, empty(3, int(pairs.max())), *arrays),
            tasks,
            int(pairs.sum()) * queries.shape[1] // 4 + 1000 * heads * len(pairs),
        )

    def backward(above: Floats) -> list[Floats]:
        gradients = [
            empty(*queries.shape),
            *(empty(*keys.shape) if once else np.zeros_like(keys) for _ in range(2)),
        ]
        of_bias = np.zeros_like(job.bias)
        run(_backward, key_heads * rows // job.together, by_head(above), (*map(by_head, gradients), of_bias))
        return [*gradients, of_bias]

    out = empty(*queries.shape)
    run(_forward, heads * len(pairs), by_head(out))
    return out, backward
