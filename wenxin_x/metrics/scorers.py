"""Picks the scorer for a task."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from wenxin_x.data.examples import Example
from wenxin_x.data.task import TaskInfo
from wenxin_x.errors import DataError
from wenxin_x.metrics._classification import ClassificationScorer
from wenxin_x.metrics._generation import GenerationScorer
from wenxin_x.metrics._multilabel import MultiLabelScorer
from wenxin_x.metrics._reading import ReadingScorer
from wenxin_x.metrics._regression import RegressionScorer
from wenxin_x.metrics._tagging import TaggingScorer


class Scorer(Protocol):
    """Gathers scores one example at a time. It keeps counts and numbers, never texts."""

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        """Count one labelled example and what `predict` gave for it."""

    def result(self) -> dict[str, float]:
        """Return every metric of the family, the task's own first. Higher is better; none is NaN."""

    def notes(self) -> list[str]:
        """Return sentences that say how the result was scored, and which figures were undefined."""


def make_scorer(task: TaskInfo, labels: Sequence[str]) -> Scorer:
    """Return an empty scorer. `labels` are the model's labels, in families that have them."""
    return _TaskScorer(task, _family_scorer(task, labels))


def available_metrics(task: TaskInfo, labels: Sequence[str]) -> tuple[str, ...]:
    """Return the names that the scorer's result will have, in the same order."""
    return tuple(make_scorer(task, labels).result())


def _family_scorer(task: TaskInfo, labels: Sequence[str]) -> Scorer:
    match task.family:
        case "classification" | "pair":
            return ClassificationScorer(task, labels)
        case "multilabel":
            return MultiLabelScorer(labels)
        case "regression":
            return RegressionScorer()
        case "tagging":
            return TaggingScorer(labels)
        case "reading":
            return ReadingScorer(task)
        case "generation":
            return GenerationScorer()


class _TaskScorer:
    """What all families share: refusing unlabelled examples, and the order of the result."""

    def __init__(self, task: TaskInfo, family: Scorer) -> None:
        self._task = task
        self._family = family

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        if example.target is None:
            raise DataError(
                f"{example.file}:{example.line}: this example has no label, so it cannot be scored.\n"
                "Fix: evaluate on a labelled split, or use predict for unlabelled data."
            )
        self._family.add(example, prediction)

    def result(self) -> dict[str, float]:
        scores = self._family.result()
        return {name: scores[name] for name in self._task.metrics if name in scores} | scores

    def notes(self) -> list[str]:
        return self._family.notes()
