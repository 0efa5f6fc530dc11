"""What an evaluation shows beyond its scores. It is gathered as the examples go by, in bounded memory."""

import math
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import product
from typing import Any, cast

from wenxin_x.data.examples import Answer, Example
from wenxin_x.data.prepared import PreparedData
from wenxin_x.metrics._statistics import Overlap
from wenxin_x.metrics.entities import TagScheme
from wenxin_x.metrics.scorers import make_scorer
from wenxin_x.reports.baseline import Baseline
from wenxin_x.reports.mistakes import Mistakes, excerpt

FORMAT_VERSION = 1
_MOST_POINTS = 1000


class Findings(ABC):
    kind: str

    def __init__(self, data: PreparedData, baseline: Baseline) -> None:
        self._task, self._labels, self._baseline = data.task, data.labels, baseline
        self._examples, self._mistakes = 0, Mistakes()
        self._counts: defaultdict[str, Overlap] = defaultdict(Overlap)
        self._confusion: Counter[tuple[str | None, str | None]] = Counter()  # expected, predicted
        self._outcomes: Counter[str] = Counter()

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        self._examples += 1
        self._add(example, prediction)

    @abstractmethod
    def _add(self, example: Example, prediction: Mapping[str, Any]) -> None: ...

    def _count(self, expected: Iterable[str], predicted: Iterable[str], correct: Iterable[str]) -> None:
        for label in expected:
            self._counts[label].gold += 1
        for label in predicted:
            self._counts[label].predicted += 1
        for label in correct:
            self._counts[label].correct += 1

    def to_json(self) -> dict[str, Any]:
        order = {label: number for number, label in enumerate(self._labels)}
        labels = sorted(self._counts, key=lambda label: (order.get(label, 0), label))
        return {
            "format_version": FORMAT_VERSION,
            "kind": self.kind,
            "examples": self._examples,
            "wrong": self._mistakes.count,
            "labels": {label: asdict(self._counts[label]) for label in labels},
            "confusion": [[*pair, count] for pair, count in self._confusion.items()],
            "outcomes": dict(self._outcomes),
            "mistakes": self._mistakes.worst_first(),
        }


class _OneLabel(Findings):
    kind = "label"

    def _add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        expected, predicted = str(example.target), prediction["label"]
        self._count([expected], [predicted], {expected} & {predicted})
        self._confusion[expected, predicted] += 1
        if expected != predicted:
            confidence = prediction["scores"][predicted]
            self._mistakes.add(example, confidence, expected=[expected], predicted=[predicted])


class _ManyLabels(Findings):
    kind = "labels"

    def _add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        expected, predicted = set(cast(Sequence[str], example.target)), set(prediction["labels"])
        missed, extra = sorted(expected - predicted), sorted(predicted - expected)
        self._count(expected, predicted, expected & predicted)
        self._confusion.update((label, label) for label in expected & predicted)
        if missed or extra:
            nothing: Sequence[str | None] = [None]
            self._confusion.update(product(missed or nothing, extra or nothing))
            scores = prediction["scores"]
            confidence = max(abs((label in expected) - scores[label]) for label in missed + extra)
            self._mistakes.add(example, confidence, expected=sorted(expected), predicted=sorted(predicted))


class _Ranking(Findings):
    kind = "ranking"

    def _add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        better, worse = (each["scores"][self._labels[1]] for each in (prediction, prediction["negative"]))
        self._outcomes["right" if better > worse else "wrong"] += 1
        if not better > worse:
            texts = {"Text": example.text, "Better": example.text_pair, "Worse": example.text_negative}
            self._mistakes.add(
                example,
                worse - better,
                texts=[excerpt(text or "", caption) for caption, text in texts.items()],
                expected=["better above worse"],
                predicted=[f"better {better:.3f}", f"worse {worse:.3f}"],
            )


