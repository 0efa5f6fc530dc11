"""Attention in float32 for a pass in int8, with no gradient. Each query has a lane of a vector.

Rounding to bytes magnifies a change in a float's last bit. Here a query's sums run over its own keys in their
order, so not even that bit depends on the batch, or on how much of a prompt was cached.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wenxin_x.networks import Indices, Layout
from wenxin_x.runtime.kernels.compiler import Floats, aligned, empty, f32, in_order, inner
from wenxin_x.runtime.kernels.tasks import in_tasks
from wenxin_x.runtime.kernels.threads import openmp_for
from wenxin_x.runtime.kernels.vectors import LANES, exp2, fma, full, larger, load, store, summed, where_below

_Numbers: TypeAlias = NDArray[np.int64]
_ANY_DISTANCE, _UNSEEN, _LOG2_E = 2**40, -3e38, math.log2(math.e)
_FIRST, _LAST, _INVERSE = range(3)  # the rows of `lanes`
_NO_BIAS, _NO_TABLE = np.empty((0, 0, 0), np.float32), np.empty((0, 0), np.float32)


class Keys(NamedTuple):
    """Keys and values, each [places, heads * width], and which of them each row has."""

    keys: Floats
    values: Floats
    layout: Layout
    heads: int
    starts: Indices  # of each row, in `places`
    places: Indices | None = None  # none if each row's lie together


class _Job(NamedTuple):
    queries: Floats
    keys: Floats
    values: Floats
    key_column: int  # where the first head starts, since the three may be one array
    value_column: int
    rows: _Numbers  # [4, rows]: the first query, their number, the first of `places`, and their number
    places: _Numbers
    key_heads: int
    group: int  # heads of the queries for each of the keys
    parts: int  # tasks for each row
    behind: int  # how far a query sees
    ahead: int
    scale: float
    bias: Floats
    for_queries: Floats  # the tables of `relative_attention`
    for_keys: Floats
    out: Floats


@inner
def _score(queries: Floats, keys: Floats, places: _Numbers, scores: Floats) -> None:
    """`queries` are [width, LANES]. The last key is repeated to make up four."""
    last = len(places) - 1
    for key in range(0, len(places), 4):
        one, two = np.uint64(places[key]), np.uint64(places[min(key + 1, last)])
        three, four = np.uint64(places[min(key + 2, last)]), np.uint64(places[min(key + 3, last)])
        a = b = c = d = full(0.0)
        for at in range(len(queries)):
            own = load(queries, at, 0)
            a, b = fma(own, keys[one, at], a), fma(own, keys[two, at], b)
            c, d = fma(own, keys[three, at], c), fma(own, keys[four, at], d)
        store(scores, key, 0, a)
        store(scores, key + 1, 0, b)
        store(scores, key + 2, 0, c)
        store(scores, key + 3, 0, d)


@inner
def _add_distances(
    own: Floats,
    keys: Floats,
    places: _Numbers,
    tables: tuple[Floats, Floats],
    offset: int,
    scale: float,
    scores: Floats,
) -> None:
    """`own` is one query, [1, width], and `offset` is the first key's from it."""
    for_queries, for_keys = tables
    reach = max(len(for_queries), len(for_keys)) // 2
    for key in range(len(places)):
        distance, total = min(max(offset + key, -reach), reach) + reach, full(0.0)
        for at in range(0, own.shape[1], LANES):
            if len(for_queries):
                total = fma(load(own, 0, at), load(for_queries, distance, at), total)
            if len(for_keys):
                total = fma(load(keys, places[key], at), load(for_keys, distance, at), total)
        scores[key] += summed(total) * f32(scale)


@inner
def _softmax(scores: Floats, first_key: int, limited: bool, lanes: Floats) -> None:
    """Turn each lane's scores into shares, which are still to be multiplied by its inverse."""
    top, total, first, last = full(_UNSEEN), full(0.0), load(lanes, _FIRST, 0), load(lanes, _LAST, 0)
    for key in range(len(scores)):
        own, place = load(scores, key, 0), first_key + key
        if limited:
            own = where_below(place, first, _UNSEEN, where_below(last, place, _UNSEEN, own))
            store(scores, key, 0, own)
        top = larger(own, top)
    for key in range(len(scores)):
        power = (load(scores, key, 0) - top) * _LOG2_E
        shares = where_below(power, -80.0, 0.0, exp2(larger(power, -80.0)))  # clear of subnormal numbers
        store(scores, key, 0, shares)
        total = total + shares
    store(lanes, _INVERSE, 0, 1.0 / total)


@inner
def _mix(shares: Floats, values: Floats, places: _Numbers, count: int, mixed: Floats) -> None:
    """Fill the rows of `mixed` for the first `count` lanes, four at a time."""
    for at in range(0, values.shape[1], LANES):
        for lane in range(0, count, 4):
            a = b = c = d = full(0.0)
            own = shares[:, lane:]
            for key in range(len(places)):
                value = load(values, places[key], at)
                a, b = fma(value, own[key, 0], a), fma(value, own[key, 1], b)
                c, d = fma(value, own[key, 2], c), fma(value, own[key, 3], d)
            store(mixed, lane, at, a)
            store(mixed, lane + 1, at, b)
            store(mixed, lane + 2, at, c)
            store(mixed, lane + 3, at, d)


