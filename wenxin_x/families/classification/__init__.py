"""One text, one label."""

import math
from collections.abc import Mapping, Sequence
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x._support.suggest import unknown_name
from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.data.examples import Example
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.rows import Encoded
from wenxin_x.data.splits import TaskData
from wenxin_x.data.task import TaskInfo
from wenxin_x.errors import ConfigError
from wenxin_x.families.base import Decoding, Family, Outputs, Prediction
from wenxin_x.families.cells import label_scores
from wenxin_x.families.classification.scoring import ClassificationScorer
from wenxin_x.families.classification.tally import LabelTally
from wenxin_x.families.confidence import Confidence, OneLabel
from wenxin_x.families.findings import Baseline, Findings, Wording, commonest
from wenxin_x.families.prototypes import PrototypeNetwork, nearest_mean
from wenxin_x.families.sample_words import OPINIONS, opinion
from wenxin_x.families.scoring import Scorer
from wenxin_x.families.sentences import SentenceNetwork
from wenxin_x.families.statistics import log_softmax
from wenxin_x.families.tallies import Tally
from wenxin_x.families.teaching import SOFT, Answer, Teaching, Terms, divergence, logarithms
from wenxin_x.networks import Batch, Encoder, Network, Ops, Scope, Tensor, Weights


class Classifier(SentenceNetwork):
    can_smooth = True

    def loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        return self.cross_entropy(ops, logits, batch.rows["label"], self.config.class_weights)

    def loss_weight(self, batch: Batch) -> float:
        weights = self.config.class_weights
        return float(np.take(weights, batch.rows["label"]).sum()) if weights else len(batch)


class FewShotClassifier(PrototypeNetwork, Classifier):
    fit = staticmethod(nearest_mean)


def best_labels(chances: NDArray[Any], labels: Sequence[str], top_k: int | None = None) -> list[Prediction]:
    return [
        {"label": labels[best], "scores": label_scores(row, labels, top_k)}
        for best, row in zip(chances.argmax(axis=1).tolist(), chances, strict=True)
    ]


class LabelTeaching(Teaching):
    """The soft target is the teacher's log probability of each label."""

    answer_key = "label"

    def outputs(self, question: Example, prediction: Mapping[str, Any], labels: Sequence[str]) -> Any:
        return logarithms([prediction["scores"][label] for label in labels])

    def answer(self, example: Example, outputs: Sequence[Weights], terms: Terms) -> Answer:
        logits = outputs[0][terms.columns]
        [prediction] = best_labels(np.exp(log_softmax(logits[None])), terms.labels)
        return Answer(prediction, prediction["label"], logits)

    def soft_loss(self, network: Any, ops: Ops, logits: Tensor, batch: Batch, temperature: float) -> Tensor:
        weights = network.config.class_weights
        of_rows = np.take(weights, batch.rows["label"])[:, None] if weights else None
        return divergence(ops, logits, batch.rows[SOFT], temperature, of_rows)


class WrongLabels(Findings):
    kind = "label"
    wording = Wording("The most confident mistakes", "Confidence", shows_labels=True)

    def _add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        expected, predicted = str(example.target), prediction["label"]
        self._counts.add([expected], [predicted], {expected} & {predicted})
        self._confuse([(expected, predicted)])
        if expected != predicted:
            confidence = prediction["scores"][predicted]
            self._mistakes.add(example, confidence, expected=[expected], predicted=[predicted])


class Classification(Family):
    description = "a text and a label"
    has_labels = True
    metrics = ("accuracy", "macro_f1")
    few_shot = True
    teaching = LabelTeaching()
    head_name = "label"
    transformers_class, problem_type = "SequenceClassification", "single_label_classification"
    with_second_text = "pair"

    def sample(self, random: Random) -> list[Example]:
        label = random.choice(tuple(OPINIONS))
        opening = random.choice(("", "", "I have to say it. ", "We went on Friday. ", "Here is my view. "))
        return [Example(opening + opinion(random, label), label)]

    def head_for(self, data: TaskData) -> str:
        if len(data.labels) < 2:
            raise too_few_or_many(data.labels, "two or more")
        return self.head_name

    def class_weights(self, data: TaskData, wanted: str | Mapping[str, float]) -> tuple[float, ...]:
        if data.splits["train"].ranked:
            return super().class_weights(data, wanted)
        if isinstance(wanted, Mapping):
            for label in wanted:
                if label not in data.labels:
                    raise unknown_name("label", label, data.labels)
            return tuple(_positive(label, wanted.get(label, 1)) for label in data.labels)
        if wanted != "balanced":
            raise ConfigError(
                f"class_weights is {wanted!r}.\nFix: use 'balanced', or a weight for each label."
            )
        counts = data.splits["train"].count_ids("label", len(data.labels))
        return tuple((counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1))).tolist())

    def head(self, root: Scope, encoder: Encoder, config: NetworkConfig) -> Network:
        return (FewShotClassifier if config.vectors else Classifier)(root, encoder, config)

    def read_out(
        self, encoded: Encoded, outputs: Outputs, preprocessor: Preprocessor, decoding: Decoding
    ) -> list[Prediction]:
        logits = np.stack(outputs)
        odds = np.exp(logits.astype(np.float64) - logits.max(axis=1, keepdims=True))
        return best_labels(odds / odds.sum(axis=1, keepdims=True), preprocessor.labels, decoding.top_k)

    def scorer(self, task: TaskInfo, labels: Sequence[str]) -> Scorer:
        return ClassificationScorer(task, labels)

    def confidence(self) -> Confidence:
        return OneLabel()

    def tally(self, task: TaskInfo, labels: Sequence[str]) -> Tally:
        return LabelTally(task, labels)

    def baseline(self, data: TaskData) -> Baseline:
        label = commonest(data, "label")
        answer = {"label": label, "scores": dict.fromkeys(data.labels, 0.0)}
        return Baseline(f"always answers “{label}”, the majority class in train", lambda _: answer)

    def findings(self, data: TaskData, baseline: Baseline | None) -> Findings:
        return WrongLabels(data, baseline)


def too_few_or_many(labels: Sequence[str], needed: str) -> ConfigError:
    return ConfigError(
        f"The data's labels are {list(labels)}, but this task needs {needed}.\n"
        "Fix: check that --label names the right column."
    )


def _positive(label: str, weight: float | str) -> float:
    try:
        number = float(weight)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise ConfigError(f"The class weight of {label!r} is {weight!r}.\nFix: use a number above 0.")
    return number