class _Numbers(Findings):
    kind = "score"

    def __init__(self, data: PreparedData, baseline: Baseline) -> None:
        super().__init__(data, baseline)
        self._points: list[tuple[float, float]] = []
        self._stride = 1
        self._absolute, self._squared = {"model": 0.0, "baseline": 0.0}, {"model": 0.0, "baseline": 0.0}

    def _add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        expected, predicted = cast(float, example.target), prediction["score"]
        for who, answer in (("model", predicted), ("baseline", self._baseline.predict(example)["score"])):
            self._absolute[who] += abs(answer - expected)
            self._squared[who] += (answer - expected) ** 2
        # Halving the sample whenever it is full keeps it spread evenly over the whole file.
        if (self._examples - 1) % self._stride == 0:
            self._points.append((expected, predicted))
            if len(self._points) > _MOST_POINTS:
                self._points, self._stride = self._points[::2], 2 * self._stride
        if error := abs(predicted - expected):
            self._mistakes.add(example, error, expected=[f"{expected:.6g}"], predicted=[f"{predicted:.6g}"])

    def to_json(self) -> dict[str, Any]:
        errors = {
            who: {"mae": total / self._examples, "rmse": math.sqrt(self._squared[who] / self._examples)}
            for who, total in self._absolute.items()
        }
        return super().to_json() | {"points": self._points, "errors": errors}


class _Tags(Findings):
    kind = "tags"

    def __init__(self, data: PreparedData, baseline: Baseline) -> None:
        super().__init__(data, baseline)
        self._scheme = TagScheme(data.labels)

    def _add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        words = example.words or ()
        expected, predicted = (
            {(words[first][0], words[past - 1][1]): kind for first, past, kind in self._scheme.spans(tags)}
            for tags in (cast(Sequence[str], example.target), prediction["tags"])
        )
        spans = sorted(expected.keys() | predicted.keys())
        wrong = [span for span in spans if expected.get(span) != predicted.get(span)]
        correct = (kind for span, kind in expected.items() if predicted.get(span) == kind)
        self._count(expected.values(), predicted.values(), correct)
        self._confusion.update((expected.get(span), predicted.get(span)) for span in spans)
        if wrong:
            missed, extra = (
                [f"{example.text[slice(*span)]} ({kinds[span]})" for span in wrong if span in kinds]
                for kinds in (expected, predicted)
            )
            texts = [excerpt(example.text, mark=wrong[0])]
            self._mistakes.add(example, len(wrong), texts=texts, expected=missed, predicted=extra)


class _Texts(Findings):
    """Answers and generated texts, each scored by itself with the task's own scorer."""

    def _scores(self, example: Example, prediction: Mapping[str, Any], metric: str) -> tuple[bool, float]:
        scorer = make_scorer(self._task, ())
        scorer.add(example, prediction)
        scores = scorer.result()
        exact, overlap = bool(scores["exact_match"]), scores[metric]
        band = "exact" if exact else "most" if overlap >= 0.5 else "some" if overlap else "none"
        self._outcomes[band] += 1
        return exact, overlap


class _Answers(_Texts):
    kind = "span"

    def _add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        exact, overlap = self._scores(example, prediction, "f1")
        if exact:
            return
        answers = cast(Sequence[Answer], example.target)
        mark = 0, 0
        if answers:
            text, start = answers[0]
            start = start if start >= 0 and example.text.startswith(text, start) else example.text.find(text)
            mark = (start, start + len(text)) if start >= 0 else mark
        self._mistakes.add(
            example,
            -overlap,
            shown=overlap,
            texts=[excerpt(example.text_pair or "", "Question"), excerpt(example.text, "Passage", mark)],
            expected=list(dict.fromkeys(answer.text for answer in answers)),
            predicted=[prediction["answer"]] if prediction["answer"] else [],
        )


class _Outputs(_Texts):
    kind = "text"

    def _add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        exact, overlap = self._scores(example, prediction, "rouge_l")
        if not exact:
            references, output = cast(Sequence[str], example.target), prediction["output"]
            self._mistakes.add(
                example,
                -overlap,
                shown=overlap,
                expected=references[:2],
                predicted=[output] if output else [],
            )


_BY_FAMILY: Mapping[str, type[Findings]] = {
    "classification": _OneLabel,
    "pair": _OneLabel,
    "multilabel": _ManyLabels,
    "regression": _Numbers,
    "tagging": _Tags,
    "reading": _Answers,
    "generation": _Outputs,
}


def start_findings(data: PreparedData, baseline: Baseline, *, triples: bool) -> Findings:
    return (_Ranking if triples else _BY_FAMILY[data.task.family])(data, baseline)
