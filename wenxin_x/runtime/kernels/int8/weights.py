"""A matrix as bytes with a scale for each column, laid out in the order in which a product reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wenxin_x.runtime.kernels.compiler import Floats, empty, f32, in_order, inner
from wenxin_x.runtime.kernels.int8.tile import DEPTH, FORMS, PANEL, Form
from wenxin_x.runtime.kernels.threads import spread
from wenxin_x.runtime.kernels.vectors import (
    LANES,
    ROUNDER,
    fma,
    full,
    larger,
    load,
    magnitude,
    smaller,
    store,
    where_below,
)

Panels: TypeAlias = NDArray[np.int8]  # [panels, inputs / DEPTH, PANEL, DEPTH], filled up with zeros


@dataclass(slots=True, eq=False)
class Packed:
    panels: Panels
    columns: Floats  # [panels, 2, PANEL]: each column's scale, and the sum of its bytes
    shape: tuple[int, int]  # inputs and outputs
    top: int  # the largest byte by which it may be multiplied

    @property
    def nbytes(self) -> int:
        return self.panels.nbytes + self.columns.nbytes

    def take_columns(self, numbers: NDArray[Any]) -> Floats:
        """Return [*numbers.shape, inputs]."""
        flat = np.ascontiguousarray(numbers, np.int64).ravel()
        if len(flat) and not 0 <= flat.min() <= flat.max() < self.shape[1]:
            raise IndexError(f"there are only {self.shape[1]} columns")  # a kernel checks no index
        out = empty(len(flat), self.shape[0])
        spread(_take, len(flat), out.size, self.panels, self.columns, flat, out)
        return out.reshape(*numbers.shape, self.shape[0])

    def unpacked(self) -> Floats:
        """The matrix that the bytes stand for."""
        return self.take_columns(np.arange(self.shape[1])).T


def _blank(panels: int, steps: int) -> Panels:
    return empty(panels, steps, PANEL, 1).view(np.int8)


@in_order
def _take(start: int, stop: int, panels: Panels, columns: Floats, numbers: NDArray[Any], out: Floats) -> None:
    whole = out.shape[1] // DEPTH
    for row in range(start, stop):
        panel, column = divmod(np.uint64(numbers[row]), np.uint64(PANEL))
        scale = columns[panel, 0, column]
        for step in range(whole):
            for part in range(DEPTH):
                out[row, np.uint64(DEPTH * step + part)] = f32(panels[panel, step, column, part]) * scale
        for place in range(DEPTH * whole, out.shape[1]):
            out[row, place] = f32(panels[panel, whole, column, place % DEPTH]) * scale


@inner
def _scale(own: Floats, run: int, most: int, columns: Floats) -> None:
    """No byte may pass 127, nor may the bytes of one sign in a run's 16-bit sum add up to more than `most`.

    Such a sum takes two of each step's four inputs, and rounding may add a half to each.
    """
    for at in range(0, PANEL, LANES):
        peak = heaviest = spoilt = full(0.0)
        for row in range(len(own)):
            values = load(own, row, at)
            peak, spoilt = larger(peak, magnitude(values)), fma(values, 0.0, spoilt)  # NaN has no byte
        for first in range(0, len(own) if run else 0, DEPTH * max(run, 1)):
            for half in range(first, first + DEPTH, 2):
                above = below = full(0.0)
                for row in range(half, first + DEPTH * run, DEPTH):
                    one, two = load(own, row, at), load(own, row + 1, at)
                    above = above + larger(one, 0.0) + larger(two, 0.0)
                    below = below - smaller(one, 0.0) - smaller(two, 0.0)
                heaviest = larger(heaviest, larger(above, below))
        store(columns, 0, at, larger(peak / 127.0, heaviest / (most - run)) + spoilt)


@inner
def _round(own: Floats, panel: NDArray[np.int8], columns: Floats) -> None:
    for at in range(0, PANEL, LANES):
        scales, total = load(columns, 0, at), full(0.0)
        inverses = 1.0 / scales
        for row in range(len(own)):
            values = where_below(1e-37, scales, (load(own, row, at) * inverses + ROUNDER) - ROUNDER, 0.0)
            store(own, row, at, values)
            total = total + values
        store(columns, 1, at, total)
    for step in range(len(panel)):
        for column in range(PANEL):
            for part in range(DEPTH):
                panel[step, column, part] = np.int8(own[np.uint64(DEPTH * step + part), column])


@in_order
def _pack(
    start: int, stop: int, weight: Floats, run: int, most: int, panels: Panels, columns: Floats
) -> None:
    own = np.empty((DEPTH * panels.shape[1], PANEL), np.float32)
    for panel in range(start, stop):
        own[:] = 0
        given = weight[:, PANEL * panel : PANEL * (panel + 1)]
        for row in range(len(given)):
            for column in range(given.shape[1]):
                own[row, column] = given[row, column]
        _scale(own, run, most, columns[panel])
        _round(own, panels[panel], columns[panel])


def pack(weight: Floats, *, fine: bool = False, form: Form = FORMS[0]) -> Packed:
    """`weight` is [inputs, outputs], and may be the transpose of an array.

    Where 16-bit sums leave weights and inputs 15 bits between them, the inputs get 8, or 7 if `fine`.
    That suits a weight whose inputs will each take two rows of bytes.
    """
    (inputs, outputs), run = weight.shape, form.run or 1
    top = 127 if fine and form.run else 255
    panels = _blank(-(-outputs // PANEL), -(-inputs // (DEPTH * run)) * run)
    columns = empty(len(panels), 2, PANEL)
    spread(_pack, len(panels), weight.size, weight, form.run, 2**15 // (top + 1), panels, columns)
    return Packed(panels, columns, (inputs, outputs), top)


def side_by_side(parts: Sequence[Packed]) -> Packed:
    """Join matrices, each of which starts on a new panel. From then on they share the result's memory."""
    count, first = sum(len(each.panels) for each in parts), 0
    panels = np.concatenate([each.panels for each in parts], out=_blank(count, parts[0].panels.shape[1]))
    columns = np.concatenate([each.columns for each in parts], out=empty(count, 2, PANEL))
    for each in parts:
        own = slice(first, first := first + len(each.panels))
        each.panels, each.columns = panels[own], columns[own]
    return Packed(panels, columns, (parts[0].shape[0], count * PANEL), min(each.top for each in parts))


def places_of(parts: Sequence[Packed]) -> list[slice]:
    """The columns that each matrix has in `side_by_side`."""
    firsts = accumulate((PANEL * len(each.panels) for each in parts), initial=0)
    return [slice(first, first + each.shape[1]) for first, each in zip(firsts, parts, strict=False)]
