"""A matrix as bytes with a scale for each column, laid out in the order in which a product reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wenxin_x.runtime.kernels.compiler import Floats, empty, f32, in_order
from wenxin_x.runtime.kernels.int8.tile import DEPTH, PANEL
from wenxin_x.runtime.kernels.threads import spread

Panels: TypeAlias = NDArray[np.int8]  # [panels, inputs / DEPTH, PANEL, DEPTH], filled up with zeros


@dataclass(slots=True, eq=False)
class Packed:
    panels: Panels
    columns: Floats  # [panels, 2, PANEL]: each column's scale, and the sum of its bytes
    shape: tuple[int, int]  # inputs and outputs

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


def pack(weight: Floats) -> Packed:
    """`weight` is [inputs, outputs], and may be the transpose of an array."""
    inputs, outputs = weight.shape
    scales = np.maximum(weight.max(axis=0), -weight.min(axis=0)) / f32(127)
    panels = _blank(-(-outputs // PANEL), -(-inputs // DEPTH))
    columns = empty(len(panels), 2, PANEL)
    spread(_pack, len(panels), weight.size, weight, scales, panels, columns)
    return Packed(panels, columns, (inputs, outputs))


def side_by_side(parts: Sequence[Packed]) -> Packed:
    """Join matrices, each of which starts on a new panel. From then on they share the result's memory."""
    count, first = sum(len(each.panels) for each in parts), 0
    panels = np.concatenate([each.panels for each in parts], out=_blank(count, parts[0].panels.shape[1]))
    columns = np.concatenate([each.columns for each in parts], out=empty(count, 2, PANEL))
    for each in parts:
        own = slice(first, first := first + len(each.panels))
        each.panels, each.columns = panels[own], columns[own]
    return Packed(panels, columns, (parts[0].shape[0], count * PANEL))
