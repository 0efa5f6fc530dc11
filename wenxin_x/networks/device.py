"""Attention's indices, masks and position bias, built on a device from a few numbers for each row.

Made on the host, as the plain forms make them, they would be many times the size of the token ids.
"""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

import numpy as np

from wenxin_x.networks.batch import Indices, Layout
from wenxin_x.networks.ops import MASKED, Ops
from wenxin_x.networks.primitives import Tensor
from wenxin_x.networks.tiles import Sight

Integers: TypeAlias = Any  # a framework's tensor, with NumPy's arithmetic, slices and `clip`

_LEAST_COUNT = 512


def _lengths(layout: Layout) -> Indices:
    return layout.lengths


def _shifts(layout: Layout, heads: int) -> Indices:
    """Return what to add to each row's cells to find them in [rows, heads, longest], after an unused zero."""
    return np.append(0, np.arange(layout.rows) * heads * layout.longest - layout.starts)


class DeviceForms(Ops):
    """For an adapter to inherit ahead of its plain operations. It asks for a few more primitives."""

    _counted: Integers = None

    @abstractmethod
    def _integers(self, array: Indices) -> Integers: ...

    @abstractmethod
    def _gather(self, x: Tensor, indices: Integers) -> Tensor:
        """As `take`."""

    @abstractmethod
    def _look_up(self, table: Integers, edges: Integers, keys: Integers) -> Integers:
        """Return `table[n]` for each key, where n of the sorted `edges` are at most that key."""

    @abstractmethod
    def _float32(self, x: Tensor | Integers) -> Tensor: ...

    @abstractmethod
    def _without_autocast(self) -> AbstractContextManager[object]: ...

    @abstractmethod
    def _filled(self, shape: Sequence[int], value: float) -> Tensor:
        """Return a float32 constant that is made on the device."""

    @abstractmethod
    def _range(self, stop: int) -> Integers:
        """Return 0, 1, ... `stop` - 1. This may wait for the device."""

    def _count(self, stop: int) -> Integers:
        """As `_range`, from a longer one that stays on the device."""
        if self._counted is None or self._counted.shape[0] < stop:
            self._counted = self._range(max(2 * stop, _LEAST_COUNT))
        return self._counted[:stop]

    def _column(self, stop: int) -> Integers:
        return self.reshape(self._count(stop), (-1, 1))

    def _real(self, layout: Layout) -> Integers:
        """[rows, longest]: one at a token and zero at padding."""

        def make() -> Integers:
            lengths = self._integers(self.derive(layout, _lengths)[:, None])
            return (lengths - self._count(layout.longest)).clip(0, 1)

        return layout.derived("real on device", make)

    def _grid(self, layout: Layout) -> Integers:
        """As `Layout.grid`."""
        return layout.derived(
            "grid on device",
            lambda: self._integers(layout.starts[:, None]) + self._real(layout) * self._count(layout.longest),
        )

    def _places(self, layout: Layout, heads: int) -> Integers:
        """[cells, heads]: where each lies in [rows, heads, longest]."""

        def make() -> Integers:
            cells, shifts = self._count(len(layout.cell_rows)), self.derive(layout, _shifts, heads)
            first = cells + self._look_up(self._integers(shifts), self._integers(layout.starts), cells)
            return self.reshape(first, (-1, 1)) + self._count(heads) * layout.longest

        return layout.derived(("places on device", heads), make)

    def _seen(self, layout: Layout, keys: Layout, sight: Sight) -> Integers:
        """[rows, 1, queries or 1, longest]: one where a query sees a key. Broadcasting is cheap on a card."""
        seen: Integers = self.reshape(self._real(keys), (keys.rows, 1, 1, -1))
        if not sight.limited:
            return seen
        places = self._column(layout.longest)
        if sight.reach is not None or not np.array_equal(layout.lengths, keys.lengths):
            # As in `Sight.bounds`, padding stands at the last key.
            own, others = (
                self._integers(self.derive(each, _lengths)[:, None, None, None]) for each in (layout, keys)
            )
            places = (others - 1 - (own - 1 - places).clip(0, layout.longest)).clip(0, keys.longest)
        behind = places - self._count(keys.longest)
        if sight.reach is not None:
            seen = seen * (behind * -1 + (sight.reach + 1)).clip(0, 1)
        return seen * (behind + (1 if sight.causal else (sight.reach or 0) + 1)).clip(0, 1)

    def _mask(self, layout: Layout, keys: Layout, heads: int, sight: Sight) -> Tensor:
        return (self._float32(self._seen(layout, keys, sight)) - 1) * -MASKED

    def _by_head(self, x: Tensor, layout: Layout, heads: int) -> Tensor:
        if layout.longest == 1:  # a step of a search, or the first tokens
            return self.reshape(x, (layout.rows, heads, 1, -1))
        sources = layout.derived(
            ("split on device", heads),
            lambda: self.reshape(self._grid(layout), (layout.rows, 1, -1)) * heads + self._column(heads),
        )
        return self._gather(self.reshape(x, (-1, x.shape[1] // heads)), sources)

    def _by_cell(self, x: Tensor, layout: Layout, heads: int) -> Tensor:
        if layout.longest > 1:
            x = self._gather(self.reshape(x, (-1, x.shape[-1])), self._places(layout, heads))
        return self.reshape(x, (len(layout.cell_rows), -1))

    def by_offset(self, table: Tensor, queries: int, keys: int) -> Tensor:
        reach = table.shape[0] // 2
        rows = (self._count(keys) - (self._column(queries) + (keys - queries - reach))).clip(0, 2 * reach)
        bias = self.reshape(self._gather(table, rows), (queries * keys, -1))
        return self.reshape(self.transposed(bias), (-1, queries, keys))
