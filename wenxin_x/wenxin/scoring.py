"""Wenxin's metrics, under its names."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import Any, TypeAlias, cast

import numpy as np

from wenxin_x.data.examples import Example
from wenxin_x.data.task import TaskInfo
from wenxin_x.families.scoring import make_scorer
from wenxin_x.families.statistics import ClassCounts, Overlap, mean, ratio
from wenxin_x.families.tagging.schemes import TagScheme
from wenxin_x.families.thresholds import Thresholds
from wenxin_x.wenxin.design import HeadDesign
from wenxin_x.wenxin.extraction.answers import named_spans, token_overlap
from wenxin_x.wenxin.extraction.tags import tag_grid, token_tags
from wenxin_x.wenxin.infilling.scoring import bleu, spaced_words

Results: TypeAlias = Sequence[Sequence[Any]]  # by row: ids, or probabilities


_METRICS = {
    "label": ("acc", "precision"),
    "labels": ("macro-prec", "macro-recall", "macro-f1"),
    **dict.fromkeys(("tags", "crf", "triples"), ("precision", "recall", "f1")),
    "ranking": ("auc", "pn"),
    **dict.fromkeys(("text", "infilling"), ("bleu",)),
}
PPL = "ppl"  # perplexity, which is all that is reported of a generator that is told not to decode


def metric_names(heads: Sequence[HeadDesign]) -> tuple[str, ...]:
    """With several heads, each metric's name starts with its field's."""
    return tuple(f"{head.field}/" * (len(heads) > 1) + name for head in heads for name in _METRICS[head.kind])


class ConfigScorer:
    def __init__(self, task: TaskInfo) -> None:
        self._heads = [HeadDesign(**head) for head in task.details["heads"]]
        self._decodes = PPL not in task.metrics
        self._references: list[str] = []
        self._gold: list[Any] = []
        self._predicted: list[Any] = []

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        self._gold += [cast(Any, example.target).ids] if example.target else []
        self._references += [cast(Any, example.target).text] if example.target else []
        self._predicted.append(prediction["outputs"])

    def result(self) -> dict[str, float]:
        if (head := self._heads[0]).kind == "infilling":
            written = [spaced_words(head.names, ids) for [ids] in self._predicted]
            return {"bleu": bleu(self._references, written)} if self._decodes else {}
        return {
            f"{head.field}/" * (len(self._heads) > 1) + name: float(value)
            for number, head in enumerate(self._heads)
            for name, value in _score(
                head, *([row[number] for row in rows] for rows in (self._gold, self._predicted))
            ).items()
        }

    def tables(self) -> dict[str, Any]:
        """Of several heads, they are the first's, as in the report."""
        head = self._heads[0]
        if head.kind == "ranking" or head.writes_text:
            return {}
        gold, predicted = ([row[0] for row in rows] for rows in (self._gold, self._predicted))
        labels = head.labels
        classes = class_counts(head, gold, predicted).table(() if head.by_token else labels)
        if head.kind != "labels":
            return {"classes": classes}
        thresholds = Thresholds(labels)
        for ids, chances in zip(gold, predicted, strict=True):
            thresholds.add({labels[index] for index in ids}, dict(zip(labels, chances, strict=True)))
        return {"classes": classes, "thresholds": thresholds.table()}

    def notes(self) -> list[str]:
        by_token = ["They count tokens, and not whole triples."] if self._heads[0].kind == "triples" else []
        return ["The metrics are Wenxin's, under its names.", *by_token]


def _score(head: HeadDesign, gold: Results, predicted: Results) -> dict[str, float]:
    """`gold` is empty for triples, which need no label."""
    if head.kind == "ranking" and not gold:
        right = sum(better > worse for *_, better, worse in predicted)
        return {"pn": right / max(sum(better < worse for *_, better, worse in predicted), 1)}
    pairs = list(zip(gold, predicted, strict=True))
    match head.kind:
        case "label":
            classes = class_counts(head, gold, predicted).overlaps(head.labels).values()
            correct = sum(each.correct for each in classes)
            return {"acc": correct / len(pairs), "precision": mean([each.precision for each in classes])}
        case "labels":
            classes = class_counts(head, gold, predicted).overlaps(head.labels).values()
            precision = sum(each.precision for each in classes) / head.outputs
            recall = sum(each.recall for each in classes) / head.outputs
            f1 = ratio(2 * precision * recall, precision + recall)
            return {"macro-prec": precision, "macro-recall": recall, "macro-f1": f1}
        case "tags" | "crf":
            classes = class_counts(head, gold, predicted).overlaps().values()
            chunks = Overlap(*map(sum, zip(*map(astuple, classes), strict=True)))
            return {"precision": chunks.precision, "recall": chunks.recall, "f1": chunks.f1}
        case "triples":
            tokens = token_overlap((token_tags(tag_grid(ids, head.outputs)), tags) for ids, tags in pairs)
            return {"precision": tokens.precision, "recall": tokens.recall, "f1": tokens.f1}
        case "ranking":
            scorer = make_scorer(TaskInfo(name="", family="pair", metrics=()), ("0", "1"))
            for ids, chances in pairs:
                scorer.add(Example("", str(ids[0])), {"label": "1", "scores": {"1": chances[1]}})
            return {"auc": scorer.result()["auc"]}
        case _:
            scorer = make_scorer(TaskInfo(name="", family="generation", metrics=()), ())
            for ids, written in pairs:
                reference, output = (
                    " ".join(head.names[each] for each in row) for row in (ids[:-1], written)
                )
                scorer.add(Example("", (reference,)), {"output": output})
            return {"bleu": scorer.result()["bleu"]}


def class_counts(head: HeadDesign, gold: Results, predicted: Results) -> ClassCounts:
    counts, labels = ClassCounts(), head.labels
    scheme = TagScheme(labels if head.kind in ("tags", "crf") else ())
    for ids, result in zip(gold, predicted, strict=True):
        # The last of each tuple is its class.
        sides: list[set[tuple[Any, ...]]]
        if head.kind == "triples":
            sides = [named_spans(labels, tags) for tags in (token_tags(tag_grid(ids, head.outputs)), result)]
        elif head.by_token:
            sides = [{*scheme.spans([labels[tag] for tag in tags[1:-1]])} for tags in (ids, result)]
        else:
            taken = np.flatnonzero(np.greater(result, 0.5)) if head.kind == "labels" else [np.argmax(result)]
            sides = [{(labels[index],) for index in side} for side in (ids, taken)]
        counts.add(*([item[-1] for item in side] for side in (*sides, sides[0] & sides[1])))
    return counts
