"""Coarse operations. Each has a plain form here, which a back end may replace with a fused kernel."""

from collections.abc import Callable, Hashable, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wenxin_x.networks import loops, relative
from wenxin_x.networks.batch import Batch, Indices, Layout
from wenxin_x.networks.loops import LstmState as LstmState
from wenxin_x.networks.memory import Memory as Memory
from wenxin_x.networks.primitives import Function, Primitives, Tensor
from wenxin_x.networks.tiles import LONGEST_WHOLE, Sight, Tiles
from wenxin_x.networks.tiles import MASKED as MASKED


class Stored(NamedTuple):
    """Keys and values in a cache, each [places, heads * width], and which of them each row has."""

    keys: Tensor
    values: Tensor
    places: Indices  # [cells]: row after row, in the order of their tokens
    layout: Layout  # of `places`
    heads: int


class Projections(NamedTuple):
    """For queries, keys and values, in that order: three tensors, or one that has them side by side."""

    weights: Sequence[Tensor]  # each [in, heads * width]
    biases: Sequence[Tensor]  # or none
    heads: int


class Rotation(NamedTuple):
    """Each is [cells, 1, head width]. The sine of a pair's first value is negated."""

    cosines: Tensor
    sines: Tensor
    interleaved: bool


class DropoutMask(NamedTuple):
    """A value is kept, and multiplied by `gain`, where its draw is at least `least`."""

    draws: NDArray[np.uint16]
    least: np.uint16
    gain: np.float32


def _shares(layout: Layout) -> NDArray[Any]:
    return layout.real[:, None, :] / layout.lengths[:, None, None]


def _around(layout: Layout, size: int) -> Indices:
    """[cells, size]: the cells around each, and one past the last cell where its row has none."""
    cells, shifts = len(layout.cell_rows), np.arange(size) - (size - 1) // 2
    places = layout.positions[:, None] + shifts
    inside = (places >= 0) & (places < layout.lengths[layout.cell_rows, None])
    return np.where(inside, np.arange(cells)[:, None] + shifts, cells)


