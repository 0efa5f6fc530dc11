"""Scores for any number of labels an example."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from wenxin_x.data.examples import Example
from wenxin_x.metrics._statistics import Overlap, mean, ratio


class MultiLabelScorer:
    def __init__(self, labels: Sequence[str]) -> None:
        self._classes = {label: Overlap() for label in labels}
        self._overall = Overlap()
        self._examples = 0
        self._exact = 0

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        gold, predicted = set(cast(tuple[str, ...], example.target)), set(prediction["labels"])
        self._examples += 1
        self._exact += gold == predicted
        self._overall.add(gold, predicted)
        for label in gold | predicted:
            self._classes.setdefault(label, Overlap()).add(gold & {label}, predicted & {label})

    def result(self) -> dict[str, float]:
        return {
            "f1": self._overall.f1,
            "macro_f1": mean([each.f1 for each in self._classes.values()]),
            "precision": self._overall.precision,
            "recall": self._overall.recall,
            "accuracy": ratio(self._exact, self._examples),
        }

    def notes(self) -> list[str]:
        notes = ["f1, precision and recall are micro averages; accuracy needs all of an example's labels."]
        if unseen := sum(not (each.gold or each.predicted) for each in self._classes.values()):
            notes.append(
                f"{unseen} of {len(self._classes)} labels were neither expected nor predicted; "
                "each counts as 0 in macro_f1."
            )
        return notes
