"""A student learns how its teacher places a batch's texts among one another, which suits any two widths."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wenxin_x.data.examples import Example
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.rows import Encoded, Rows, RowSource
from wenxin_x.data.splits import TaskData
from wenxin_x.families.embedding.encoding import NEGATIVE, texts_in
from wenxin_x.families.embedding.files import negatives_of
from wenxin_x.families.embedding.kinship import unit_rows
from wenxin_x.families.embedding.lessons import Lessons
from wenxin_x.families.embedding.network import SCALE
from wenxin_x.families.teaching import SOFT, Answer, Teaching, Terms, unspaced_key
from wenxin_x.networks import Batch, Indices, Network, Ops, Tensor, Weights
from wenxin_x.networks.vectors import unit_length


class VectorTeaching(Teaching):
    answer_key = "vector"
    temperature = None

    def input_keys(self, example: Example) -> list[int]:
        """Each text counts alone, since the student learns each one's vector."""
        return list(map(unspaced_key, texts_in(example)))

    def unlabelled(self, example: Example, before: Example, preprocessor: Preprocessor) -> Example:
        """An empty second text is left out."""
        second = example.text_pair if (example.text_pair or "").strip() else None
        return example._replace(target=None, text_pair=second, text_negative=None)

    def questions(self, example: Example) -> list[Example]:
        """With a target, a pair gives the vectors of all its texts, and not only their cosine."""
        return [example._replace(target=tuple(negatives_of(example)), text_negative=None)]

    def outputs(self, question: Example, prediction: Mapping[str, Any], labels: Sequence[str]) -> Any:
        return prediction["vector" if question.text_pair is None else "vectors"]

    def answer(self, example: Example, outputs: Sequence[Weights], terms: Terms) -> Answer:
        vectors = unit_rows(outputs[0].reshape(len(texts_in(example)), -1))
        if example.text_pair is None:
            return Answer({"vector": vectors[0]}, True, vectors)
        return Answer({"score": float(vectors[0] @ vectors[1]), "vectors": vectors}, True, vectors)

    def soft_column(self, encoded: Encoded, answers: Sequence[Answer]) -> Weights:
        return np.concatenate([each.soft for each in answers])

    def training_rows(self, data: TaskData, rows: RowSource, seed: int) -> RowSource:
        return _LessonsAndTexts(data, rows, seed)

    def soft_loss(self, network: Any, ops: Ops, logits: Tensor, batch: Batch, temperature: float) -> Tensor:
        """Match the teacher's cosine of every two rows, and its vectors too if they are as wide."""
        vectors, taught = unit_length(ops, logits), batch.rows[SOFT]
        gaps = ops.matmul(vectors, vectors, transpose_right=True) - ops.from_numpy(taught @ taught.T)
        # This is what the divergence between the two models' rankings tends to, as its temperature rises.
        loss = ops.total(gaps * gaps) * (SCALE**2 / 2 / len(taught))
        if vectors.shape[1] != taught.shape[1]:
            return loss
        apart = vectors - ops.from_numpy(taught)
        return loss + ops.total(apart * apart) * (SCALE / 2)

    def student(self, network: Network, temperature: float, soft_weight: float) -> Network:
        def of_queries(ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
            asked = batch.rows["is_query"].any()
            return network.loss(ops, logits, batch) if asked else ops.total(logits) * 0.0

        return super().student(network.with_loss(of_queries), temperature, soft_weight).but(loss_weight=len)


class _LessonsAndTexts:
    """The train split's examples, and after them single texts, which have no answer and rival none."""

    def __init__(self, data: TaskData, rows: RowSource, seed: int) -> None:
        train = data.splits["train"]
        self._lessons, self._rows, self._first_text = Lessons(train, seed), rows, train.num_rows
        self.num_rows, self.mine = train.num_examples + rows.num_rows - train.num_rows, self._lessons.mine

    def take(self, indices: Indices, /) -> Rows:
        is_text = indices >= self._lessons.num_rows
        examples, texts = indices[~is_text], indices[is_text] - self._lessons.num_rows + self._first_text
        added = {
            "row": texts,
            "role": np.full(len(texts), NEGATIVE, np.int32),
            "is_query": np.zeros(len(texts), bool),
        }
        if len(examples):
            own = self._lessons.take(examples)
            added["is_rival"] = np.zeros((len(texts), len(examples)), bool)
            added = {name: np.concatenate([own[name], column]) for name, column in added.items()}
        return {**self._rows.take(added["row"]), **added}
