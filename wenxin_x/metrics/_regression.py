"""Scores for a predicted number."""

from array import array
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from wenxin_x.data.examples import Example
from wenxin_x.metrics._statistics import average_ranks


class RegressionScorer:
    def __init__(self) -> None:
        self._gold = array("d")
        self._predicted = array("d")

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        self._predicted.append(prediction["score"])
        self._gold.append(cast(float, example.target))

    def result(self) -> dict[str, float]:
        if self._why_undefined():
            return {"pearson": 0.0, "spearman": 0.0}
        return {
            "pearson": float(np.corrcoef(self._gold, self._predicted)[0, 1]),
            "spearman": float(np.corrcoef(average_ranks(self._gold), average_ranks(self._predicted))[0, 1]),
        }

    def notes(self) -> list[str]:
        reason = self._why_undefined()
        return [f"pearson and spearman are undefined, and given as 0: {reason}."] if reason else []

    def _why_undefined(self) -> str | None:
        if len(self._gold) < 2:
            return "there are fewer than two examples"
        for kind, values in (("target", self._gold), ("prediction", self._predicted)):
            if not np.isfinite(values).all():
                return f"a {kind} is not a finite number"
            if min(values) == max(values):
                return f"every {kind} is {values[0]:g}"
        return None
