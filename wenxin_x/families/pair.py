"""Two texts and a label; or, to train a ranking model, a text with a better and a worse match."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.data.examples import Example
from wenxin_x.data.formats.options import LABEL_NAMES
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.rows import Encoded, Rows
from wenxin_x.data.splits import TaskData
from wenxin_x.data.task import TaskInfo
from wenxin_x.families.base import Decoding, Outputs, Prediction
from wenxin_x.families.classification import (
    Classification,
    LabelTeaching,
    WrongLabels,
    best_labels,
    too_few_or_many,
)
from wenxin_x.families.classification.scoring import ClassificationScorer
from wenxin_x.families.findings import Baseline, Findings, Wording
from wenxin_x.families.mistakes import excerpt
from wenxin_x.families.sample_words import OPINIONS, opinion
from wenxin_x.families.scoring import Scorer
from wenxin_x.families.teaching import SOFT, Answer, Terms
from wenxin_x.networks import Batch, Encoder, Network, Ops, Scope, Tensor, Tokens, Weights

_FIRST = "text_a sentence1 text1 question1 premise query anchor question text sentence 句子1 文本1"
_SECOND = "text_b sentence2 text2 question2 hypothesis text_pair title positive better sentence 句子2 文本2"

_RANKING = "ranking"


class RankingNetwork(Network):
    """Siamese towers, trained to put a text nearer to its better match than to its worse one."""

    margin = 0.2

    @abstractmethod
    def tower(self, ops: Ops, text: Tokens) -> Tensor:
        """Return [rows, width]."""

    def logits(self, ops: Ops, batch: Batch) -> Tensor:
        """Return the cosine with the second text and, if there is one, with the worse: [rows, 1 or 2]."""
        vectors = (self.tower(ops, text) for text in batch.texts())
        first, *others = (x * ops.apply("rsqrt", ops.row_sums(x * x) + 1e-12) for x in vectors)
        return ops.concat([ops.row_sums(first * other) for other in others], 1)

    def logits_from_graph(self, run: Callable[[Rows], NDArray[Any]], batch: Batch) -> Any:
        others = (batch.rows[name] for name in ("pair_ids", "negative_ids") if name in batch.rows)
        return np.hstack([run({**batch.rows, "pair_ids": ids}) for ids in others])

    def loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        better, worse = ops.split(logits, [1, 1], 1)
        return ops.total(ops.apply("relu", worse - better + self.margin))

    def has_loss(self, batch: Batch) -> bool:
        return "negative_ids" in batch.rows


class Ranker(RankingNetwork):
    def __init__(self, root: Scope, encoder: Encoder, config: NetworkConfig) -> None:
        super().__init__(root)
        self.encoder, self.dropout = encoder, config.head_dropout

    def tower(self, ops: Ops, text: Tokens) -> Tensor:
        return ops.dropout(self.encoder.sentences(ops, text), self.dropout)

    def row_outputs(self, ops: Ops, logits: Tensor, batch: Batch) -> Outputs:
        """Return [other texts, 2] for each row: how unlike and how like the first text each is."""
        likeness = (np.clip(ops.to_numpy(logits).astype(np.float64), -1, 1) + 1) / 2
        return list(np.stack([1 - likeness, likeness], 2))


def ranked_labels(chances: NDArray[Any], labels: Sequence[str]) -> Prediction:
    """The second label means that the texts match. The result for a third text goes under "negative"."""
    prediction, *worse = best_labels(chances, labels)
    return prediction | {"negative": worse[0]} if worse else prediction


class PairTeaching(LabelTeaching):
    """A triple is asked as two pairs. Its soft target is the two cosines that mean the teacher's scores."""

    def input_keys(self, example: Example) -> list[int]:
        return [key for each in self.questions(example) for key in LabelTeaching.input_keys(self, each)]

    def unlabelled(self, example: Example, before: Example, preprocessor: Preprocessor) -> Example:
        """Among triples, a pair borrows its third text from the example before."""
        third = None if before.text_negative is None else example.text_negative or before.text_pair
        return example._replace(target=None, text_negative=third)

    def questions(self, example: Example) -> list[Example]:
        others = (text for text in (example.text_pair, example.text_negative) if text is not None)
        return [example._replace(target=None, text_pair=text, text_negative=None) for text in others]

    def answer(self, example: Example, outputs: Sequence[Weights], terms: Terms) -> Answer:
        better, *worse = (LabelTeaching.answer(self, example, [each], terms) for each in outputs)
        if not worse:
            return better
        likeness = [each.prediction["scores"][terms.labels[1]] for each in (better, *worse)]
        prediction = better.prediction | {"negative": worse[0].prediction}
        return Answer(prediction, None, 2 * np.array(likeness, np.float32) - 1)

    def soft_loss(self, network: Any, ops: Ops, logits: Tensor, batch: Batch, temperature: float) -> Tensor:
        if not isinstance(network, Ranker):
            return super().soft_loss(network, ops, logits, batch, temperature)
        errors = logits - ops.from_numpy(batch.rows[SOFT])
        return ops.total(errors * errors)


