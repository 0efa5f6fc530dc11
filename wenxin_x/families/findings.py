"""What an evaluation shows beyond its scores. It is gathered as the examples go by, in bounded memory."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple, Self

from wenxin_x.data.examples import Example
from wenxin_x.data.splits import TaskData
from wenxin_x.families.mistakes import Mistakes
from wenxin_x.families.scoring import make_scorer
from wenxin_x.families.statistics import ClassCounts

FORMAT_VERSION = 1
_CONFUSIONS_KEPT = 20_000  # so that findings grow with the labels, and not with their square


class Baseline(NamedTuple):
    """A system that does not read the text, to set a model's scores against."""

    description: str  # completes "The baseline"
    predict: Callable[[Example], Mapping[str, Any]]


def commonest(data: TaskData, column: str) -> str:
    return data.labels[data.splits["train"].count_ids(column, len(data.labels)).argmax()]


@dataclass(frozen=True)
class Wording:
    """How the report speaks of a family's mistakes."""

    title: str
    measure: str  # the heading of the number that orders them
    form: str = "%.3f"
    note: str = "Check them in their source files: some may be wrongly labelled."
    noun: str = "label"
    matrix_note: str = ""
    outcomes: Mapping[str, str] = field(default_factory=dict)
    width: int = 14  # per cent of the table, for each of the expected and the predicted
    shows_labels: bool = False  # so they are shown with their meanings
    counts_wrong: bool = True
    quotes_data: bool = True  # if not, the expected and the predicted are our own words


def overlap_bands(measure: str) -> dict[str, str]:
    return {
        "exact": "Exact match",
        "most": f"{measure} of 0.5 or more",
        "some": f"{measure} below 0.5",
        "none": "No overlap",
    }


class Findings(ABC):
    kind: str
    wording: Wording
    _translate: Callable[..., tuple[Example, Any]] | None = None

    def __init__(self, data: TaskData, baseline: Baseline | None) -> None:
        self._task, self._labels, self._baseline = data.task, data.labels, baseline
        self._examples, self._mistakes = 0, Mistakes()
        self._counts, self._confusion_cut = ClassCounts(), False
        self._confusion: Counter[tuple[str | None, str | None]] = Counter()  # expected, predicted
        self._outcomes: Counter[str] = Counter()

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        self._examples += 1
        self._add(*self._translate(example, prediction) if self._translate else (example, prediction))

    def borrowed(self, family: str, translate: Callable[..., tuple[Example, Any]]) -> Self:
        """Serve another family, whose examples and predictions `translate` turns into those of `family`."""
        self._task, self._translate = replace(self._task, family=family), translate
        return self

    @abstractmethod
    def _add(self, example: Example, prediction: Mapping[str, Any]) -> None: ...

    def _confuse(self, pairs: Iterable[tuple[str | None, str | None]]) -> None:
        """Count (expected, predicted) pairs. Of too many kinds of confusion, the rarest are forgotten."""
        self._confusion.update(pairs)
        if len(self._confusion) > 2 * _CONFUSIONS_KEPT + len(self._labels):
            right = {pair: count for pair, count in self._confusion.items() if pair[0] == pair[1]}
            wrong = (item for item in self._confusion.most_common() if item[0] not in right)
            self._confusion = Counter(right | dict(islice(wrong, _CONFUSIONS_KEPT)))
            self._confusion_cut = True

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "kind": self.kind,
            "examples": self._examples,
            "wrong": self._mistakes.count,
            "labels": {label: asdict(each) for label, each in self._counts.overlaps(self._labels).items()},
            "confusion": [[*pair, count] for pair, count in self._confusion.items()],
            "confusion_cut": self._confusion_cut,
            "outcomes": dict(self._outcomes),
            "mistakes": self._mistakes.worst_first(),
        }


class TextFindings(Findings):
    """Answers and generated texts, each scored by itself with the task's own scorer."""

    def overlap(self, example: Example, prediction: Mapping[str, Any], metric: str) -> tuple[bool, float]:
        scorer = make_scorer(self._task, ())
        scorer.add(example, prediction)
        scores = scorer.result()
        exact, overlap = bool(scores["exact_match"]), scores[metric]
        band = "exact" if exact else "most" if overlap >= 0.5 else "some" if overlap else "none"
        self._outcomes[band] += 1
        return exact, overlap


class LowScores(Findings):
    """For any family: the examples on which its first metric is below 1."""

    kind = "low"
    wording = Wording("The worst predictions", "Score", width=24)

    def _add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        scorer = make_scorer(self._task, self._labels)
        scorer.add(example, prediction)
        if (score := next(iter(scorer.result().values()))) < 1:
            value = next(iter(prediction.values()))
            self._mistakes.add(
                example, -score, shown=score, expected=[str(example.target)], predicted=[str(value)]
            )
