"""What every family's scorer does."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from wenxin_x.data.examples import Example
from wenxin_x.data.task import FAMILIES, TaskInfo
from wenxin_x.errors import ConfigError, DataError
from wenxin_x.families.statistics import ratio


class Scorer(Protocol):
    """Gathers scores one example at a time. It keeps counts and numbers, never texts."""

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        """Count one labelled example and what `predict` gave for it."""

    def result(self) -> dict[str, float]:
        """Return every metric of the family, the task's own first. Higher is better; none is NaN."""

    def notes(self) -> list[str]:
        """Return sentences that say how the result was scored, and which figures were undefined."""


class MeanScorer:
    """The mean of each figure that `score` gives for an example."""

    def __init__(self, score: Callable[[Example, Any], Mapping[str, float]], names: Sequence[str]) -> None:
        self._score, self._totals, self._examples = score, dict.fromkeys(names, 0.0), 0

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        scores, self._examples = self._score(example, prediction), self._examples + 1
        for name in self._totals:
            if not 0 <= scores.get(name, -1) <= 1:
                raise ConfigError(
                    f"{example.file}:{example.line}: `score` gave {scores.get(name)} for {name!r}.\n"
                    "Fix: give each of its `metrics` a number from 0 to 1, where higher is better."
                )
        self._totals = {name: total + float(scores[name]) for name, total in self._totals.items()}

    def result(self) -> dict[str, float]:
        return {name: ratio(total, self._examples) for name, total in self._totals.items()}

    def notes(self) -> list[str]:
        return []


class TaskScorer:
    """What all families share: refusing unlabelled examples, and the order of the result."""

    def __init__(self, task: TaskInfo, family: Scorer) -> None:
        self._task = task
        self._family = family

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        if example.target is None and example.text_negative is None:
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

    def tables(self) -> dict[str, Any]:
        """Return `Evaluation`'s `classes` and `thresholds`, from a scorer that has a `tables` of its own."""
        return dict(getattr(self._family, "tables", dict)())


def make_scorer(task: TaskInfo, labels: Sequence[str]) -> TaskScorer:
    """Return an empty scorer. `labels` are the model's labels, in families that have them."""
    family: Any = FAMILIES[task.family]
    return TaskScorer(task, family.scorer(task, labels))


def available_metrics(task: TaskInfo, labels: Sequence[str]) -> tuple[str, ...]:
    """Return the names that the scorer's result will have, in the same order."""
    return tuple(make_scorer(task, labels).result())
