"""The metrics of Senta's classifiers. Those for two classes take class 1 as the positive one."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from wenxin_x.data.examples import Example
from wenxin_x.data.task import TaskInfo
from wenxin_x.families.regression import RegressionScorer
from wenxin_x.families.scoring import make_scorer
from wenxin_x.families.statistics import mean
from wenxin_x.wenxin.scoring import ConfigScorer, class_counts

METRIC_KEY = "senta_metric"  # in a design's settings, and in a task's details
RANKING = "acc_and_ranking"
# What each value of `trainer.metric` reports. The first is the one that Senta goes by.
REPORTED = {
    "simple_accuracy": ("acc",),
    "acc_and_f1": ("f1", "acc", "acc_and_f1"),
    "acc_and_f1_and_mrr": ("f1", "acc", "mrr"),
    "matthews_corrcoef": ("matthews_corrcoef",),
    "matthews_corrcoef_and_accf1": ("matthews_corrcoef", "acc", "f1"),
    "pearson_and_spearman": ("corr", "pearson", "spearman"),
    RANKING: ("acc", "mrr", "map", "precision", "recall", "f1"),
}
CHOICES = [name for name in REPORTED if name != RANKING]


class SentaScorer(ConfigScorer):
    def __init__(self, task: TaskInfo) -> None:
        super().__init__(task)
        self._names = REPORTED[task.details[METRIC_KEY]]
        self._classes = make_scorer(
            TaskInfo(name="", family="classification", metrics=()), self._heads[0].labels
        )
        self._correlations = RegressionScorer()
        self._by_query: dict[object, list[tuple[float, int]]] = defaultdict(list)

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        super().add(example, prediction)
        gold, chances, labels = cast(Any, example.target), prediction["outputs"][0], self._heads[0].labels
        label, chance = gold.ids[0][0], float(chances[1])
        answer = {"label": labels[np.argmax(chances)], "scores": dict(zip(labels, chances, strict=True))}
        self._classes.add(Example("", labels[label]), answer)
        self._correlations.add(Example("", label), {"score": chance})
        self._by_query[gold.query or len(self._gold)].append((chance, label))

    def result(self) -> dict[str, float]:
        head, overall, correlations = self._heads[0], self._classes.result(), self._correlations.result()
        gold, predicted = ([row[0] for row in rows] for rows in (self._gold, self._predicted))
        positive = class_counts(head, gold, predicted).overlaps(head.labels, unseen=True)[head.labels[1]]
        ranks = list(map(_relevant_ranks, self._by_query.values()))
        scores = {
            "acc": overall["accuracy"],
            "matthews_corrcoef": overall["mcc"],
            "precision": positive.precision,
            "recall": positive.recall,
            "f1": positive.f1,
            "acc_and_f1": (overall["accuracy"] + positive.f1) / 2,
            "mrr": mean([1 / found[0] if found else 0.0 for found in ranks]),
            "map": mean([mean([count / rank for count, rank in enumerate(found, 1)]) for found in ranks]),
            "corr": mean(correlations.values()),
            **correlations,
        }
        return {name: float(scores[name]) for name in self._names}

    def notes(self) -> list[str]:
        return ["The metrics are Senta's, under its names."]


def _relevant_ranks(rows: list[tuple[float, int]]) -> list[int]:
    """Rank one query's rows from 1 by their chance of class 1, and keep those whose label is not 0."""
    return [rank for rank, (_, label) in enumerate(sorted(rows, key=lambda row: -row[0]), 1) if label]
