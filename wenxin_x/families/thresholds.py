"""What a multi-label model would score if it took a label at another probability than 0.5."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from wenxin_x.families.statistics import Overlap, ratio

_THRESHOLDS = np.arange(1, 10) / 10


class Thresholds:
    """Keeps counts for each threshold and label, so its memory does not grow with the examples."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._ids = {label: number for number, label in enumerate(labels)}
        self._gold = np.zeros(len(labels), np.int64)
        self._predicted, self._correct = np.zeros((2, len(_THRESHOLDS), len(labels)), np.int64)
        self._exact, self._examples = np.zeros(len(_THRESHOLDS), np.int64), 0
        self._unknown = 0  # expected labels that the model lacks

    def add(self, gold: Collection[str], scores: Mapping[str, float]) -> None:
        chances = np.fromiter(map(scores.__getitem__, self._ids), float, len(self._ids))
        taken = chances > _THRESHOLDS[:, None]
        expected = [self._ids[label] for label in gold if label in self._ids]
        self._gold[expected] += 1
        self._unknown += len(gold) - len(expected)
        self._predicted += taken
        self._correct[:, expected] += taken[:, expected]
        self._exact += (taken[:, expected].sum(axis=1) == len(gold)) & (taken.sum(axis=1) == len(gold))
        self._examples += 1

    def table(self) -> list[dict[str, float]]:
        rows = []
        for threshold, predicted, correct, exact in zip(
            _THRESHOLDS.tolist(), self._predicted, self._correct, self._exact.tolist(), strict=True
        ):
            micro = Overlap(int(self._gold.sum()) + self._unknown, int(predicted.sum()), int(correct.sum()))
            f1s = 2 * correct / np.maximum(self._gold + predicted, 1)
            rows.append(
                {
                    "threshold": threshold,
                    "precision": micro.precision,
                    "recall": micro.recall,
                    "f1": micro.f1,
                    "macro_f1": ratio(float(f1s.sum()), len(f1s)),
                    "accuracy": ratio(exact, self._examples),
                }
            )
        return rows
