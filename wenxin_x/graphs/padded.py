"""The coarse operations for padded rows whose number and length are known only when the graph runs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from wenxin_x.graphs.nodes import ANY, Node, Recorder, constant, untraceable
from wenxin_x.networks import Memory
from wenxin_x.networks.ops import MASKED, LstmState
from wenxin_x.networks.tiles import Sight

_plain = Recorder()


def _count(stop: Node | int) -> Node:
    """Return 0, 1, ... `stop` - 1."""
    return stop.then("range", (ANY,)) if isinstance(stop, Node) else constant(np.arange(stop), integer=True)


def _as_float(x: Node) -> Node:
    return Node("to_float", (x,), x.dims)


def _transpose(x: Node, *axes: int) -> Node:
    return x.then("transpose", (x.dims[axis] for axis in axes), axes=axes)


def _unseen(ahead: Node, sight: Sight) -> Node:
    """Return what to add to the scores of keys that lie so far ahead of their queries."""
    outside = (ahead * -1).combine("less", 0 if sight.causal else -(sight.reach or 0))
    if sight.reach is not None:
        outside += ahead.combine("less", -sight.reach)
    return _as_float(outside) * MASKED


@dataclass(frozen=True, eq=False)
class PaddedLayout:
    """Stands in for a padded `Layout`."""

    lengths: Node  # [rows]
    longest: Node | int
    full: bool = False  # every row is as long as the longest
    placeholder: bool = False  # each row's first cell is no token
    padded = True

    @classmethod
    def of(cls, grid: Node, padding: int) -> "PaddedLayout":
        """A row of [rows, longest] ends at its last value that is not `padding`, and has at least one."""
        longest = grid.shape[1]
        ends = grid.combine("unequal", padding) * (_count(longest) + 1)
        return cls(_plain.largest(ends).combine("maximum", 1), longest)

    def one_a_row(self) -> "PaddedLayout":
        return PaddedLayout(self.lengths * 0 + 1, 1, full=True)

    def repeated(self, times: int) -> "PaddedLayout":
        return PaddedLayout(self.lengths * times, self.longest * times, self.full)

    def positions_after(self, past: "PaddedLayout") -> Node:
        return _plain.reshape(self.places + _plain.reshape(past.tokens, (-1, 1)), (-1,))

    def farthest(self, limit: int) -> int:
        return limit

    def places_in_runs(self, segments: Node) -> Node:
        """Each place's distance from the last one before it that has another segment."""
        counted, rows, longest = _count(self.longest), self.rows, self.longest
        earlier = _plain.reshape(counted, (-1, 1))
        own, others = (_plain.reshape(segments, shape) for shape in ((rows, 1, longest), (rows, longest, 1)))
        before = _plain.largest(others.combine("unequal", own) * earlier.combine("less", counted) * earlier)
        return _plain.reshape(self.places - before, (-1,))

    @property
    def tokens(self) -> Node:
        return self.lengths - int(self.placeholder)

    @cached_property
    def rows(self) -> Node:
        rows: Node = self.lengths.shape[0]
        return rows

    @cached_property
    def ends(self) -> Node:
        """[rows, 1]: the lengths, as a column."""
        return _plain.reshape(self.lengths, (-1, 1))

    @cached_property
    def places(self) -> Node:
        """[rows, longest]: each cell's place in its row."""
        return self.ends * 0 + _count(self.longest)

    @cached_property
    def positions(self) -> Node:
        return _plain.reshape(self.places, (-1,))

    @cached_property
    def inside(self) -> Node:
        """[rows, longest]: 1 at a token and 0 at padding."""
        inside = self.places.combine("less", self.ends)
        return inside * self.places.combine("unequal", 0) if self.placeholder else inside

    @cached_property
    def penalties(self) -> Node:
        """[rows, longest]: what to add to a score, so that padding does not count."""
        return (_as_float(self.inside) - 1) * -MASKED

    @cached_property
    def mirrored(self) -> Node:
        """[cells]: the cells with each row's tokens reversed, and its padding in place."""
        starts = _plain.reshape(_count(self.rows) * self.longest, (-1, 1))
        places = self.places + self.inside * (self.ends - 1 - self.places * 2)
        return _plain.reshape(starts + places, (-1,))


