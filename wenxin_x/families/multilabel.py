"""One text, any number of labels."""

import heapq
from collections.abc import Hashable, Mapping, Sequence
from itertools import product
from random import Random
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.data.encoders.labels import labels_of
from wenxin_x.data.examples import Example
from wenxin_x.data.formats.label_cells import as_labels, label_sets
from wenxin_x.data.formats.options import LABEL_NAMES, TEXT_NAMES, Items, Notes, ReadOptions, Rows
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.rows import Encoded
from wenxin_x.data.splits import TaskData
from wenxin_x.data.task import TaskInfo
from wenxin_x.families.base import Decoding, Family, Outputs, Prediction
from wenxin_x.families.cells import label_scores
from wenxin_x.families.confidence import Confidence, EachLabel
from wenxin_x.families.findings import Baseline, Findings, Wording, commonest
from wenxin_x.families.prototypes import PrototypeNetwork, each_against_the_rest
from wenxin_x.families.sample_words import NAMES
from wenxin_x.families.scoring import Scorer
from wenxin_x.families.sentences import SentenceNetwork
from wenxin_x.families.statistics import ClassCounts, Overlap, mean, ratio
from wenxin_x.families.tallies import Counted, Item, Tally, label_items
from wenxin_x.families.teaching import SOFT, Answer, Teaching, Terms, logarithms
from wenxin_x.families.thresholds import Thresholds
from wenxin_x.networks import Batch, Encoder, Network, Ops, Scope, Tensor, Weights

_MOST_PAIRED = 10  # of an example's missed labels, and of its wrongly added ones
_FEW_SHOT_MARGIN = 2.0  # in logits

_TOPICS = {
    "food": ("bread", "soup", "rice", "cheese"),
    "sport": ("tennis", "football", "swimming", "golf"),
    "music": ("piano", "jazz", "opera", "guitar"),
    "weather": ("rain", "snow", "wind", "fog"),
}


class MultiLabelClassifier(SentenceNetwork):
    can_smooth = True

    def loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        labels = batch.rows["label"]
        signs = np.ones((len(batch), self.config.outputs))
        signs[np.repeat(np.arange(len(batch)), labels.lengths), labels.values] = -1
        wrongness = logits * ops.from_numpy(signs)
        losses = ops.apply("softplus", wrongness)
        # Smoothing moves each target half of that share towards the other answer.
        return ops.total(losses - wrongness * (self.smoothing / 2) if self.smoothing else losses)

    def loss_weight(self, batch: Batch) -> float:
        return len(batch) * self.config.outputs


class FewShotMultiLabelClassifier(PrototypeNetwork, MultiLabelClassifier):
    fit = staticmethod(each_against_the_rest)

    def batch_loss(self, ops: Ops, batch: Batch) -> Tensor:
        """New text scores lower than the few rows that are learnt by heart, so those must clear a margin."""
        return self.loss(ops, ops.observe("logits", self.logits(ops, batch)) - _FEW_SHOT_MARGIN, batch)


def likely_labels(chances: ArrayLike, labels: Sequence[str], top_k: int | None = None) -> Prediction:
    row = np.asarray(chances)
    likely = [labels[index] for index in np.flatnonzero(row > 0.5).tolist()]
    return {"labels": likely, "scores": label_scores(row, labels, top_k)}


def _sigmoid(logits: Weights) -> Any:
    return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))


class LabelSetTeaching(Teaching):
    """The soft target is the teacher's logit of each label."""

    answer_key = "labels"
    temperature = 2.0

    def outputs(self, question: Example, prediction: Mapping[str, Any], labels: Sequence[str]) -> Any:
        chances = np.array([prediction["scores"][label] for label in labels]).clip(1e-15, 1 - 1e-15)
        return logarithms(chances / (1 - chances))

    def answer(self, example: Example, outputs: Sequence[Weights], terms: Terms) -> Answer:
        logits = outputs[0][terms.columns]
        prediction = likely_labels(_sigmoid(logits), terms.labels)
        return Answer(prediction, tuple(prediction["labels"]), logits)

    def soft_loss(self, network: Any, ops: Ops, logits: Tensor, batch: Batch, temperature: float) -> Tensor:
        """The divergence between the two models' softened probabilities, label by label."""
        taught, softened = batch.rows[SOFT] / temperature, logits * (1 / temperature)
        chances = _sigmoid(taught)
        entropies = np.logaddexp(0, taught) - taught * chances
        losses = ops.apply("softplus", softened) - softened * ops.from_numpy(chances)
        return ops.total(losses - ops.from_numpy(entropies)) * temperature**2


