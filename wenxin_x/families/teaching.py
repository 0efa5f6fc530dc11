"""What a family knows of distillation: what a teacher is asked, what its soft target is, and the loss."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wenxin_x.data.duplicates import text_key
from wenxin_x.data.examples import Example, Target
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.rows import Column, Encoded, RowSource
from wenxin_x.data.splits import TaskData
from wenxin_x.families.statistics import log_softmax
from wenxin_x.networks import Batch, Network, Ops, Tensor, Weights

SOFT = "soft"  # the column that holds each row's soft target


@dataclass(frozen=True)
class Terms:
    """How a teacher's outputs are read in the data's terms."""

    labels: tuple[str, ...] = ()  # the data's
    names: tuple[str, ...] = ()  # the data's name for each of the teacher's labels, in the teacher's order
    scale: float = 1.0  # of a number, which is then moved by `shift`
    shift: float = 0.0

    @cached_property
    def columns(self) -> list[int]:
        """The teacher's number for each of `labels`."""
        numbers = {name: number for number, name in enumerate(self.names)}
        return [numbers[label] for label in self.labels]


class Answer(NamedTuple):
    """What a teacher makes of one example, in the data's terms."""

    prediction: dict[str, Any]  # for the family's scorer
    target: Target  # takes the place of a label that the example lacks
    soft: Weights


class Teaching(ABC):
    """A row's loss mixes the family's own with `soft_loss`. An unlabelled row has its teacher's target."""

    answer_key: str  # a teacher's predictions must have it
    temperature: float | None = 4.0  # the default; None if the targets are no probabilities

    # The inputs

    def input_keys(self, example: Example) -> list[int]:
        """Two examples that share one have the same input, whatever its case, spacing or order."""
        texts = sorted(unspaced_key(text) for text in (example.text, example.text_pair) if text is not None)
        return [hash(tuple(texts))]

    def unlabelled(self, example: Example, before: Example, preprocessor: Preprocessor) -> Example:
        """Return an input in the shape of the training examples, of which `before` is the latest."""
        return example._replace(target=None, text_negative=None)

    def questions(self, example: Example) -> list[Example]:
        """Return what the teacher predicts on. Each is part of a cache key."""
        return [example._replace(target=None, text_negative=None)]

    # The teacher's outputs

    @abstractmethod
    def outputs(self, question: Example, prediction: Mapping[str, Any], labels: Sequence[str]) -> Any:
        """Return the numbers to keep of a prediction. `labels` are the teacher's. It is a stored format."""

    def fitted(self, terms: Terms, examples: Sequence[Example], answers: Sequence[Answer]) -> Terms:
        """Return the terms in which the teacher's answers are comparable with these examples' targets."""
        return terms

    @abstractmethod
    def answer(self, example: Example, outputs: Sequence[Weights], terms: Terms) -> Answer:
        """`outputs` has the numbers of each question, flattened."""

    # The student

    def soft_column(self, encoded: Encoded, answers: Sequence[Answer]) -> Column:
        """Return the soft target of each of the student's rows."""
        return np.stack([each.soft for each in answers])

    def training_rows(self, data: TaskData, rows: RowSource, seed: int) -> RowSource:
        """`rows` are those of the train split and then the model-labelled ones, all with `SOFT`."""
        return rows

    @abstractmethod
    def soft_loss(self, network: Any, ops: Ops, logits: Tensor, batch: Batch, temperature: float) -> Tensor:
        """Return the sum over the batch."""

    def student(self, network: Network, temperature: float, soft_weight: float) -> Network:
        """Return a copy of the network that trains on both losses."""

        def loss(ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
            soft = self.soft_loss(network, ops, logits, batch, temperature)
            return soft * soft_weight + network.loss(ops, logits, batch) * (1 - soft_weight)

        return network.with_loss(loss)


def unspaced_key(text: str) -> int:
    """One file may hold a text as it was typed, and another its words with spaces between."""
    return text_key("".join(text.split()))


def logarithms(chances: Any) -> NDArray[Any]:
    return np.asarray(np.log(np.maximum(chances, 1e-30)))


def divergence(
    ops: Ops, logits: Tensor, taught: Weights, temperature: float, weights: NDArray[Any] | None = None
) -> Tensor:
    """Return the rows' summed Kullback-Leibler divergence from the softmax of `taught`, a teacher's logits.

    Both are softened by `temperature`, whose square keeps the gradient's size. `weights` is [rows, 1].
    """
    logs, softened = log_softmax(taught / temperature), logits * (1 / temperature)
    chances, best = np.exp(logs), logs.argmax(axis=1)
    # A soft cross-entropy is that of any one class, plus a term that is linear in the logits.
    away = -chances
    away[np.arange(len(best)), best] += 1
    losses = ops.cross_entropy(softened, best) + ops.row_sums(softened * ops.from_numpy(away))
    losses = losses + ops.from_numpy((chances * logs).sum(axis=1, keepdims=True))
    return ops.total(losses if weights is None else losses * ops.from_numpy(weights)) * temperature**2