class PaddedOps(Recorder):
    """Replaces each operation whose plain form computes indices on the host."""

    def by_row(self, x: Any, layout: Any) -> Node:
        """[cells, width] to [rows, longest, width]."""
        return self.reshape(x, (layout.rows, layout.longest, x.shape[1]))

    def _cells(self, x: Node) -> Node:
        return self.reshape(x, (-1, x.shape[-1]))

    def _per_token(self, values: Node, layout: PaddedLayout) -> Node:
        return self.reshape(values, (layout.rows, layout.longest, 1))

    def column(self, numbers: Any) -> Node:
        return self.reshape(_as_float(numbers) if isinstance(numbers, Node) else constant(numbers), (-1, 1))

    def first_tokens(self, x: Any, layout: Any) -> Node:
        return self._cells(self.slice(self.by_row(x, layout), 1, 0, 1))

    def last_tokens(self, x: Any, layout: Any) -> Node:
        return self.take(x, _count(layout.rows) * layout.longest + layout.lengths - 1)

    def max_pool(self, x: Any, layout: Any) -> Node:
        return self.largest(self.by_row(x, layout) + self._per_token(layout.penalties, layout))

    def sum_pool(self, x: Any, layout: Any) -> Node:
        shares = self.reshape(_as_float(layout.inside), (layout.rows, 1, layout.longest))
        return self._cells(self.matmul(shares, self.by_row(x, layout)))

    def mean_pool(self, x: Any, layout: Any) -> Node:
        return self.sum_pool(x, layout).combine("divide", _as_float(layout.ends))

    def neighbours(self, x: Any, layout: Any, size: int) -> Node:
        rows = self.by_row(x, layout) * self._per_token(_as_float(layout.inside), layout)
        zeros, before = self.slice(rows, 1, 0, 1) * 0, (size - 1) // 2
        framed = self.concat([zeros] * before + [rows] + [zeros] * (size - 1 - before), 1)
        shifted = [self.slice(framed, 1, shift, shift + 1 - size or None) for shift in range(size)]
        return self._cells(self.concat(shifted, 2))

    def by_offset(self, table: Any, queries: Any, keys: Any) -> Node:
        reach = table.dims[0] // 2
        ahead = _count(keys) - self.reshape(_count(queries) + keys - queries, (-1, 1))
        rows = (ahead + reach).clip(0, 2 * reach)
        return _transpose(self.take(table, rows), 2, 0, 1)

    def _by_head(self, x: Any, layout: Any, heads: int) -> Node:
        split = self.reshape(x, (layout.rows, layout.longest, heads, x.dims[1] // heads))
        return _transpose(split, 0, 2, 1, 3)

    def memory(self, keys: Any, values: Any, layout: Any, heads: int) -> Memory:
        return Memory(self._by_head(keys, layout, heads), self._by_head(values, layout, heads), layout, heads)

    def extend_memory(self, past: Any, new: Any) -> Memory:
        keys, values = self.concat([past.keys, new.keys], 2), self.concat([past.values, new.values], 2)
        lengths, full = past.layout.lengths + new.layout.lengths, past.layout.full and new.layout.full
        layout = replace(past.layout, lengths=lengths, longest=keys.shape[2], full=full)
        return Memory(keys, values, layout, past.heads)

    def attention(
        self,
        queries: Any,
        layout: Any,
        memory: Any,
        *,
        scale: float,
        causal: bool = False,
        reach: int | None = None,
        bias: Any = None,
        dropout: float = 0.0,
    ) -> Node:
        keys, sight = memory.layout, Sight(causal, reach)
        heads = queries.dims[1] // memory.keys.dims[3]
        if reach is not None and keys is layout and bias is None and isinstance(keys.longest, Node):
            return self._attend_nearby(queries * scale, memory, sight)
        return self._attend(self._by_head(queries * scale, layout, heads), layout, memory, sight, bias, 0)

    def _attend(self, queries: Any, layout: Any, memory: Any, sight: Sight, bias: Any, rate: float) -> Node:
        keys = memory.layout
        scores: Any = self._by_groups(queries, memory.keys, transpose_right=True)
        if bias is not None:
            scores += bias
        if not keys.full:
            scores += self.reshape(keys.penalties, (keys.rows, 1, 1, keys.longest))
        if sight.limited:
            places = self.reshape(layout.places + keys.ends - layout.ends, (keys.rows, 1, layout.longest, 1))
            scores += _unseen(_count(keys.longest) - places, sight)
        mixed: Any = self._by_groups(self.softmax(scores), memory.values)
        return self.reshape(_transpose(mixed, 0, 2, 1, 3), (-1, queries.dims[1] * queries.dims[3]))

    def _pairs_of_places(self, layout: Any) -> tuple[Any, Any]:
        places = _count(layout.longest)
        return self.reshape(places, (-1, 1)), places

    def _in_each_row(self, x: Any, layout: Any) -> Any:
        return x  # a graph's products broadcast

    def _attend_nearby(self, queries: Node, memory: Any, sight: Sight) -> Node:
        """Self-attention within a reach, in tiles of one size that each take the keys around them."""
        layout, width, reach = memory.layout, memory.keys.dims[3], sight.reach or 0
        heads, longest = queries.dims[1] // width, layout.longest
        size = longest.combine("minimum", sight.tile_size)
        tiles = (longest + size - 1).combine("divide", size)
        span = longest.combine("minimum", sight.tile_size + reach * (1 if sight.causal else 2))
        firsts = self.reshape(_count(tiles) * size, (-1, 1))
        own = (firsts + _count(size)).combine("minimum", longest - 1)  # [tiles, size]
        seen = (firsts - reach).combine("maximum", 0).combine("minimum", longest - span) + _count(span)
        rows, each_head = self.reshape(_count(layout.rows), (-1, 1, 1, 1)), np.arange(heads)[:, None, None]
        asked = self.take(self.reshape(queries, (-1, width)), (rows * longest + own) * heads + each_head)
        sources = (rows * memory.heads + each_head // (heads // memory.heads)) * longest + seen
        keys, values = (self.take(self.reshape(part, (-1, width)), sources) for part in memory[:2])
        seen = self.reshape(seen, (tiles, 1, span))
        padding = _as_float(self.reshape(layout.lengths - 1, (-1, 1, 1, 1, 1)).combine("less", seen)) * MASKED
        mask = padding + _unseen(seen - self.reshape(own, (tiles, size, 1)), sight)
        mixed = self.matmul(self.softmax(self.matmul(asked, keys, transpose_right=True) + mask), values)
        by_place = self.reshape(_transpose(mixed, 0, 2, 3, 1, 4), (-1, heads * width))
        return self.take(
            by_place, self.reshape(self.reshape(rows, (-1, 1)) * (tiles * size) + layout.places, (-1,))
        )

    def recurrent(
        self, x: Any, layout: Any, weights: Any, *, reverse: bool = False, initial: Any = None
    ) -> tuple[Node, LstmState]:
        outputs, last = self._scan("lstm", x, layout, weights, reverse, initial or (None, None))
        return outputs, LstmState(*last)

    def gated_recurrent(
        self, x: Any, layout: Any, weights: Any, *, reverse: bool = False, reset_first: bool = False
    ) -> Node:
        return self._scan("reset_first_gru" if reset_first else "gru", x, layout, weights, reverse, (None,))[
            0
        ]

    def _scan(
        self, kind: str, x: Node, layout: PaddedLayout, weights: Any, reverse: bool, initial: Any
    ) -> tuple[Node, list[Node]]:
        """The node reads [longest, rows, in], lengths and [1, rows, width] states; its parts are the same."""
        if any(weight.op != "weight" for weight in weights):
            raise untraceable("it computes a recurrent layer's weights")
        width = weights[1].dims[0]
        zeros = _as_float(layout.ends) * constant(np.zeros(width))
        states = [self.reshape(zeros if state is None else state, (1, -1, width)) for state in initial]
        steps = _transpose(self.by_row(self.take(x, layout.mirrored) if reverse else x, layout), 1, 0, 2)
        scan = steps.then(
            kind, (), layout.lengths, *states, weights=[weight.options["name"] for weight in weights]
        )
        outputs = self._cells(_transpose(scan.then("part", (ANY, ANY, width), number=0), 1, 0, 2))
        last = [self._cells(scan.then("part", (1, ANY, width), number=n + 1)) for n in range(len(states))]
        return self.take(outputs, layout.mirrored) if reverse else outputs, last
