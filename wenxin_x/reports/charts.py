"""The geometry of a chart. The `chart` macro in parts.html draws it as SVG."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

Point: TypeAlias = tuple[float, float]
MOST_POINTS = 400

_HEIGHT = 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 18, 12, 44  # margins


class Series(NamedTuple):
    name: str
    points: Sequence[Point]
    style: Literal["line", "dashed", "marked", "dots", "guide"] = "line"
    hints: Sequence[str] = ()  # for each point, shown under the pointer


@dataclass(frozen=True, slots=True)
class _Axis:
    ticks: list[tuple[float, str]]  # the first and last are its ends
    start: float  # in pixels
    end: float

    def place(self, value: float) -> float:
        low, high = self.ticks[0][0], self.ticks[-1][0]
        return round(self.start + (value - low) / (high - low) * (self.end - self.start), 1)


def _round_ticks(values: Sequence[float], *, whole: bool) -> list[tuple[float, str]]:
    low, high = min(values), max(values)
    if high - low <= 1e-6 * max(abs(low), abs(high), 1e-6):
        margin = 1 if whole else abs(low) / 10 or 1
        low, high = low - margin * (low != 0), high + margin
    unit = 10 ** math.floor(math.log10((high - low) / 6))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 6 >= high - low)
    step = max(step, 1) if whole else step
    ticks = [number * step for number in range(math.floor(low / step), math.ceil(high / step - 1e-9) + 1)]
    return [(tick, f"{tick:,.7g}") for tick in ticks]


def _power_ticks(exponents: Sequence[float]) -> list[tuple[float, str]]:
    low, high = math.floor(min(exponents)), math.floor(max(exponents)) + 1
    step = math.ceil((high - low) / 7)
    return [(power, f"1e{power}") for power in range(low, high + step, step)]


class Chart:
    """On a logarithmic axis, zero lies on a bottom line of its own."""

    def __init__(
        self,
        title: str,
        series: Sequence[Series],
        *,
        x_label: str,
        level: tuple[str, float] | None = None,
        logarithmic: bool = False,
        counted: bool = True,
        width: int = 520,
    ) -> None:
        """`level` is a named horizontal line. A `counted` x axis has whole numbers, from zero."""
        self.title, self.x_label, self.width, self.height = title, x_label, width, _HEIGHT
        points = [point for each in series for point in each.points if all(map(math.isfinite, point))]
        self.empty = not points
        xs, ys = [x for x, _ in points] or [0], [y for _, y in points] or [0]
        if level:
            ys.append(level[1])
        self._zero = math.floor(math.log10(min((y for y in ys if y > 0), default=1))) - 1
        self._logarithmic = logarithmic
        ticks = _power_ticks(list(map(self._height, ys))) if logarithmic else _round_ticks(ys, whole=False)
        if logarithmic and min(ys) <= 0:
            ticks[0] = ticks[0][0], "0"
        self.x = _Axis(_round_ticks([0, *xs] if counted else xs, whole=counted), _LEFT, width - _RIGHT)
        self.y = _Axis(ticks, _HEIGHT - _BOTTOM, _TOP)
        self.level = level and (level[0], self.y.place(self._height(level[1])))
        self.series = [(each, self._marks(each)) for each in series]

    def _height(self, value: float) -> float:
        return (math.log10(value) if value > 0 else self._zero) if self._logarithmic else value

    def _marks(self, series: Series) -> list[tuple[float, float, str]]:
        hints = series.hints or [f"{x:,.7g}: {y:.4g}" for x, y in series.points]
        return [
            (self.x.place(x), self.y.place(self._height(y)), hint)
            for (x, y), hint in zip(series.points, hints, strict=True)
            if math.isfinite(x) and math.isfinite(y)
        ]


def window_for(steps: int) -> int:
    """Return how many steps must share a point, for a curve to stay within MOST_POINTS."""
    return max(1, math.ceil(steps / MOST_POINTS))


def windows(values: Iterable[float], size: int, *, keep: Literal["mean", "max"] = "mean") -> list[Point]:
    """Stream one value a step into one point for each `size` steps, placed at the last of them."""
    points: list[Point] = []
    for index, value in enumerate(values):
        if seen := index % size:
            before = points.pop()[1]
            value = max(before, value) if keep == "max" else before + (value - before) / (seen + 1)
        points.append((index + 1, value))
    return points
