"""The arithmetic that several scorers share. Importing scikit-learn would cost more than a short run."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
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


class ClassCounts:
    """An `Overlap` for each label or entity type."""

    def __init__(self) -> None:
        self._gold: Counter[str] = Counter()
        self._predicted: Counter[str] = Counter()
        self._correct: Counter[str] = Counter()

    def add(self, gold: Iterable[str], predicted: Iterable[str], correct: Iterable[str]) -> None:
        self._gold.update(gold)
        self._predicted.update(predicted)
        self._correct.update(correct)

    def overlaps(self, order: Sequence[str] = (), *, unseen: bool = False) -> dict[str, Overlap]:
        """Return those that occurred, or with `unseen` all of `order` too. Any outside `order` come last."""
        seen = self._gold.keys() | self._predicted.keys()
        names = dict.fromkeys([*(name for name in order if unseen or name in seen), *sorted(seen)])
        return {name: Overlap(self._gold[name], self._predicted[name], self._correct[name]) for name in names}

    def table(self, order: Sequence[str] = ()) -> dict[str, dict[str, float]]:
        return {
            name: {"precision": each.precision, "recall": each.recall, "f1": each.f1, "support": each.gold}
            for name, each in self.overlaps(order, unseen=True).items()
        }


def log_softmax(logits: np.ndarray, axis: int = -1) -> np.ndarray:
    shifted = logits.astype(np.float64) - logits.max(axis=axis, keepdims=True)
    logs: np.ndarray = shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))
    return logs


def average_ranks(values: Sequence[float]) -> np.ndarray:
    """Rank from 1; equal values share the mean of their ranks."""
    _, group, sizes = np.unique(np.asarray(values), return_inverse=True, return_counts=True)
    ranks: np.ndarray = (np.cumsum(sizes) - (sizes - 1) / 2)[group]
    return ranks
