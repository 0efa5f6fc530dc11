"""The statistics of a calibration: a temperature, and the lowest threshold that keeps a promise."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from wenxin_x.families.confidence import UNLISTED
from wenxin_x.families.statistics import log_softmax

_TEMPERATURES = 0.05, 20.0
_MOST_SCORES = 5_000_000  # that one number is fitted to
_TIE = 1e-4  # in log odds. Another batch or back end moves a score by less.
_CURVE_POINTS, _BINS = 100, 10


def fit_temperature(logs: NDArray[Any], truth: NDArray[Any]) -> float:
    """Return what to divide [choices, answers] log probabilities by, so that `truth` is likeliest.

    As in Platt's method, one imagined mistake is shared among the choices. Without it, rows that are all
    right would send every score to 1.
    """
    known = np.flatnonzero(truth != UNLISTED)
    if len(known) * logs.shape[1] > _MOST_SCORES:
        known = np.random.RandomState(0).permutation(known)[: max(1, _MOST_SCORES // logs.shape[1])]
    if not len(known):
        return 1.0
    logs, truth, rows = logs[known], truth[known], np.arange(len(known))
    rivals = np.where(np.arange(logs.shape[1]) == truth[:, None], -np.inf, logs).argmax(axis=1)
    doubt = 1 / (len(rows) + 2)

    def loss(log_temperature: float) -> float:
        scaled = log_softmax(logs / math.exp(log_temperature))
        return -float(((1 - doubt) * scaled[rows, truth] + doubt * scaled[rows, rivals]).mean())

    return math.exp(optimize.minimize_scalar(loss, bounds=np.log(_TEMPERATURES), method="bounded").x)


def fewest_needed(target: float, risk: float) -> int:
    """Return how many claims, all of them right, it takes to promise `target`."""
    return math.ceil(math.log(risk) / math.log(target))


class Cut(NamedTuple):
    threshold: float
    kept: int
    right: int
    lower_bound: float


class Cuts:
    """Every way to keep the surest claims. Claims whose scores tie are kept or dropped together."""

    def __init__(self, scores: NDArray[Any], right: NDArray[Any], rows: NDArray[Any]) -> None:
        """`rows` says which row made each claim. There is at least one."""
        order = np.argsort(-scores, kind="stable")
        scores, right, rows = scores[order], right[order].astype(np.int64), rows[order]
        odds = special.logit(np.clip(scores, 1e-300, 1 - np.finfo(float).epsneg))
        ends = np.flatnonzero(np.append(odds[:-1] - odds[1:] > _TIE, True))
        # Halfway to the next score, so that rounding moves no claim across. Near 1 there is no halfway.
        halfway = special.expit((odds + np.append(odds[1:], odds[-1] - 2 * _TIE)) / 2)
        following = np.append(np.nextafter(scores[1:], 1), 0)
        self.thresholds = np.minimum(np.maximum(halfway, following), scores)[ends]
        self.kept, self.right = ends + 1, np.cumsum(right)[ends]
        self._sizes, self._least_sizes = (each[ends] for each in _effective_sizes(1 - right, rows))

    def _successes(self) -> NDArray[Any]:
        return np.asarray(self._sizes * self.right / self.kept)

    def lower_bounds(self, risk: Any) -> NDArray[Any]:
        """Clopper and Pearson's one-sided bound on the share that is right, for each cut by itself."""
        good = self._successes()
        return np.where(good > 0, special.betaincinv(np.maximum(good, 1e-9), self._sizes - good + 1, risk), 0)

    def highest_bound(self, risk: float) -> float:
        return float(self.lower_bounds(risk).max())

    def widest(self, target: float, risk: float) -> Cut | None:
        """Return the cut that keeps most. The chance that its true share is below `target` is `risk`.

        Cuts are tested from the surest down, by Wiens's fallback procedure. `risk` is divided among a few
        starting points. A test that passes hands its share to the next cut, and one that fails loses it.
        So trying many cuts adds no risk, and an early mistake does not end the search.
        """
        good = self._successes()
        chances = np.where(
            good > 0, special.betainc(np.maximum(good, 1e-9), self._sizes - good + 1, target), 1
        )
        shares = self._shares(target, risk)
        held, best, best_held = 0.0, None, 0.0
        for cut, (chance, share) in enumerate(zip(chances.tolist(), shares.tolist(), strict=True)):
            held += share
            if held and chance <= held:
                best, best_held = cut, held
            else:
                held = 0.0
        if best is None:
            return None
        bound = float(self.lower_bounds(best_held)[best])
        return Cut(float(self.thresholds[best]), int(self.kept[best]), int(self.right[best]), bound)

    def _shares(self, target: float, risk: float) -> NDArray[Any]:
        """The first start is the smallest that could pass, and each keeps twice as much as the one before.

        They depend on the scores alone, and not on which claims are right.
        """
        sizes, starts = np.maximum.accumulate(self._least_sizes), 1
        while fewest_needed(target, risk / (starts + 1)) * 2**starts <= sizes[-1]:
            starts += 1
        wanted = fewest_needed(target, risk / starts) * 2 ** np.arange(starts)
        places = np.minimum(np.searchsorted(sizes, wanted - 1e-6), len(sizes) - 1)
        return np.bincount(places, minlength=len(sizes)) * risk / starts

    def curve(self, risk: float) -> list[dict[str, float]]:
        wanted = np.linspace(0, self.kept[-1], _CURVE_POINTS + 1)[1:]
        bounds = self.lower_bounds(risk)
        return [
            {
                "threshold": float(self.thresholds[cut]),
                "coverage": round(float(self.kept[cut] / self.kept[-1]), 4),
                "accuracy": round(float(self.right[cut] / self.kept[cut]), 4),
                "lower_bound": round(float(bounds[cut]), 4),
            }
            for cut in np.unique(np.searchsorted(self.kept, wanted))
        ]