class PairScorer(ClassificationScorer):
    def __init__(self, task: TaskInfo, labels: Sequence[str]) -> None:
        super().__init__(task, labels)
        self._labels = labels

    def add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        if "negative" in prediction:  # a triple is a pair that matches and one that does not
            super().add(example._replace(target=self._labels[1]), prediction)
            example, prediction = example._replace(target=self._labels[0]), prediction["negative"]
        super().add(example, prediction)


class WrongOrders(Findings):
    kind = "ranking"
    wording = Wording(
        "The most confident mistakes",
        "Margin",
        outcomes={"right": "The better text ranks first", "wrong": "It does not"},
        quotes_data=False,
    )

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


class Pair(Classification):
    description = "two texts and a label"
    texts = (2,)
    few_shot = False
    teaching = PairTeaching()
    columns = {
        "text": _FIRST,
        "text_pair": _SECOND,
        "text_negative": "text_negative negative worse neg_title text_c",
        "label": LABEL_NAMES,
    }
    options = ("separate_pair", "max_pair_length", "text_negative")

    def sample(self, random: Random) -> list[Example]:
        """Two opinions match when both are praise or both are complaints."""
        # Most first texts praise, which gives a model a slope to start on; pure agreement is parity.
        first = "positive" if random.random() < 0.8 else "negative"
        second = random.choice(tuple(OPINIONS))
        return [Example(opinion(random, first), "1" if first == second else "0", opinion(random, second))]

    def head_for(self, data: TaskData) -> str:
        if not data.splits["train"].ranked:
            return super().head_for(data)
        if len(data.labels) != 2:
            raise too_few_or_many(data.labels, "two")
        return _RANKING

    def network(self, config: NetworkConfig) -> Network:
        if config.head != _RANKING:
            return super().network(config)
        root = Scope()
        return Ranker(root, config.architecture.encoder(root, config.body, pooled=False), config)

    def read_out(
        self, encoded: Encoded, outputs: Outputs, preprocessor: Preprocessor, decoding: Decoding
    ) -> list[Prediction]:
        if outputs[0].ndim == 1:
            return super().read_out(encoded, outputs, preprocessor, decoding)
        return [ranked_labels(chances, preprocessor.labels) for chances in outputs]

    def scorer(self, task: TaskInfo, labels: Sequence[str]) -> Scorer:
        return PairScorer(task, labels)

    def usual_metric(self, data: TaskData) -> str:
        return "auc" if data.splits["train"].ranked else super().usual_metric(data)

    def has_dev_loss(self, data: TaskData) -> bool:
        return not (data.splits["train"].ranked and data.dev and data.dev.labelled)

    def needs_target(self, network: Network, example: Example) -> bool:
        return not (isinstance(network, Ranker) and example.text_negative is not None)

    def baseline(self, data: TaskData) -> Baseline:
        if not data.splits["train"].ranked:
            return super().baseline(data)
        return Baseline(
            "finds that no two texts match",
            lambda example: ranked_labels(
                np.zeros((1 if example.text_negative is None else 2, 2)), data.labels
            ),
        )

    def findings(self, data: TaskData, baseline: Baseline | None) -> Findings:
        triples = data.splits["train"].ranked and data.dev and data.dev.ranked
        return (WrongOrders if triples else WrongLabels)(data, baseline)
