"""Attention of a few new tokens, which reads a cache's keys and values where they lie."""

import numpy as np
from numpy.typing import NDArray

from wenxin_x.networks import Indices, Layout
from wenxin_x.networks.ops import Stored
from wenxin_x.runtime.kernels.compiler import Differentiable, Floats, empty, f32, kernel, softmax_row
from wenxin_x.runtime.kernels.threads import spread

MOST_QUERIES = 96  # in a row; for more, matrix products repay gathering the keys


@kernel
def _attend(
    start: int,
    stop: int,
    queries: Floats,
    keys: Floats,
    values: Floats,
    places: NDArray[np.int64],
    seen: NDArray[np.int64],
    scale: float,
    lanes: tuple[int, ...],
    out: Floats,
) -> None:
    """`lanes` has an item for each two of a head's values. The compiler then knows the width, and unrolls."""
    cells, heads, width = len(queries), queries.shape[2], 2 * len(lanes)
    longest = (seen[:, 1] - seen[:, 0]).max()
    scores, shares = np.empty((heads, longest), np.float32), np.empty((heads, longest), np.float32)
    for task in range(start, stop):
        group, cell = divmod(task, cells)  # so each thread gets some of every row, long or short
        first, count = seen[cell, 0], seen[cell, 1] - seen[cell, 0]
        for key in range(count):
            place = places[first + key]
            for head in range(heads):
                total = f32(0)
                for at in range(width):
                    total += queries[cell, group, head, at] * keys[place, group, at]
                scores[head, key] = total * f32(scale)
        for head in range(heads):
            softmax_row(scores[head, :count], shares[head, :count])
            mixed = out[cell, group, head]
            mixed[:] = 0
            for key in range(count):
                share, value = shares[head, key], values[places[first + key], group]
                for at in range(width):
                    mixed[at] += share * value[at]


def _seen(layout: Layout, keys: Layout, reach: int | None) -> NDArray[np.int64]:
    """[cells, 2]: from where to where each query's keys are listed."""
    first = keys.starts[layout.cell_rows]
    stop = first + (keys.lengths - layout.lengths)[layout.cell_rows] + layout.positions + 1
    return np.column_stack([first if reach is None else np.maximum(first, stop - 1 - reach), stop])


def cached_attention(
    queries: Floats,
    keys: Floats,
    values: Floats,
    *,
    layout: Layout,
    stored: Stored,
    scale: float,
    reach: int | None,
) -> Differentiable:
    """As `Ops.cached_attention`, with the arrays of its tensors."""
    places, heads = stored.places, stored.heads

    def checked() -> Indices:
        seen = _seen(layout, stored.layout, reach).astype(np.int64)
        if (
            len(seen) != len(queries)
            or seen.max() > len(places)
            or places.max() >= min(len(keys), len(values))
        ):
            raise ValueError("the cache does not fit its layouts")  # a kernel checks no index
        return seen

    seen, width = stored.layout.derived(("seen", reach, len(keys)), checked), keys.shape[1] // heads
    if width % 2:
        raise ValueError("a head's width must be even, as for rotary positions")
    by_head, out = queries.reshape(len(queries), heads, -1, width), empty(*queries.shape)
    spread(
        _attend,
        len(queries) * heads,
        len(places) * queries.shape[1] // 4,
        by_head,
        keys.reshape(-1, heads, width),
        values.reshape(-1, heads, width),
        places,
        seen,
        scale,
        (0,) * (width // 2),
        out.reshape(by_head.shape),
    )
    return out, lambda _: []
