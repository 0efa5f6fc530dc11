"""What each row adds to a split's scores, kept apart so that the rows can be resampled."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wenxin_x.data.examples import Example
from wenxin_x.families.mistakes import shorten
from wenxin_x.families.scoring import Scorer
from wenxin_x.families.statistics import ratio


class Item(NamedTuple):
    """A label, an entity or a relation. It is right if an expected one has its key."""

    key: Hashable
    kind: str
    text: str


# Gives an example's expected items, and its prediction's in the prediction's own order.
Matcher: TypeAlias = Callable[[Example, Mapping[str, Any]], tuple[Sequence[Item], Sequence[Item]]]
Times: TypeAlias = NDArray[np.int64]  # how often each row counts


def label_items(labels: Sequence[str]) -> list[Item]:
    return [Item(label, label, label) for label in labels]


class Tally(ABC):
    resamples = 2000

    def __init__(self) -> None:
        self._merits = array("d")
        self._shown: list[tuple[Any, Any]] = []

    @abstractmethod
    def add(self, example: Example, prediction: Mapping[str, Any]) -> None: ...

    @abstractmethod
    def metrics(self, times: Times) -> dict[str, float]:
        """Return what the family's scorer would give for those rows; some metrics may be left out."""

    def rows(self) -> tuple[NDArray[np.float64], Sequence[tuple[Any, Any]]]:
        """Return how well each row went, higher being better; and what was expected and predicted."""
        return np.asarray(self._merits), self._shown

    def _note(self, merit: float, expected: Any, predicted: Any) -> None:
        self._merits.append(merit)
        self._shown.append((_brief(expected), _brief(predicted)))


def _brief(value: Any) -> Any:
    if isinstance(value, list | tuple):
        value = "; ".join(str(getattr(each, "text", each)) for each in value)
    return value if isinstance(value, int | float | None) else shorten(str(value))


def _answer(prediction: Mapping[str, Any]) -> Any:
    return next(iter(prediction.values()), None)


class RowByRow(Tally):
    """For metrics that are means over the rows. A row's merit is the first of them."""

    def __init__(self, new_scorer: Callable[[], Scorer], names: Sequence[str]) -> None:
        super().__init__()
        self._new_scorer, self._names, self._values = new_scorer, names, array("d")

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        (scorer := self._new_scorer()).add(example, prediction)
        scores = scorer.result()
        self._values.extend(scores[name] for name in self._names)
        self._note(scores[self._names[0]], example.target, _answer(prediction))

    def metrics(self, times: Times) -> dict[str, float]:
        means = times @ np.asarray(self._values).reshape(len(times), -1) / times.sum()
        return dict(zip(self._names, means.tolist(), strict=True))


class Replayed(Tally):
    """For any scorer: it is given the drawn rows again, which is slow."""

    resamples = 400

    def __init__(self, new_scorer: Callable[[], Scorer]) -> None:
        super().__init__()
        self._new_scorer = new_scorer
        self._pairs: list[tuple[Example, Mapping[str, Any]]] = []

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        self._pairs.append((example, prediction))
        self._note(self.merit(example, prediction), self.expected(example), _answer(prediction))

    def merit(self, example: Example, prediction: Mapping[str, Any]) -> float:
        (scorer := self._new_scorer()).add(example, prediction)
        return next(iter(scorer.result().values()), np.nan)

    def expected(self, example: Example) -> Any:
        return getattr(example.target, "text", example.target)

    def metrics(self, times: Times) -> dict[str, float]:
        scorer = self._new_scorer()
        for row in np.repeat(np.arange(len(times)), times).tolist():
            scorer.add(*self._pairs[row])
        return scorer.result()


class Counted(Tally):
    """For metrics of items that were expected, found, or both. Each wrong one costs a row a merit."""

    def __init__(self, matcher: Matcher, always: Sequence[str] = ()) -> None:
        """The kinds in `always` count in macro_f1 even where no row has them."""
        super().__init__()
        self._matcher, self._always = matcher, len(always)
        self._kinds = {kind: number for number, kind in enumerate(always)}
        self._rows, self._cells = array("q"), array("q")

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        expected, found = ({item.key: item for item in side} for side in self._matcher(example, prediction))
        right = [item for key, item in expected.items() if key in found]
        for column, items in enumerate((expected.values(), found.values(), right)):
            for item in items:
                self._rows.append(len(self._merits))
                self._cells.append(3 * self._kinds.setdefault(item.kind, len(self._kinds)) + column)
        self._note(2 * len(right) - len(expected) - len(found), [*expected.values()], [*found.values()])

    def counts(self, times: Times) -> NDArray[Any]:
        """Return [3, kinds]: how many were expected, found, and both."""
        weights = times[np.asarray(self._rows)]
        return np.bincount(np.asarray(self._cells), weights, 3 * len(self._kinds)).reshape(-1, 3).T

    def metrics(self, times: Times) -> dict[str, float]:
        expected, found, right = counts = self.counts(times)
        occurs = (expected + found > 0) | (np.arange(len(right)) < self._always)
        macro = ratio(float((2 * right / np.maximum(expected + found, 1)).sum()), int(occurs.sum()))
        return {**overlap_scores(*counts.sum(axis=1).tolist()), "macro_f1": macro}


def overlap_scores(expected: float, found: float, right: float) -> dict[str, float]:
    return {
        "f1": ratio(2 * right, expected + found),
        "precision": ratio(right, found),
        "recall": ratio(right, expected),
    }