@inner
def _attend(
    job: _Job, row: int, key_head: int, first: int, room: tuple[Floats, Floats, Floats, Floats, _Numbers]
) -> None:
    """Serve one vector of a row's pairs of a query and a head, from the pair `first` on."""
    turned, scores, lanes, mixed, pairs = room
    start, queries, first_place, keys = job.rows[0, row], job.rows[1, row], job.rows[2, row], job.rows[3, row]
    width, count = len(turned), min(LANES, queries * job.group - first)
    query, head = divmod(first, job.group)
    for lane in range(count):
        pairs[lane, 0], pairs[lane, 1] = query, key_head * job.group + head
        place, own = (
            min(max(keys - queries + query, 0), keys - 1),
            job.queries[start + query, pairs[lane, 1] * width :],
        )
        lanes[_FIRST, lane], lanes[_LAST, lane] = max(place - job.behind, 0), min(place + job.ahead, keys - 1)
        for at in range(width):
            turned[at, np.uint64(lane)] = own[at]
        query, head = (query, head + 1) if head + 1 < job.group else (query + 1, 0)
    for at in range(width):
        store(turned, at, 0, load(turned[:, :count], at, 0) * job.scale)
    low, high = int(lanes[_FIRST, 0]), int(lanes[_LAST, count - 1]) + 1
    places, column = job.places[first_place + low : first_place + high], key_head * width
    own_keys = job.keys[:, job.key_column + column : job.key_column + column + width]
    _score(turned, own_keys, places, scores)
    for lane in range(count if len(job.bias) else 0):
        bias = job.bias[pairs[lane, 1], pairs[lane, 0], low:]
        for key in range(len(places)):
            scores[key, np.uint64(lane)] += bias[key]
    for lane in range(count if len(job.for_queries) + len(job.for_keys) else 0):
        query, columns = pairs[lane, 0], slice(column, column + width)
        tables = job.for_queries[:, columns], job.for_keys[:, columns]
        own_query = job.queries[start + query : start + query + 1, columns]
        _add_distances(own_query, own_keys, places, tables, low - query, job.scale, scores[:, lane])
    _softmax(scores[: len(places)], low, min(job.behind, job.ahead) < keys, lanes)
    _mix(
        scores,
        job.values[:, job.value_column + column : job.value_column + column + width],
        places,
        count,
        mixed,
    )
    for lane in range(count):
        out = job.out[:, pairs[lane, 1] * width : (pairs[lane, 1] + 1) * width]
        for at in range(0, width, LANES):
            store(out, start + pairs[lane, 0], at, load(mixed, lane, at) * lanes[_INVERSE, lane])


@in_order
def _task(task: int, job: _Job) -> None:
    (row, part), width = divmod(task, job.parts), job.out.shape[1] // (job.key_heads * job.group)
    lanes: Any = np.int64(LANES)  # for a constant, Numba would compile another copy
    room = (
        aligned(width, lanes),
        aligned(job.rows[3, row] + 3, lanes),
        np.zeros((3, LANES), np.float32),
        aligned(lanes, width),
        np.empty((LANES, 2), np.int64),
    )
    for key_head in range(job.key_heads * part // job.parts, job.key_heads * (part + 1) // job.parts):
        for first in range(0, job.rows[1, row] * job.group, LANES):
            _attend(job, row, key_head, first, room)


_tasks = in_tasks(_task)


@in_order
def _run(parallel: int, job: _Job) -> None:
    if job.places.max() >= min(len(job.keys), len(job.values)) or (job.rows[2] + job.rows[3]).max() > len(
        job.places
    ):
        raise ValueError("attention's keys do not fit their layout")  # a kernel checks no index
    _tasks(parallel, job.rows.shape[1] * job.parts, job)


def attention(
    queries: Floats,
    layout: Layout,
    keys: Keys,
    *,
    scale: float,
    causal: bool = False,
    reach: int | None = None,
    bias: Floats | None = None,
    tables: tuple[Floats | None, Floats | None] = (None, None),
    joined_width: int | None = None,
) -> Floats:
    """As `Ops.attention`, or with `tables` as `Ops.relative_attention`, on packed rows.

    With `joined_width`, the three arrays are one, whose thirds each start with that many columns.
    """
    whole, third = joined_width or queries.shape[1], queries.shape[1] // 3 if joined_width else 0
    group = 1 if joined_width else whole // keys.keys.shape[1]
    if (
        len(queries) != len(layout.cell_rows)
        or layout.padded
        or keys.keys.shape[1] != keys.values.shape[1]
        or queries.shape[1] % keys.keys.shape[1]
        or (bias is not None and bias.shape != (keys.heads * group, layout.longest, keys.layout.longest))
    ):
        raise ValueError("attention's inputs do not fit their layouts")  # a kernel checks no index
    parallel, threads = openmp_for(
        len(queries) * keys.layout.longest * whole + 20_000 * layout.rows * keys.heads
    )
    behind = _ANY_DISTANCE if reach is None else reach
    for_queries, for_keys = (_NO_TABLE if each is None else np.ascontiguousarray(each) for each in tables)
    job = _Job(
        np.ascontiguousarray(queries),
        np.ascontiguousarray(keys.keys),
        np.ascontiguousarray(keys.values),
        third,
        2 * third,
        np.array([layout.starts, layout.lengths, keys.starts, keys.layout.lengths], np.int64),
        np.arange(len(keys.keys)) if keys.places is None else np.ascontiguousarray(keys.places, np.int64),
        keys.heads,
        group,
        min(keys.heads, -(-4 * threads // layout.rows)),
        behind,
        0 if causal else behind,
        float(scale),
        _NO_BIAS if bias is None else np.ascontiguousarray(bias),
        for_queries,
        for_keys,
        empty(len(queries), whole),
    )
    _run(parallel, job)
    return job.out