class MultiLabelScorer:
    def __init__(self, labels: Sequence[str]) -> None:
        self._labels, self._classes, self._thresholds = labels, ClassCounts(), Thresholds(labels)
        self._overall = Overlap()
        self._examples = 0
        self._exact = 0

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        gold, predicted = set(cast(tuple[str, ...], example.target)), set(prediction["labels"])
        self._examples += 1
        self._exact += gold == predicted
        self._overall.add(gold, predicted)
        self._classes.add(gold, predicted, gold & predicted)
        if "scores" in prediction:  # a baseline gives none
            self._thresholds.add(gold, prediction["scores"])

    def _each(self) -> list[Overlap]:
        return list(self._classes.overlaps(self._labels, unseen=True).values())

    def tables(self) -> dict[str, Any]:
        return {"classes": self._classes.table(self._labels), "thresholds": self._thresholds.table()}

    def result(self) -> dict[str, float]:
        return {
            "f1": self._overall.f1,
            "macro_f1": mean([each.f1 for each in self._each()]),
            "precision": self._overall.precision,
            "recall": self._overall.recall,
            "accuracy": ratio(self._exact, self._examples),
        }

    def notes(self) -> list[str]:
        notes = ["f1, precision and recall are micro averages; accuracy needs all of an example's labels."]
        if unseen := sum(not (each.gold or each.predicted) for each in self._each()):
            notes.append(
                f"{unseen} of {len(self._each())} labels were neither expected nor predicted; "
                "each counts as 0 in macro_f1."
            )
        return notes


class WrongLabelSets(Findings):
    kind = "labels"
    wording = Wording(
        "The most confident mistakes",
        "Confidence",
        shows_labels=True,
        matrix_note="Each label that an example lost is counted against each that it wrongly gained, "
        "or against “nothing”.",
    )

    def _add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        expected, predicted = set(cast(Sequence[str], example.target)), set(prediction["labels"])
        missed, extra = sorted(expected - predicted), sorted(predicted - expected)
        self._counts.add(expected, predicted, expected & predicted)
        self._confuse((label, label) for label in expected & predicted)
        if missed or extra:
            nothing: Sequence[str | None] = [None]
            scores = prediction["scores"]
            # A model that has barely trained adds half of all the labels to every example.
            self._confusion_cut |= max(len(missed), len(extra)) > _MOST_PAIRED
            missed = heapq.nsmallest(_MOST_PAIRED, missed, scores.get)
            extra = heapq.nlargest(_MOST_PAIRED, extra, scores.get)
            self._confuse(product(missed or nothing, extra or nothing))
            confidence = max(abs((label in expected) - scores[label]) for label in missed + extra)
            self._mistakes.add(example, confidence, expected=sorted(expected), predicted=sorted(predicted))


class MultiLabel(Family):
    description = "a text and any number of labels"
    columns = {"text": TEXT_NAMES, "label": f"{LABEL_NAMES} tags categories"}
    has_labels = many_labels = True
    metrics = ("macro_f1", "f1")
    few_shot = True
    teaching = LabelSetTeaching()
    head_name = "labels"
    transformers_class, problem_type = "SequenceClassification", "multi_label_classification"

    def read_rows(
        self, rows: Rows, options: ReadOptions, file: str, notes: Notes, *, decoded: bool = False
    ) -> Items:
        rows = rows if options.purpose == "predict" else label_sets(rows, options, file)
        return super().read_rows(rows, options, file, notes, decoded=decoded)

    def read_target(self, cell: Any, options: ReadOptions) -> tuple[str, ...]:
        return as_labels(cell, options)

    def target_key(self, example: Example) -> Hashable:
        return frozenset(labels_of(example))

    def sample(self, random: Random) -> list[Example]:
        labels = random.sample(tuple(_TOPICS), random.randint(1, 3))
        words = " and ".join(random.choice(_TOPICS[label]) for label in labels)
        verb = random.choice(("talked", "wrote", "asked"))
        return [Example(f"{random.choice(NAMES)} {verb} about {words}.", tuple(sorted(labels)))]

    def head(self, root: Scope, encoder: Encoder, config: NetworkConfig) -> Network:
        return (FewShotMultiLabelClassifier if config.vectors else MultiLabelClassifier)(
            root, encoder, config
        )

    def read_out(
        self, encoded: Encoded, outputs: Outputs, preprocessor: Preprocessor, decoding: Decoding
    ) -> list[Prediction]:
        chances = _sigmoid(np.stack(outputs))
        return [likely_labels(row, preprocessor.labels, decoding.top_k) for row in chances]

    def scorer(self, task: TaskInfo, labels: Sequence[str]) -> Scorer:
        return MultiLabelScorer(labels)

    def confidence(self) -> Confidence:
        return EachLabel()

    def cells(self, prediction: Prediction, ranks: int) -> dict[str, Any]:
        cells = super().cells(prediction, ranks)
        if "confident_labels" in prediction:
            cells["confident_labels"] = ",".join(prediction["confident_labels"])
        return cells

    def tally(self, task: TaskInfo, labels: Sequence[str]) -> Tally:
        def items(example: Example, prediction: Mapping[str, Any]) -> tuple[list[Item], list[Item]]:
            return label_items(labels_of(example)), label_items(prediction["labels"])

        return Counted(items, always=labels)

    def baseline(self, data: TaskData) -> Baseline:
        label = commonest(data, "label")
        return Baseline(
            f"always answers “{label}”, the commonest label in train", lambda _: {"labels": [label]}
        )

    def findings(self, data: TaskData, baseline: Baseline | None) -> Findings:
        return WrongLabelSets(data, baseline)
