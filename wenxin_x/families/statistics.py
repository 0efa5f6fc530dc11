"""The arithmetic that several scorers share. Importing scikit-learn would cost more than a short run."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np


def ratio(part: float, whole: float) -> float:
    """Return 0 for an empty whole, as scikit-learn and seqeval do."""
    return part / whole if whole else 0.0


def mean(values: Collection[float]) -> float:
    return ratio(sum(values), len(values))


@dataclass(slots=True)
class Overlap:
    """How many things were expected, how many predicted, and how many of those were right."""

    gold: int = 0
    predicted: int = 0
    correct: int = 0

    def add(self, gold: Collection[object], predicted: Collection[object]) -> None:
        self.gold += len(gold)
        self.predicted += len(predicted)
        self.correct += len(set(gold) & set(predicted))

    @property
    def precision(self) -> float:
        return ratio(self.correct, self.predicted)

    @property
    def recall(self) -> float:
        return ratio(self.correct, self.gold)

    @property
    def f1(self) -> float:
        return ratio(2 * self.correct, self.gold + self.predicted)


def average_ranks(values: Sequence[float]) -> np.ndarray:
    """Rank from 1; equal values share the mean of their ranks."""
    _, group, sizes = np.unique(np.asarray(values), return_inverse=True, return_counts=True)
    ranks: np.ndarray = (np.cumsum(sizes) - (sizes - 1) / 2)[group]
    return ranks
