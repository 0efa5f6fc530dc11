"""Gathers what a model claims about labelled rows, and whether it was right."""

from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x.data.examples import Example
from wenxin_x.data.task import TaskInfo
from wenxin_x.errors import DataError
from wenxin_x.families.base import Family, Prediction
from wenxin_x.families.confidence import ALL, tempered
from wenxin_x.families.statistics import ratio
from wenxin_x.model_io.calibration import Calibration

_SCORES_AT_ONCE = 1 << 20


class Claims:
    """Keeps eight bytes for each score, and no text."""

    def __init__(self, family: Family, task: TaskInfo, labels: Sequence[str]) -> None:
        self.kind = family.confidence()
        self._judge, self._labels = self.kind.judge(family, task, labels), labels
        self._numbers = {name: n for n, name in enumerate(labels if self.kind.by_label else [ALL])}
        self._logs, self._truth, self._groups, self._rows = array("d"), array("i"), array("i"), array("i")
        self._width, self.examples = 2, 0

    def add(self, example: Example, prediction: Prediction) -> None:
        if example.target is None:
            raise DataError(
                f"{example.file}:{example.line}: this row has no label, so nothing says whether its "
                "prediction is right.\nFix: give --data a file of labelled rows."
            )
        logs, truth, groups = self._judge(example, prediction)
        self._width = logs.shape[1]
        self._logs.frombytes(logs.tobytes())
        self._truth.extend(truth)
        self._groups.extend(-1 if group is None else self._numbers[group] for group in groups)
        self._rows.extend([self.examples] * len(truth))
        self.examples += 1

    def choices(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return `Evidence`'s `logs` and `truth`, of every choice, whether it claims something or not."""
        return np.asarray(self._logs).reshape(-1, self._width), np.asarray(self._truth)

    def table(self, temperature: float = 1.0) -> tuple[NDArray[Any], ...]:
        """Return each claim's score, whether it is right, its row, and the number of its threshold."""
        (logs, truth), groups = self.choices(), np.asarray(self._groups)
        made = np.flatnonzero(groups >= 0)
        parts = np.array_split(made, len(made) * self._width // _SCORES_AT_ONCE + 1)
        scores = np.concatenate([tempered(logs[part], temperature)[:, 0].copy() for part in parts])
        return scores, truth[made] == 0, np.asarray(self._rows)[made], groups[made]


class Outcomes:
    """Counts how the confident claims of a calibrated model fare."""

    def __init__(self, family: Family, task: TaskInfo, labels: Sequence[str], fitted: Calibration) -> None:
        self._judge, self._fitted = family.confidence().judge(family, task, labels), fitted
        self._thresholds = fitted.thresholds(labels)
        self._made = self._kept = self._right = 0

    def add(self, example: Example, prediction: Prediction) -> None:
        if example.target is None:  # a triple, for a ranking model
            return
        logs, truth, groups = self._judge(example, prediction)
        for score, answer, group in zip(np.exp(logs[:, 0]).tolist(), truth, groups, strict=True):
            if group is not None:
                kept = (threshold := self._thresholds[group]) is not None and score >= threshold
                self._made, self._kept = self._made + 1, self._kept + kept
                self._right += kept and answer == 0

    def result(self) -> dict[str, Any]:
        accuracy = self._right / self._kept if self._kept else None
        return {
            "coverage": ratio(self._kept, self._made),
            "accuracy": accuracy,
            "target": self._fitted.target,
        }

    def note(self) -> str:
        fitted, sure = self._fitted, f"Confident: {self._kept:,} of {self._made:,} {self._fitted.noun}"
        if not self._kept:
            return f"{sure}."
        return (
            f"{sure}, with {fitted.measure} {self._right / self._kept:.4f}; the promise is {fitted.target:g}."
        )