def _effective_sizes(wrong: NDArray[Any], rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return how many independent claims the first 1, 2, ... are worth: as estimated, and at the least.

    A text's entities tend to be wrong together. This divides by Kish's design effect, as Korn and Graubard
    do, with one imagined mistake that takes its whole row along. With a claim a row, both are 1, 2, ...
    """
    count = np.arange(1, len(rows) + 1)
    by_row = np.argsort(rows, kind="stable")
    first = np.searchsorted(rows[by_row], rows[by_row])
    before, wrong_before = np.empty((2, len(rows)))  # among the earlier claims of the same row
    running = np.cumsum(wrong[by_row]) - wrong[by_row]
    before[by_row], wrong_before[by_row] = count - 1 - first, running - running[first]
    # Sums over the rows, of products of their claims and their mistakes.
    squares = np.cumsum(2 * before + 1)
    mixed = np.cumsum(wrong_before + wrong * (before + 1))
    wrong_squares = np.cumsum(wrong * (2 * wrong_before + 1))
    rate, largest = np.cumsum(wrong) / count, squares / count
    variance = wrong_squares - 2 * rate * mixed + rate**2 * squares
    effect = (variance + largest) / (count * rate * (1 - rate) + 1)
    return count / np.maximum(effect, 1), count / largest


def reliability(scores: NDArray[Any], right: NDArray[Any]) -> dict[str, Any]:
    """Return ten bins of equal width, and the mean gap between their scores and their shares of right."""
    places = np.minimum((scores * _BINS).astype(np.int64), _BINS - 1)
    sums: Sequence[NDArray[Any]] = [np.bincount(places, each, _BINS) for each in (None, scores, right)]
    bins = [
        {"score": round(total / size, 4), "accuracy": round(good / size, 4), "count": size}
        for size, total, good in zip(*(each.tolist() for each in sums), strict=True)
        if size
    ]
    return {"bins": bins, "error": round(float(np.abs(sums[1] - sums[2]).sum()) / max(len(scores), 1), 4)}
