"""What a family's predictions claim, how sure each claim is, and how a calibration marks them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wenxin_x.data.examples import Example
from wenxin_x.data.task import TaskInfo
from wenxin_x.errors import ConfigError
from wenxin_x.families.scoring import MeanScorer
from wenxin_x.families.statistics import log_softmax

if TYPE_CHECKING:
    from wenxin_x.families.base import Family, Prediction

ALL = ""  # the group of every claim, where one threshold serves them all
UNLISTED = -1
_LEAST = 1e-300

Thresholds: TypeAlias = Mapping[str, float | None]  # by group; None where nothing could be promised


class Evidence(NamedTuple):
    """The choices that one prediction made. Each put its own answer first."""

    logs: NDArray[Any]  # [choices, answers]: log probabilities
    truth: Sequence[int]  # the right answer of each, or UNLISTED
    groups: Sequence[str | None]  # whose threshold judges each; None if it claims nothing, as an absent label


Judge: TypeAlias = Callable[[Example, "Prediction"], Evidence]


def _logs(chances: ArrayLike) -> NDArray[Any]:
    return np.asarray(np.log(np.maximum(np.asarray(chances, np.float64), _LEAST)))


def _yes_or_no(scores: Sequence[float]) -> NDArray[Any]:
    """A score that was rounded to 1 still leaves a doubt, of the size of that rounding."""
    chances = np.asarray(scores, np.float64)
    return _logs(np.stack([chances, np.maximum(1 - chances, np.finfo(float).epsneg)], axis=1))


def tempered(logs: NDArray[Any], temperature: float) -> NDArray[Any]:
    return np.asarray(np.exp(log_softmax(logs / temperature)))


def _each_tempered(scores: Sequence[float], temperature: float) -> list[float]:
    return list(tempered(_yes_or_no(scores), temperature)[:, 0].tolist())


def _claims(scores: Sequence[float], right: Sequence[bool], groups: Sequence[str | None]) -> Evidence:
    return Evidence(_yes_or_no(scores), [int(not each) for each in right], groups)


def passes(score: float, threshold: float | None) -> bool:
    return threshold is not None and bool(score >= threshold)


class Confidence(ABC):
    noun = "rows"  # what is counted
    measure = "accuracy"  # what their share of right ones is called
    by_label = False  # each label has a threshold of its own
    has_temperature = True

    @abstractmethod
    def judge(self, family: "Family", task: TaskInfo, labels: Sequence[str]) -> Judge:
        """Return what holds a prediction, with all its scores, against its example."""

    @abstractmethod
    def marked(
        self, family: "Family", prediction: "Prediction", temperature: float, thresholds: Thresholds
    ) -> "Prediction":
        """Return the same answer with tempered scores and `confident`."""


class OneLabel(Confidence):
    def judge(self, family: "Family", task: TaskInfo, labels: Sequence[str]) -> Judge:
        def evidence(example: Example, prediction: "Prediction") -> Evidence:
            scores, answer = prediction["scores"], prediction["label"]
            order = [answer, *(label for label in scores if label != answer)]
            truth = order.index(example.target) if example.target in scores else UNLISTED
            return Evidence(_logs([[scores[label] for label in order]]), [truth], [ALL])

        return evidence

    def marked(
        self, family: "Family", prediction: "Prediction", temperature: float, thresholds: Thresholds
    ) -> "Prediction":
        chances = tempered(_logs([*prediction["scores"].values()]), temperature)
        scores = dict(zip(prediction["scores"], chances.tolist(), strict=True))
        changed = {"scores": scores, "confident": passes(scores[prediction["label"]], thresholds[ALL])}
        if "negative" in prediction:  # a ranking model's result for a third text
            changed["negative"] = self.marked(family, prediction["negative"], temperature, thresholds)
        return prediction | changed


class EachLabel(Confidence):
    noun, measure, by_label = "labels", "precision", True

    def judge(self, family: "Family", task: TaskInfo, labels: Sequence[str]) -> Judge:
        def evidence(example: Example, prediction: "Prediction") -> Evidence:
            expected: Any = example.target
            scores, given = prediction["scores"], set(prediction["labels"])
            groups = [label if label in given else None for label in scores]
            return _claims([*scores.values()], [label in expected for label in scores], groups)

        return evidence

    def marked(
        self, family: "Family", prediction: "Prediction", temperature: float, thresholds: Thresholds
    ) -> "Prediction":
        chances = _each_tempered([*prediction["scores"].values()], temperature)
        scores, given = dict(zip(prediction["scores"], chances, strict=True)), prediction["labels"]
        sure = [label for label in given if passes(scores[label], thresholds[label])]
        whole = bool(given) and sure == given
        return prediction | {"scores": scores, "confident": whole, "confident_labels": sure}


class EachFind(Confidence):
    """For the list that a prediction has under `noun`, which the family's `matcher` judges."""

    measure = "precision"

    def __init__(self, noun: str) -> None:
        self.noun = noun

    def judge(self, family: "Family", task: TaskInfo, labels: Sequence[str]) -> Judge:
        matcher = family.matcher(task, labels)
        assert matcher, "a family that finds things has one"

        def evidence(example: Example, prediction: "Prediction") -> Evidence:
            expected, found = matcher(example, prediction)
            keys, scores = {item.key for item in expected}, [each["score"] for each in prediction[self.noun]]
            return _claims(scores, [item.key in keys for item in found], [ALL] * len(found))

        return evidence

    def marked(
        self, family: "Family", prediction: "Prediction", temperature: float, thresholds: Thresholds
    ) -> "Prediction":
        scores = _each_tempered([each["score"] for each in prediction[self.noun]], temperature)
        finds = [
            each | {"score": score, "confident": passes(score, thresholds[ALL])}
            for each, score in zip(prediction[self.noun], scores, strict=True)
        ]
        whole = bool(finds) and all(each["confident"] for each in finds)
        return prediction | {self.noun: finds, "confident": whole}


