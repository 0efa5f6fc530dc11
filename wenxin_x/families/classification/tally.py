"""The scores of one label an example, for rows that are resampled."""

from array import array
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wenxin_x.data.examples import Example
from wenxin_x.data.task import TaskInfo
from wenxin_x.families.classification.scoring import matthews, positive_label
from wenxin_x.families.statistics import ratio
from wenxin_x.families.tallies import Counted, Item, Times, label_items, overlap_scores


def _answers(example: Example, prediction: Mapping[str, Any], labels: Sequence[str]) -> Any:
    """Return each expected label with its result. A triple is a pair that matches and one that does not."""
    if "negative" in prediction:
        return [(labels[1], prediction), (labels[0], prediction["negative"])]
    return [(str(example.target), prediction)]


class LabelTally(Counted):
    def __init__(self, task: TaskInfo, labels: Sequence[str]) -> None:
        super().__init__(self._match)
        self._labels = labels
        self._positive = positive_label(labels, task.label_meanings) if len(labels) == 2 else None
        self._owners, self._scores, self._is_positive = array("q"), array("d"), array("b")
        self._ranks: Any = None

    def _match(self, example: Example, prediction: Mapping[str, Any]) -> tuple[list[Item], list[Item]]:
        pairs = [(gold, result["label"]) for gold, result in _answers(example, prediction, self._labels)]
        expected, found = (
            [item._replace(key=(place, item.key)) for place, item in enumerate(label_items(side))]
            for side in zip(*pairs, strict=True)
        )
        return expected, found

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        for gold, result in _answers(example, prediction, self._labels) if self._positive is not None else ():
            self._owners.append(len(self._merits))
            self._scores.append(result["scores"][self._positive])
            self._is_positive.append(gold == self._positive)
        super().add(example, prediction)
        if "negative" in prediction:  # what matters in a triple is its order
            better, worse = (each["scores"][self._labels[1]] for each in (prediction, prediction["negative"]))
            self._merits[-1] = better > worse
            self._shown[-1] = "better above worse", f"better {better:.3f}, worse {worse:.3f}"

    def metrics(self, times: Times) -> dict[str, float]:
        micro, counts = super().metrics(times), self.counts(times)
        scores = {"accuracy": micro["recall"], "macro_f1": micro["macro_f1"], "mcc": matthews(*counts)}
        if self._positive is None:
            return scores
        own = counts[:, self._kinds[self._positive]].tolist() if self._positive in self._kinds else [0, 0, 0]
        return scores | overlap_scores(*own) | {"auc": self._auc(times)}

    def _auc(self, times: Times) -> float:
        if self._ranks is None:
            self._ranks = np.unique(np.asarray(self._scores), return_inverse=True)[1]
        weights, is_positive = times[np.asarray(self._owners)], np.asarray(self._is_positive)
        positives, negatives = (
            np.bincount(self._ranks, weights * side) for side in (is_positive, 1 - is_positive)
        )
        pairs = float(positives.sum() * negatives.sum())
        return ratio(float(positives @ (np.cumsum(negatives) - negatives / 2)), pairs) if pairs else 0.5
