"""Chooses a dev split from the training examples, when the data has none."""

from array import array
from collections.abc import Hashable, Sequence
from typing import cast

import numpy as np
from numpy.typing import NDArray

from wenxin_x.data.encoders.labels import MANY_LABELS, ONE_LABEL, labels_of
from wenxin_x.data.examples import Example
from wenxin_x.data.task import Family

MOST_STRATA = 100_000  # combinations of labels can be as many as the rows


class Holdout:
    """Keeps four bytes for each example it is shown, and never the text."""

    def __init__(self, family: Family) -> None:
        self._family = family
        self._values = array("f")  # the stratum's number, or the score
        self._strata: dict[Hashable, int] = {}
        self._passages: dict[int, int] = {}
        self._groups = array("i")

    def add(self, examples: Sequence[Example]) -> None:
        if self._family == "regression":
            self._values.extend([cast(float, example.target or 0.0) for example in examples])
        elif self._family == "reading":
            # A passage's questions stay together, or dev would be scored on text seen in training.
            numbers = self._passages
            self._groups.extend([numbers.setdefault(hash(item.text), len(numbers)) for item in examples])
        else:
            self._values.extend(map(self._stratum, examples))

    def _stratum(self, example: Example) -> int:
        key: Hashable = example.target if self._family in ONE_LABEL else None
        if self._family in MANY_LABELS:
            key = frozenset(labels_of(example))
        if len(self._strata) >= MOST_STRATA and key not in self._strata:
            return MOST_STRATA
        return self._strata.setdefault(key, len(self._strata))

    def choose(self, fraction: float, seed: int) -> NDArray[np.bool_]:
        """Mark the examples for dev: every n-th, after sorting by stratum and shuffling within each."""
        reading = self._family == "reading"
        values = np.zeros(len(self._passages), np.float32) if reading else np.asarray(self._values)
        # RandomState's stream is frozen, so no NumPy release changes a split.
        order = np.random.RandomState(seed).permutation(len(values)).astype(np.int32)
        order = order[np.argsort(values[order], kind="stable")]
        count = int(len(values) * fraction + 1e-9)
        picks = ((np.arange(count) + 0.5) * len(values) / max(count, 1)).astype(np.int64)
        if self._family in ONE_LABEL:
            # A label's first example stays, so that training sees every label.
            picks = picks[(picks > 0) & (values[order[picks]] == values[order[picks - 1]])]
        chosen = np.zeros(len(values), bool)
        chosen[order[picks]] = True
        return chosen[np.asarray(self._groups)] if reading else chosen
