"""A matrix as bytes with a scale for each column, laid out in the order in which a product reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wenxin_x.runtime.kernels.compiler import Floats, empty, f32, in_order
from wenxin_x.runtime.kernels.int8.tile import DEPTH, FORMS, PANEL, Form
from wenxin_x.runtime.kernels.threads import spread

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


@in_order
def _scale(start: int, stop: int, weight: Floats, run: int, most: int, scales: Floats) -> None:
    """Raise each scale until the bytes of one sign in any 16-bit sum add up to `most` at most.

    Such a sum takes two of each step's four inputs, and rounding may add a half to each.
    """
    for panel in range(start, stop):
        own, worst = weight[:, PANEL * panel : PANEL * (panel + 1)], np.zeros(PANEL, np.float32)
        above, below = np.zeros(PANEL, np.float32), np.zeros(PANEL, np.float32)
        for first in range(0, len(own), DEPTH * run):
            for half in range(first, first + DEPTH, 2):
                above[:] = below[:] = 0
                for pair in range(half, first + DEPTH * run, DEPTH):
                    for row in range(pair, min(pair + 2, len(own))):
                        for column in range(own.shape[1]):
                            above[column] += max(own[row, column], f32(0))
                            below[column] -= min(own[row, column], f32(0))
                for column in range(PANEL):
                    worst[column] = max(worst[column], above[column], below[column])
        for column in range(own.shape[1]):
            if (needed := worst[column] / f32(most - run)) > scales[PANEL * panel + column]:
                scales[PANEL * panel + column] = needed


@in_order
def _pack(start: int, stop: int, weight: Floats, scales: Floats, panels: Panels, columns: Floats) -> None:
    for panel in range(start, stop):
        own, inverses = weight[:, PANEL * panel : PANEL * (panel + 1)], np.zeros(PANEL, np.float32)
        panels[panel], columns[panel] = 0, 0
        for column in range(own.shape[1]):
            scale = columns[panel, 0, column] = scales[PANEL * panel + column]
            inverses[column] = f32(1) / scale if scale > 1e-37 else f32(0)
        for row in range(len(own)):
            step, part = divmod(np.uint64(row), np.uint64(DEPTH))
            for column in range(own.shape[1]):
                value = np.rint(own[row, column] * inverses[column])
                value = value if abs(value) <= 127 else f32(0)  # NaN has no byte; the scale spreads it
                panels[panel, step, column, part] = np.int8(value)
                columns[panel, 1, column] += value


def pack(weight: Floats, *, fine: bool = False, form: Form = FORMS[0]) -> Packed:
    """`weight` is [inputs, outputs], and may be the transpose of an array.

    Where 16-bit sums leave weights and inputs 15 bits between them, the inputs get 8, or 7 if `fine`.
    That suits a weight whose inputs will each take two rows of bytes.
    """
    (inputs, outputs), run = weight.shape, form.run or 1
    top = 127 if fine and form.run else 255
    scales = np.maximum(weight.max(axis=0), -weight.min(axis=0)) / f32(127)
    panels = _blank(-(-outputs // PANEL), -(-inputs // (DEPTH * run)) * run)
    columns = empty(len(panels), 2, PANEL)
    if form.run:
        spread(_scale, len(panels), weight.size, weight, run, 2**15 // (top + 1), scales)
    spread(_pack, len(panels), weight.size, weight, scales, panels, columns)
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
