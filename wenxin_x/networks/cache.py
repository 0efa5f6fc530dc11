"""The keys and values of all the tokens that a search has read.

Each layer has one store with a place for every token, and each row lists the places of its own. So a step
writes only its new tokens, and beams or prompts that begin alike share what they have in common.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from wenxin_x.networks.batch import Indices, Layout, Tokens
from wenxin_x.networks.layers import Attention
from wenxin_x.networks.ops import Ops, Rotation, Stored
from wenxin_x.networks.primitives import Tensor

_SPARE_STEPS = 16  # that each row has room for after the store has grown


class KeyValueCache:
    def __init__(self) -> None:
        self._stores: dict[Attention, list[Tensor]] = {}  # keys and values, each [places, width]
        self._ids = np.empty(0, np.int64)  # the token at each place
        self._free = np.empty(0, np.int64)
        self._rows: list[Indices] = []

    def extend(self, rows: Indices, ids: Indices, joining: Tokens | None) -> "CachedStep":
        """Find places for the tokens of a step, which is as in `LiveRows.step`."""
        self._rows = [self._rows[row] for row in rows]
        self._make_room(len(rows) + (len(joining.ids) if joining else 0))
        new = self._placed(ids)
        self._rows = [np.concatenate([own, new[row : row + 1]]) for row, own in enumerate(self._rows)]
        written, counts = [new], [1] * len(rows)
        for prompt in np.split(joining.ids, joining.layout.starts[1:]) if joining else ():
            known = self._known_beginning(prompt[:-1])  # the last token is read for its logits
            written.append(self._placed(prompt[len(known) :]))
            counts.append(len(written[-1]))
            self._rows.append(np.concatenate([known, written[-1]]))
        places = np.concatenate(written)
        return CachedStep(self, self._ids[places], Layout(np.array(counts)), places, self._rows)

    def _known_beginning(self, prompt: Indices) -> Indices:
        """Return the places of as many of the first tokens as some row has too."""
        best: Indices = np.empty(0, np.int64)
        for places in self._rows:
            places = places[: len(prompt)]
            if len(places) > len(best) and self._ids[places[len(best)]] == prompt[len(best)]:
                same = np.append(self._ids[places] == prompt[: len(places)], False).argmin()
                best = places[:same] if same > len(best) else best
        return best

    def _make_room(self, tokens: int) -> None:
        if len(self._free) >= tokens:
            return
        used = np.zeros(len(self._ids), bool)
        for places in self._rows:
            used[places] = True
        needed = int(used.sum()) + tokens + _SPARE_STEPS * max(len(self._rows), 4)
        more = max(needed - len(used), len(used) // 2) if needed > len(used) else 0
        self._free = np.flatnonzero(np.append(~used, np.ones(more, bool)))
        self._ids = np.append(self._ids, np.zeros(more, np.int64))

    def _placed(self, ids: Indices) -> Indices:
        places, self._free = self._free[: len(ids)], self._free[len(ids) :]
        self._ids[places] = ids
        return places

    def write(self, ops: Ops, layer: Attention, places: Indices, new: Sequence[Tensor]) -> list[Tensor]:
        """Put in a layer's new keys and values, and return all of them."""
        stores = self._stores.get(layer, [])
        if lacking := len(self._ids) - (stores[0].shape[0] if stores else 0):
            # Room is filled from the new tokens, so that it has their type and lies on their device.
            room = [ops.take(tokens, np.zeros(lacking, np.int64)) for tokens in new]
            stores = [ops.concat(pair, 0) for pair in zip(stores, room, strict=True)] if stores else room
        self._stores[layer] = [
            ops.put(store, places, tokens) for store, tokens in zip(stores, new, strict=True)
        ]
        return self._stores[layer]


class CachedStep:
    """The new tokens of one step. A row has one of them, or all of a prompt that is not yet known."""

    def __init__(
        self, cache: KeyValueCache, ids: Indices, layout: Layout, places: Indices, rows: Sequence[Indices]
    ) -> None:
        self._cache, self.ids, self.layout, self._places = cache, ids, layout, places
        self._seen, self._all = np.concatenate(rows), Layout(np.array(list(map(len, rows))))

    @cached_property
    def positions(self) -> Indices:
        return self.layout.positions + (self._all.lengths - self.layout.lengths)[self.layout.cell_rows]

    def attend(self, ops: Ops, layer: Attention, x: Tensor, rotation: Rotation) -> Tensor:
        queries, *new = layer.project(ops, x, rotation)
        keys, values = self._cache.write(ops, layer, self._places, new)
        stored = Stored(keys, values, self._seen, self._all, layer.key_heads)
        mixed = ops.cached_attention(queries, self.layout, stored, scale=layer.scale, reach=layer.reach)
        return layer.output(ops, mixed)
