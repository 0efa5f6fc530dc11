"""What a system scores without reading the text, to set a model's scores against."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from wenxin_x.data.examples import Example
from wenxin_x.data.prepared import PreparedData, PreparedSplit
from wenxin_x.metrics.scorers import make_scorer

_ROWS_AT_ONCE = 16_384


def _targets(split: PreparedSplit, column: str) -> Iterator[Any]:
    for start in range(0, split.num_rows, _ROWS_AT_ONCE):
        rows = np.arange(start, min(start + _ROWS_AT_ONCE, split.num_rows))
        values = split.table.take(rows, [column])[column]
        yield values if isinstance(values, np.ndarray) else values.values


def _commonest(data: PreparedData, column: str) -> str:
    counts = np.zeros(len(data.labels), np.int64)
    for ids in _targets(data.splits["train"], column):
        counts += np.bincount(ids[ids >= 0], minlength=len(counts))
    return data.labels[counts.argmax()]


class Baseline:
    """Chosen from the train split, and scored on dev by the model's own scorer."""

    def __init__(self, data: PreparedData) -> None:
        self._scorer, self._labels = make_scorer(data.task, data.labels), data.labels
        self._fixed: dict[str, Any] = {}
        train = data.splits["train"]
        match data.task.family:
            case "classification" | "pair":
                label = data.labels[0] if train.ranked else _commonest(data, "label")
                self._fixed = {"label": label, "scores": dict.fromkeys(data.labels, 0.0)}
                self.description = (
                    "finds that no two texts match"
                    if train.ranked
                    else f"always answers “{label}”, the majority class in train"
                )
            case "multilabel":
                self._fixed = {"labels": [_commonest(data, "label")]}
                self.description = (
                    f"always answers “{self._fixed['labels'][0]}”, the commonest label in train"
                )
            case "regression":
                total = sum(float(values.sum(dtype=np.float64)) for values in _targets(train, "label"))
                self._fixed = {"score": total / train.num_rows}
                self.description = f"always answers {self._fixed['score']:.4g}, the mean in train"
            case "tagging":
                self._fixed = {"tag": _commonest(data, "tags")}
                self.description = f"tags every word “{self._fixed['tag']}”, the commonest tag in train"
            case "reading":
                self._fixed, self.description = {"answer": ""}, "answers no question"
            case "generation":
                self.description = "copies its input"

    def predict(self, example: Example) -> Mapping[str, Any]:
        if "tag" in self._fixed:
            return {"tags": [self._fixed["tag"]] * len(example.words or ())}
        return self._fixed or {"output": example.text}

    def add(self, example: Example) -> None:
        if example.text_negative is None:
            self._scorer.add(example, self.predict(example))
        else:  # a triple is a pair that matches and one that does not
            for label in self._labels:
                self._scorer.add(example._replace(target=label), self._fixed)

    def metrics(self) -> dict[str, float]:
        return self._scorer.result()
