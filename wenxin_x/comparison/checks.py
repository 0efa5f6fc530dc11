"""How far apart two sides are at each place, in the order in which a fault spreads."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wenxin_x._support.checks import check_range
from wenxin_x.comparison.sides import Side
from wenxin_x.comparison.traces import FirstStep, Trace
from wenxin_x.networks import Param

Scale: TypeAlias = Callable[[float], float]

_NOT_FINITE = "some values are not finite"
_BLOCK = 1 << 18  # values worked on at once
_ROUNDING = 3 * float(np.finfo(np.float32).eps)  # of a weight that is decayed and then moved, on two sides


@dataclass(frozen=True, slots=True, kw_only=True)
class Tolerances:
    tolerance: float = 1e-4
    update_tolerance: float = 1e-3
    loss_tolerance: float = 1e-3
    metric_tolerance: float = 1e-2

    def __post_init__(self) -> None:
        for name in self.__slots__:
            check_range(name, getattr(self, name))

    def by_check(self) -> dict[str, float]:
        """The checks, in order."""
        return {
            "batches": 0.0,
            "layers": self.tolerance,
            "loss": self.tolerance,
            "gradients": self.tolerance,
            "weights": self.update_tolerance,
            "loss_curve": self.loss_tolerance,
            "dev_metric": self.metric_tolerance,
        }


class Gap(NamedTuple):
    place: str
    difference: float  # infinite where no number can say it; `note` then does
    note: str = ""
    scale: float = 1.0  # what the absolute difference was divided by


def _blocks(*arrays: ArrayLike) -> Iterator[Sequence[NDArray[np.float64]]]:
    flat = [np.ravel(array) for array in arrays]
    for start in range(0, flat[0].size, _BLOCK):
        yield [array[start : start + _BLOCK].astype(np.float64) for array in flat]


def _at_least_one(size: float) -> float:
    return max(size, 1.0)


def _gap(place: str, ours: ArrayLike, theirs: ArrayLike, scale: Scale = _at_least_one) -> Gap:
    """The largest difference, divided by the `scale` of our largest value."""
    largest = size = 0.0
    for left, right in _blocks(ours, theirs):
        if not (np.isfinite(left).all() and np.isfinite(right).all()):
            return Gap(place, math.inf, _NOT_FINITE)
        largest, size = max(largest, float(np.abs(left - right).max())), max(size, float(np.abs(left).max()))
    return Gap(place, largest / scale(size), scale=scale(size))


def _tensor_gap(name: str, ours: Trace, theirs: Trace, scale: Scale = _at_least_one) -> Gap:
    if ours.shapes[name] != theirs.shapes[name]:
        return Gap(name, math.inf, f"its shape is {theirs.shapes[name]}, against {ours.shapes[name]}")
    return _gap(name, ours[name], theirs[name], scale)


def layer_gaps(ours: Trace, theirs: Trace) -> list[Gap]:
    """In the order of the forward pass. A side that crashed lacks layers through no fault of theirs."""
    names, both_whole = list(ours), "logits" in ours and "logits" in theirs
    place = 0
    for name in theirs:  # a layer that only they have goes after the one that they ran before it
        if name not in ours:
            names.insert(place, name)
        place = names.index(name) + 1
    gaps = []
    for name in names:
        if name in ours and name in theirs:
            gaps.append(_tensor_gap(name, ours, theirs))
        elif both_whole:
            gaps.append(Gap(name, math.inf, "it is missing" if name in ours else "only this side has it"))
    return gaps


def gradient_gaps(ours: Trace, theirs: Trace, params: Sequence[Param]) -> list[Gap]:
    """Last layer first, since a wrong gradient spoils those of all the layers before it."""
    sizes = (float(np.abs(block).max()) for gradient in ours.values() for (block,) in _blocks(gradient))
    # Some gradients are truly zero, and hold only rounding noise from the larger ones.
    floor = 0.1 * max(filter(math.isfinite, sizes), default=0) or 1

    def scale(size: float) -> float:
        """A small gradient could be wholly wrong within an absolute tolerance, and Adam would magnify it."""
        return max(size, min(1, 100 * size), floor)

    names = (param.name for param in reversed(params))
    return [_tensor_gap(name, ours, theirs, scale) for name in names if name in ours and name in theirs]


def update_gaps(ours: FirstStep, theirs: FirstStep, params: Sequence[Param], rate: float) -> list[Gap]:
    """In units of the learning rate, since a whole step may be smaller than any sensible tolerance.

    Adam's first step follows only the sign of a gradient, which is noise where the true gradient is zero.
    So each weight is excused what its two gradients' own difference can explain, and float32 rounding.
    """
    gaps = []
    for param in params:
        name, step = param.name, rate * param.rate_scale or rate
        if not all(name in each for each in (ours.weights, theirs.weights, ours.gradients, theirs.gradients)):
            continue
        if not ours.weights.shapes[name] == theirs.weights.shapes[name] == theirs.gradients.shapes[name]:
            gaps.append(Gap(name, math.inf, "its shape differs"))
            continue
        largest = 0.0
        tensors = ours.weights[name], theirs.weights[name], ours.gradients[name], theirs.gradients[name]
        for left, right, slope, other_slope in _blocks(*tensors):
            with np.errstate(invalid="ignore"):
                steepest = np.maximum(np.abs(slope), np.abs(other_slope)).clip(min=1e-300)
                excused = 2 * step * np.abs(slope - other_slope) / steepest + _ROUNDING * np.abs(left)
                largest = np.maximum(largest, (np.abs(left - right) - excused).max() / step)
        finite = math.isfinite(largest)
        gaps.append(Gap(name, float(largest)) if finite else Gap(name, math.inf, _NOT_FINITE))
    return gaps


def batch_gaps(ours: Side, theirs: Side) -> list[Gap]:
    return [
        Gap(f"step {step}", 0.0) if left == right else Gap(f"step {step}", math.inf, "the rows differ")
        for step, (left, right) in enumerate(zip(ours.batches, theirs.batches, strict=False), 1)
    ]


def loss_gaps(ours: Side, theirs: Side) -> list[Gap]:
    pairs = zip(ours.losses, theirs.losses, strict=False)
    return [_gap(f"step {step}", left, right) for step, (left, right) in enumerate(pairs, 1)]


def metric_gaps(ours: Side, theirs: Side, metric: str) -> list[Gap]:
    """The dev loss is checked too, since a briefly trained model often gives every example one label."""

    def fraction(evaluation: dict[str, Any], name: str) -> float:
        return float(evaluation["metrics"][name]) / (100 if name == "bleu" else 1)

    return [
        _gap(f"{name} at step {left['step']}", fraction(left, name), fraction(right, name))
        for left, right in zip(ours.evaluations, theirs.evaluations, strict=False)
        for name in dict.fromkeys([metric, "loss"])
        if name in left["metrics"]
    ]
