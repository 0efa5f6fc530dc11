"""Wenxin's metrics, under its names."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, cast

import numpy as np

from wenxin_x.data.examples import Example
from wenxin_x.data.task import TaskInfo
from wenxin_x.families.scoring import make_scorer
from wenxin_x.families.statistics import Overlap, mean, ratio
from wenxin_x.families.tagging.schemes import TagScheme
from wenxin_x.wenxin.design import HeadDesign

Results: TypeAlias = Sequence[Sequence[Any]]  # by row: ids, or probabilities


_METRICS = {
    "label": ("acc", "precision"),
    "labels": ("macro-prec", "macro-recall", "macro-f1"),
    **dict.fromkeys(("tags", "crf"), ("precision", "recall", "f1")),
    "ranking": ("auc", "pn"),
    "text": ("bleu",),
}


def metric_names(heads: Sequence[HeadDesign]) -> tuple[str, ...]:
    """With several heads, each metric's name starts with its field's."""
    return tuple(f"{head.field}/" * (len(heads) > 1) + name for head in heads for name in _METRICS[head.kind])


class ConfigScorer:
    def __init__(self, task: TaskInfo) -> None:
        self._heads = [HeadDesign(**head) for head in task.details["heads"]]
        self._gold: list[Any] = []
        self._predicted: list[Any] = []

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        self._gold += [cast(Any, example.target).ids] if example.target else []
        self._predicted.append(prediction["outputs"])

    def result(self) -> dict[str, float]:
        return {
            f"{head.field}/" * (len(self._heads) > 1) + name: float(value)
            for number, head in enumerate(self._heads)
            for name, value in _score(
                head, *([row[number] for row in rows] for rows in (self._gold, self._predicted))
            ).items()
        }

    def notes(self) -> list[str]:
        return ["The metrics are Wenxin's, under its names."]


def _score(head: HeadDesign, gold: Results, predicted: Results) -> dict[str, float]:
    """`gold` is empty for triples, which need no label."""
    if head.kind == "ranking" and not gold:
        right = sum(better > worse for *_, better, worse in predicted)
        return {"pn": right / max(sum(better < worse for *_, better, worse in predicted), 1)}
    pairs = list(zip(gold, predicted, strict=True))
    match head.kind:
        case "label":
            classes = _by_class([(ids, [int(np.argmax(chances))]) for ids, chances in pairs])
            correct = sum(each.correct for each in classes)
            return {"acc": correct / len(pairs), "precision": mean([each.precision for each in classes])}
        case "labels":
            classes = _by_class([(ids, np.flatnonzero(np.greater(row, 0.5)).tolist()) for ids, row in pairs])
            precision = sum(each.precision for each in classes) / head.outputs
            recall = sum(each.recall for each in classes) / head.outputs
            f1 = ratio(2 * precision * recall, precision + recall)
            return {"macro-prec": precision, "macro-recall": recall, "macro-f1": f1}
        case "tags" | "crf":
            scheme, chunks = TagScheme(head.names), Overlap()
            for pair in pairs:
                chunks.add(*(scheme.spans([head.names[tag] for tag in tags[1:-1]]) for tags in pair))
            return {"precision": chunks.precision, "recall": chunks.recall, "f1": chunks.f1}
        case "ranking":
            scorer = make_scorer(TaskInfo(name="", family="pair", metrics=()), ("0", "1"))
            for ids, chances in pairs:
                scorer.add(Example("", str(ids[0])), {"label": "1", "scores": {"1": chances[1]}})
            return {"auc": scorer.result()["auc"]}
        case "text":
            scorer = make_scorer(TaskInfo(name="", family="generation", metrics=()), ())
            for ids, written in pairs:
                reference, output = (
                    " ".join(head.names[each] for each in row) for row in (ids[:-1], written)
                )
                scorer.add(Example("", (reference,)), {"output": output})
            return {"bleu": scorer.result()["bleu"]}


def _by_class(pairs: Sequence[tuple[Sequence[int], Sequence[int]]]) -> list[Overlap]:
    classes: defaultdict[int, Overlap] = defaultdict(Overlap)
    for gold, predicted in pairs:
        for label in {*gold, *predicted}:
            classes[label].add({label} & {*gold}, {label} & {*predicted})
    return [classes[label] for label in sorted(classes)]
