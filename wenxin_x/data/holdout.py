"""Chooses a dev split from the training examples, when the data has none."""

from array import array
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x.data.examples import Example

MOST_STRATA = 100_000  # combinations of labels can be as many as the rows


class Holdout:
    """Keeps four bytes for each example it is shown, and never the text."""

    by_text = False  # the examples that share their first text stay together

    def __init__(
        self, stratum: Callable[[Example], Hashable] | None = None, *, keep_first: bool = False
    ) -> None:
        """With `keep_first`, a stratum's first example stays, so that training sees every one."""
        self.manner = "stratified" if stratum else "at random"
        self._stratum, self._keep_first = stratum, keep_first
        self._values = array("f")  # what the examples are sorted by
        self._strata: dict[Hashable, int] = {}

    def add(self, examples: Sequence[Example]) -> None:
        self._values.extend(map(self._value, examples))

    def _value(self, example: Example) -> float:
        key = self._stratum(example) if self._stratum else None
        if isinstance(key, float):  # a score is its own place in the order
            return key
        if len(self._strata) >= MOST_STRATA and key not in self._strata:
            return MOST_STRATA
        return self._strata.setdefault(key, len(self._strata))

    def strata(self) -> NDArray[Any]:
        """For folds: return what the examples are sorted by."""
        return np.asarray(self._values)

    def groups(self, parts: int) -> NDArray[Any] | None:
        """For that many folds: number the examples from 0, so that those to keep together have one number."""
        return None

    def choose(self, fraction: float, seed: int) -> NDArray[np.bool_]:
        """Mark the examples for dev: every n-th, after sorting by stratum and shuffling within each."""
        values = np.asarray(self._values)
        # RandomState's stream is frozen, so no NumPy release changes a split.
        order = np.random.RandomState(seed).permutation(len(values)).astype(np.int32)
        order = order[np.argsort(values[order], kind="stable")]
        count = int(len(values) * fraction + 1e-9)
        picks = ((np.arange(count) + 0.5) * len(values) / max(count, 1)).astype(np.int64)
        if self._keep_first:
            picks = picks[(picks > 0) & (values[order[picks]] == values[order[picks - 1]])]
        chosen = np.zeros(len(values), bool)
        chosen[order[picks]] = True
        return chosen


class WholePassages(Holdout):
    """Examples with one text stay together, or dev would be scored on text seen in training."""

    by_text = True

    def __init__(self) -> None:
        super().__init__()
        self.manner, self._groups = "whole passages", array("i")

    def add(self, examples: Sequence[Example]) -> None:
        self._groups.extend(
            [self._strata.setdefault(hash(each.text), len(self._strata)) for each in examples]
        )

    def strata(self) -> NDArray[Any]:
        return np.zeros(len(self._groups))

    def groups(self, parts: int) -> NDArray[Any]:
        return np.asarray(self._groups)

    def choose(self, fraction: float, seed: int) -> NDArray[np.bool_]:
        self._values = array("f", [0] * len(self._strata))
        return super().choose(fraction, seed).take(self._groups)