class Ops(Primitives):
    # Set by the session for one training pass; None turns dropout off.
    random: np.random.Generator | None = None
    # Set for one pass by a comparison, which records each layer's output.
    watcher: Callable[[str, Tensor], None] | None = None
    # Set by the session for training passes that trade time for memory.
    recomputer: Callable[..., Tensor] | None = None

    def expect(self, batch: Batch) -> None:
        """Called before a pass over `batch`, so that a device can be sent its arrays all at once."""

    def for_steps(self) -> "Ops":
        """Return those for the steps of a `Continuer`'s search. Their tensors may be of another kind."""
        return self

    def send_ahead(self, *arrays: Indices) -> None:
        """Name indices that the pass will use, so that a device can be sent them together."""

    def derive(self, layout: Layout, recipe: Callable[..., NDArray[Any]], *options: Hashable) -> NDArray[Any]:
        """Return `recipe(layout, *options)`, which a device may be sent with each later batch."""
        return recipe(layout, *options)

    def recomputed(self, layer: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        """Return `layer(*inputs)`, which may run again in the backward pass in place of being stored.

        Apart from parameters, the layer may use no tensor that has a gradient but `inputs`.
        """
        return layer(*inputs) if self.recomputer is None else self.recomputer(layer, *inputs)

    def sum_in_turn(self, terms: Sequence[Callable[..., Tensor]], *inputs: Tensor) -> Tensor:
        """Return the sum of the scalars `term(*inputs)`, which may use no other tensor that has a gradient.

        A back end differentiates each term at once, so that it never holds the activations of two.
        """
        first, *others = (term(*inputs) for term in terms)
        return sum(others, first)

    def observe(self, name: str, x: Tensor) -> Tensor:
        """Show a layer's output to the watcher, if there is one, and return it unchanged."""
        if self.watcher is not None:
            self.watcher(name, x)
        return x

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        """[n, in] to [n, out]; weight is [in, out] on every back end."""
        product = self.matmul(x, weight)
        return product if bias is None else product + bias

    def adapted_linear(
        self, x: Tensor, weight: Tensor, bias: Tensor | None, down: Tensor, up: Tensor, scale: float
    ) -> Tensor:
        """As `linear` with `weight + scale * down @ up`, where `weight` and `bias` are frozen."""
        return self.linear(x, weight, bias) + self.linear(self.linear(x, down) * scale, up)

    def dropout_mask(self, shape: Sequence[int], rate: float) -> DropoutMask | None:
        if self.random is None or rate == 0:
            return None
        # Raw 16-bit draws cost a fraction of what the frameworks' CPU generators do.
        size = int(np.prod(shape))
        draws = self.random.bit_generator.random_raw(size // 4 + 1).view(np.uint16)[:size]
        least = np.uint16(min(round(rate * 65536), 65535))
        return DropoutMask(draws.reshape(shape), least, np.float32(1 / (1 - rate)))

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        if self.random is None or (mask := self.dropout_mask(x.shape, rate)) is None:
            return x
        factors = (mask.draws >= mask.least).astype(np.float32)
        factors *= mask.gain
        return x * self.from_numpy(factors)

    def residual_norm(
        self, x: Tensor, branch: Tensor, scale: Tensor, bias: Tensor, epsilon: float, dropout: float
    ) -> Tensor:
        return self.layer_norm(x + self.dropout(branch, dropout), scale, bias, epsilon)

    def row_sums(self, x: Tensor) -> Tensor:
        """[n, width] to [n, 1]."""
        return self.matmul(x, self.from_numpy(np.ones((x.shape[1], 1))))

    def column(self, numbers: Indices) -> Tensor:
        """[n] whole numbers, such as a layout's positions, to a constant of [n, 1]."""
        return self.from_numpy(numbers[:, None])

    def pick(self, x: Tensor, rows: Indices, columns: Indices) -> Tensor:
        """Return `x[rows, columns]`, with a last axis of one."""
        return self.take(self.reshape(x, (-1, 1)), rows * x.shape[1] + columns)

    def rms_norm(self, x: Tensor, scale: Tensor, epsilon: float) -> Tensor:
        inverse = self.apply("rsqrt", self.row_sums(x * x) * (1 / x.shape[1]) + epsilon)
        return x * self.matmul(inverse, self.reshape(scale, (1, -1)))

    def gated(self, function: Function, gate: Tensor, values: Tensor) -> Tensor:
        return self.apply(function, gate) * values

    def outer(self, positions: Indices, factors: NDArray[Any]) -> Tensor:
        """Return [positions, factors]: each product, in float32."""
        return self.from_numpy(positions[:, None]) * self.from_numpy(factors[None])

    def rotate(self, x: Tensor, rotation: Rotation) -> Tensor:
        """Turn each pair of values in every head of [cells, heads * width] by its cell's angle."""
        width = rotation.cosines.shape[2]
        apart, by_head = 1 if rotation.interleaved else width // 2, (-1, x.shape[1] // width, width)
        first, second = self.split(self.reshape(x, (-1, 2 * apart)), [apart, apart], 1)
        partners = self.reshape(self.concat([second, first], 1), by_head)
        turned = self.reshape(x, by_head) * rotation.cosines + partners * rotation.sines
        return self.reshape(turned, (-1, x.shape[1]))

    def first_tokens(self, x: Tensor, layout: Layout) -> Tensor:
        return self.take(x, layout.starts)

    def last_tokens(self, x: Tensor, layout: Layout) -> Tensor:
        return self.take(x, layout.starts + layout.lengths - 1)

    def max_pool(self, x: Tensor, layout: Layout) -> Tensor:
        return self.largest(self.take(x, layout.grid))

    def mean_pool(self, x: Tensor, layout: Layout) -> Tensor:
        shares = self.from_numpy(self.derive(layout, _shares))
        return self.reshape(self.matmul(shares, self.take(x, layout.grid)), (layout.rows, -1))

    def sum_pool(self, x: Tensor, layout: Layout) -> Tensor:
        real = self.from_numpy(layout.real[:, None, :])
        return self.reshape(self.matmul(real, self.take(x, layout.grid)), (layout.rows, -1))

    def neighbours(self, x: Tensor, layout: Layout, size: int) -> Tensor:
        """[cells, width] to [cells, size * width]: the tokens around each, and zeros past a row's ends."""
        cells, width = x.shape
        with_zeros = self.concat([x, self.from_numpy(np.zeros((1, width)))], 0)
        return self.reshape(self.take(with_zeros, self.derive(layout, _around, size)), (cells, size * width))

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
    recurrent = loops.recurrent
    gated_recurrent = loops.gated_recurrent
    chain_loss = loops.chain_loss
