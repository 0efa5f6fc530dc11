"""The part of `Ops` that is attention, in its plain forms."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from wenxin_x.networks import relative
from wenxin_x.networks.batch import Indices, Layout
from wenxin_x.networks.memory import Memory, Projections, Stored
from wenxin_x.networks.primitives import Primitives, Tensor
from wenxin_x.networks.tiles import LONGEST_WHOLE, MASKED, Sight, Tiles


class AttentionOps(Primitives):
    # Set by the session for one training pass; None turns dropout off.
    random: np.random.Generator | None = None

    @abstractmethod
    def linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor: ...

    @abstractmethod
    def dropout(self, x: Tensor, rate: float) -> Tensor: ...

    @abstractmethod
    def pick(self, x: Tensor, rows: Indices, columns: Indices) -> Tensor: ...

    def by_offset(self, table: Tensor, queries: int, keys: int) -> Tensor:
        """Return [heads, queries, keys] from [2 * reach + 1, heads]: a row for each key-minus-query offset.

        The queries are the last of the keys, and offsets past the reach take the outermost row.
        """
        reach, heads = table.shape[0] // 2, table.shape[1]
        ahead = np.clip(np.arange(keys) - np.arange(keys - queries, keys)[:, None], -reach, reach)
        bias = self.pick(table, ahead + reach, np.arange(heads)[:, None, None])
        return self.reshape(bias, (heads, queries, keys))

    def memory(self, keys: Tensor, values: Tensor, layout: Layout, heads: int) -> Memory:
        """Arrange [cells, heads * width] keys and values."""
        return Memory(self._by_head(keys, layout, heads), self._by_head(values, layout, heads), layout, heads)

    def extend_memory(self, past: Memory, new: Memory) -> Memory:
        """Append keys to each row. Those of `past` are all equally long."""
        keys, values = self.concat([past.keys, new.keys], 2), self.concat([past.values, new.values], 2)
        return Memory(keys, values, Layout(past.layout.lengths + new.layout.lengths), past.heads)

    def put(self, x: Tensor, places: Indices, rows: Tensor) -> Tensor:
        """Return `x` with `rows` at these places, with no gradient. A back end overwrites `x` itself."""
        sources = np.arange(x.shape[0])
        sources[places] = x.shape[0] + np.arange(len(places))
        return self.take(self.concat([x, rows], 0), sources)

    def cached_attention(
        self, queries: Tensor, layout: Layout, stored: Stored, *, scale: float, reach: int | None
    ) -> Tensor:
        """As causal `attention`, with no gradient. A kernel reads the keys where they lie."""
        keys, values = (self.take(part, stored.places) for part in stored[:2])
        memory = self.memory(keys, values, stored.layout, stored.heads)
        return self.attention(queries, layout, memory, scale=scale, causal=True, reach=reach)

    def select_memory(self, memory: Memory, rows: Indices) -> Memory:
        """Keep, repeat or reorder rows."""
        layout = Layout(memory.layout.lengths[rows])
        longest, width = memory.keys.shape[2:]
        first = (rows[:, None] * memory.heads + np.arange(memory.heads)) * longest
        sources = first[:, :, None] + np.arange(layout.longest)
        keys, values = (self.take(self.reshape(part, (-1, width)), sources) for part in memory[:2])
        return Memory(keys, values, layout, memory.heads)

    def attention(
        self,
        queries: Tensor,
        layout: Layout,
        memory: Memory,
        *,
        scale: float,
        causal: bool = False,
        reach: int | None = None,
        bias: Tensor | None = None,
        dropout: float = 0.0,
    ) -> Tensor:
        """[cells, heads * width] to the same shape. Each row attends to its own row of `memory`.

        A row's queries stand at the places of its last keys. With `causal`, a query sees no later key, and
        with `reach`, none that is further away. `bias` is [heads, longest query row, longest key row].
        """
        sight, heads = (
            Sight.of(layout, memory.layout, causal, reach),
            queries.shape[1] // memory.keys.shape[3],
        )
        if layout.longest > LONGEST_WHOLE and bias is None:
            return self._attend_in_tiles(queries * scale, layout, memory, sight, dropout)
        return self._attend(
            self._by_head(queries * scale, layout, heads), layout, memory, sight, bias, dropout
        )

    def _attend(
        self, queries: Tensor, layout: Layout, memory: Memory, sight: Sight, bias: Tensor | None, rate: float
    ) -> Tensor:
        """`queries` are scaled, and arranged by head."""
        heads, keys = queries.shape[1], memory.layout
        scores = self._by_groups(queries, memory.keys, transpose_right=True)
        if bias is not None:
            scores = scores + bias
        if sight.limited or not keys.even:
            key = "mask", heads, sight, layout.lengths.tobytes()
            scores = scores + keys.derived(key, lambda: self._mask(layout, keys, heads, sight))
        mixed = self._by_groups(self.dropout(self.softmax(scores), rate), memory.values)
        return self._by_cell(mixed, layout, heads)

    def _by_groups(self, left: Tensor, right: Tensor, *, transpose_right: bool = False) -> Tensor:
        """Multiply [rows, heads, n, ...] by a tensor that may have fewer heads, without repeating those."""
        (rows, heads, count, inner), groups = left.shape, right.shape[1]
        if groups == heads:
            return self.matmul(left, right, transpose_right=transpose_right)
        stacked = self.reshape(left, (rows, groups, count * (heads // groups), inner))
        product = self.matmul(stacked, right, transpose_right=transpose_right)
        return self.reshape(product, (rows, heads, count, product.shape[3]))

    def _attend_in_tiles(
        self, queries: Tensor, layout: Layout, memory: Memory, sight: Sight, rate: float
    ) -> Tensor:
        """`queries` are scaled, and still [cells, heads * width]."""
        longest, width = memory.keys.shape[2:]
        heads, all_tiles = queries.shape[1] // width, Tiles.cut(layout, memory.layout, sight)
        queries, keys, values = (self.reshape(each, (-1, width)) for each in (queries, *memory[:2]))
        parts = []
        # Dropout is drawn for all tiles at once, so that a kernel can draw the same.
        for tiles in [all_tiles] if self.random and rate else all_tiles.passes(heads):
            own, seen = tiles.query_sources(layout, heads), tiles.key_sources(longest, heads, memory.heads)
            scores = self.matmul(self.take(queries, own), self.take(keys, seen), transpose_right=True)
            shares = self.dropout(self.softmax(scores + tiles.mask(self, sight)), rate)
            mixed = self.reshape(self.matmul(shares, self.take(values, seen)), (-1, width))
            parts.append(self.reshape(self.take(mixed, tiles.cell_sources(heads)), (-1, heads * width)))
        return self.concat(parts, 0) if parts[1:] else parts[0]

    def self_attention(
        self,
        x: Tensor,
        layout: Layout,
        projections: Projections,
        *,
        scale: float,
        bias: Tensor | None = None,
        dropout: float = 0.0,
    ) -> Tensor:
        """As `attention`, with queries, keys and values that are all projected from `x`."""
        query, *others = zip_longest(self._apart(projections.weights), self._apart(projections.biases))
        keys, values = (self.linear(x, *each) for each in others)
        memory = self.memory(keys, values, layout, projections.heads)
        return self.attention(self.linear(x, *query), layout, memory, scale=scale, bias=bias, dropout=dropout)

    def _apart(self, parts: Sequence[Tensor]) -> Sequence[Tensor]:
        if len(parts) != 1:
            return parts
        shape = parts[0].shape
        return self.split(parts[0], [shape[-1] // 3] * 3, len(shape) - 1)

    def _projected(self, x: Tensor, projections: Projections) -> Tensor:
        """Return [cells, 3 * heads * width] from one product. On a card that repays joining the weights."""
        weights, biases, _ = projections
        bias = self.concat(biases, 0) if len(biases) > 1 else next(iter(biases), None)
        return self.linear(x, self.concat(weights, 1) if len(weights) > 1 else weights[0], bias)

    def _by_cell(self, x: Tensor, layout: Layout, heads: int) -> Tensor:
        """Undo `_by_head`."""

        def sources() -> Indices:
            by_head = layout.cell_rows[:, None] * heads + np.arange(heads)
            return by_head * layout.longest + layout.positions[:, None]

        merged = self.take(self.reshape(x, (-1, x.shape[-1])), layout.derived(("merge", heads), sources))
        return self.reshape(merged, (len(layout.cell_rows), -1))

    def _by_head(self, x: Tensor, layout: Layout, heads: int) -> Tensor:
        """Return [rows, heads, longest, width]. One gather both pads and transposes."""
        sources = layout.derived(
            ("split", heads), lambda: layout.grid[:, None, :] * heads + np.arange(heads)[:, None]
        )
        return self.take(self.reshape(x, (-1, x.shape[1] // heads)), sources)

    def _mask(self, layout: Layout, keys: Layout, heads: int, sight: Sight) -> Tensor:
        seen = keys.real[:, None, None, :]
        if sight.limited:
            places = np.arange(layout.longest) + (keys.lengths - layout.lengths)[:, None]
            first, last = (each[:, None, :, None] for each in sight.bounds(places, keys.lengths[:, None]))
            seen = (first <= np.arange(keys.longest)) & (np.arange(keys.longest) <= last)
        # Written out in full, because adding with broadcasting is slow on a CPU.
        mask = np.empty((keys.rows, heads, layout.longest, keys.longest), np.float32)
        mask[...] = np.where(seen, np.float32(0), np.float32(MASKED))
        return self.from_numpy(mask)

    def _pairs_of_places(self, layout: Layout) -> tuple[Indices, Indices]:
        """Return a row's places, as a column and as a line."""
        return np.arange(layout.longest)[:, None], np.arange(layout.longest)

    def _in_each_row(self, x: Tensor, layout: Layout) -> Tensor:
        """[1, heads, n, width] to [rows, heads, n, width]."""
        return x + self.from_numpy(np.zeros((layout.rows, 1, 1, 1)))

    relative_attention = relative.relative_attention
