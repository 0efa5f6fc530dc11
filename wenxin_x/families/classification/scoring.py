"""Scores for one label an example."""

import math
from array import array
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wenxin_x.data.examples import Example
from wenxin_x.data.formats.values import LEVEL_SEPARATOR
from wenxin_x.data.task import TaskInfo
from wenxin_x.families.statistics import ClassCounts, Overlap, average_ranks, mean, ratio

_POSITIVE = {"1", "1.0", "+1", "true", "yes", "y", "pos", "positive", "good", "spam", "entailment"}
_POSITIVE |= {"是", "好", "好评", "正", "正面", "正向", "积极", "相似", "匹配"}
_NEGATIVE = {"0", "0.0", "-1", "false", "no", "n", "neg", "negative", "bad", "ham", "normal", "other"}
_NEGATIVE |= {"否", "差", "差评", "负", "负面", "负向", "消极", "正常", "其他"}
_COUNTS = ("gold", "predicted", "correct")
_NEGATIONS = ("not_", "not-", "not ", "non_", "non-", "non ", "no_", "no-", "no ", "不", "非", "无")


def positive_label(labels: Sequence[str], meanings: Mapping[str, str]) -> str:
    """Of two labels, pick the one whose name says "positive"; failing that, the last in sorted order.

    The order of `labels` plays no part, so that two models of one data set are scored alike.
    """
    names = {label: meanings.get(label, label).lower() for label in labels}
    # In data numbered from 1, the label 1 is the lower class.
    if all(name.isdecimal() for name in names.values()):
        return max(labels, key=lambda label: int(names[label]))

    def leaning(label: str) -> tuple[int, str]:
        name = names[label]
        negates = name.startswith(_NEGATIONS) or any(name == f"un{other}" for other in names.values())
        return (name in _POSITIVE) - (name in _NEGATIVE or negates), label

    return max(labels, key=leaning)


class ClassificationScorer:
    def __init__(self, task: TaskInfo, labels: Sequence[str]) -> None:
        self._meanings = task.label_meanings
        self._positive = positive_label(labels, self._meanings) if len(labels) == 2 else None
        self._classes, self._class_order = ClassCounts(), labels
        self._levels = [ClassCounts() for _ in task.reading.get("label", ())]
        self._positive_scores = array("d")
        self._is_positive = array("b")

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        gold = str(example.target)
        if self._positive is not None:
            self._positive_scores.append(prediction["scores"][self._positive])
            self._is_positive.append(gold == self._positive)
        self._classes.add([gold], [prediction["label"]], {gold} & {prediction["label"]})
        for depth, level in enumerate(self._levels, 1):
            ours, theirs = (
                LEVEL_SEPARATOR.join(label.split(LEVEL_SEPARATOR, len(self._levels) - 1)[:depth])
                for label in (gold, prediction["label"])
            )
            level.add([ours], [theirs], {ours} & {theirs})

    def result(self) -> dict[str, float]:
        classes = self._classes.overlaps()
        counts = list(classes.values())
        scores = {
            "accuracy": ratio(sum(each.correct for each in counts), sum(each.gold for each in counts)),
            "mcc": matthews(*([getattr(each, name) for each in counts] for name in _COUNTS)),
            "macro_f1": mean([each.f1 for each in counts]),
        }
        for depth, level in enumerate(self._levels, 1):
            found = list(level.overlaps().values())
            right = ratio(sum(each.correct for each in found), sum(each.gold for each in found))
            scores[f"level_{depth}_accuracy"] = right
            scores[f"level_{depth}_macro_f1"] = mean([each.f1 for each in found])
        if self._positive is None:
            return scores
        positive = classes.get(self._positive, Overlap())
        return scores | {
            "f1": positive.f1,
            "precision": positive.precision,
            "recall": positive.recall,
            "auc": self._auc(),
        }

    def tables(self) -> dict[str, Any]:
        return {"classes": self._classes.table(self._class_order)}

    def notes(self) -> list[str]:
        notes = []
        if self._positive is not None:
            meaning = f" ({self._meanings[self._positive]})" if self._positive in self._meanings else ""
            notes.append(f"f1, precision, recall and auc take {self._positive!r}{meaning} as positive.")
            if reason := self._why_no_auc():
                notes.append(f"auc is undefined, and given as 0.5: {reason}.")
        times = {name: each.predicted for name, each in self._classes.overlaps().items() if each.predicted}
        if len(times) == 1 and sum(times.values()) > 1:
            notes.append(f"Every prediction is {next(iter(times))!r}, so mcc is given as 0.")
        return notes

    def _why_no_auc(self) -> str | None:
        if len(set(self._is_positive)) < 2:
            return "the examples do not hold both labels"
        return None if np.isfinite(self._positive_scores).all() else "some scores are not numbers"

    def _auc(self) -> float:
        """Return the chance that a positive example outranks a negative one; a tie counts half."""
        if self._why_no_auc():
            return 0.5
        ranks = average_ranks(self._positive_scores)[np.asarray(self._is_positive, bool)]
        positives, negatives = len(ranks), len(self._is_positive) - len(ranks)
        return float(ranks.sum() - positives * (positives + 1) / 2) / (positives * negatives)


def matthews(*counts: ArrayLike) -> float:
    """`counts` are how often each class was expected, predicted, and both."""
    gold, predicted, correct = (np.asarray(each, np.int64) for each in counts)
    total = int(gold.sum())
    covariance = int(correct.sum()) * total - int(gold @ predicted)
    variances = (total**2 - int(each @ each) for each in (gold, predicted))
    return ratio(covariance, math.sqrt(math.prod(variances)))