class GivenAnswer(Confidence):
    """An answer is right if it matches exactly. Giving none claims nothing."""

    noun, measure = "answers", "precision"

    def judge(self, family: "Family", task: TaskInfo, labels: Sequence[str]) -> Judge:
        def evidence(example: Example, prediction: "Prediction") -> Evidence:
            (scorer := family.scorer(task, labels)).add(example, prediction)
            right = scorer.result()["exact_match"] == 1
            return _claims([prediction["score"]], [right], [ALL if prediction["answer"] else None])

        return evidence

    def marked(
        self, family: "Family", prediction: "Prediction", temperature: float, thresholds: Thresholds
    ) -> "Prediction":
        [score] = _each_tempered([prediction["score"]], temperature)
        sure = bool(prediction["answer"]) and passes(score, thresholds[ALL])
        return prediction | {"score": score, "confident": sure}


class OwnScore(Confidence):
    """For a family that says nothing: the `score` of its tables is thresholded, and left as it is."""

    has_temperature = False

    def judge(self, family: "Family", task: TaskInfo, labels: Sequence[str]) -> Judge:
        def evidence(example: Example, prediction: "Prediction") -> Evidence:
            score = family.cells(prediction, 1).get("score")
            if not (isinstance(score, Real) and 0 <= float(score) <= 1):
                raise no_confidence(family.name, "its predictions have no single `score` from 0 to 1")
            (scorer := family.scorer(task, labels)).add(example, prediction)
            scores = scorer.result()
            names = ("accuracy", "acc", "exact_match", *family.metrics[: isinstance(scorer, MeanScorer)])
            if (name := next((each for each in names if each in scores), None)) is None:
                raise no_confidence(family.name, "it has no metric, such as accuracy, that judges one row")
            return _claims([float(score)], [scores[name] == 1], [ALL])

        return evidence

    def marked(
        self, family: "Family", prediction: "Prediction", temperature: float, thresholds: Thresholds
    ) -> "Prediction":
        score = family.cells(prediction, 1).get("score")
        return prediction | {"confident": score is not None and passes(score, thresholds[ALL])}


def no_confidence(family: str, reason: str) -> ConfigError:
    return ConfigError(
        f"This {family} model cannot be calibrated: {reason}.\n"
        "Fix: use a model trained with --task classification, pair, multilabel, tagging, spans, relations or "
        "reading."
    )
