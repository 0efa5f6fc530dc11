"""A tagger's soft target is each word's probabilities, so teacher and student need share only the words."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from datasets_cache import Ragged
from wenxin_x.data.examples import Example
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.rows import Encoded
from wenxin_x.families.tagging.encoding import find_words
from wenxin_x.families.tagging.network import CHANCES, Tagger
from wenxin_x.families.teaching import SOFT, Answer, Teaching, Terms, divergence, logarithms
from wenxin_x.networks import Batch, Indices, Ops, Tensor, Weights


class TagTeaching(Teaching):
    """A student's CRF learns its transitions from whole sequences: the data's, or the teacher's best."""

    answer_key = "tags"
    temperature = 2.0

    def unlabelled(self, example: Example, before: Example, preprocessor: Preprocessor) -> Example:
        words = example.words or find_words(example.text, characters=preprocessor.character_words)
        return example._replace(target=None, words=words)

    def outputs(self, question: Example, prediction: Mapping[str, Any], labels: Sequence[str]) -> Any:
        """Return [words, tags + 1]: each tag's log probability, and then the number of the chosen one."""
        numbers = {label: number for number, label in enumerate(labels)}
        chosen = np.array([numbers.get(tag, 0) for tag in prediction["tags"]], np.int64)
        if CHANCES in prediction:
            return np.column_stack([prediction[CHANCES], chosen])
        # A Wenxin model gives only its choices, and for words that it has cut itself.
        chosen = np.append(chosen, numbers.get("O", 0))[_covering(question, prediction["words"])]
        return np.column_stack([logarithms(chosen[:, None] == np.arange(len(labels))), chosen])

    def answer(self, example: Example, outputs: Sequence[Weights], terms: Terms) -> Answer:
        table = outputs[0].reshape(-1, len(terms.names) + 1)
        chances = np.exp(table[:, :-1].astype(np.float64))
        kept, known = chances[:, terms.columns], set(terms.labels)
        if "O" in known:  # what the data has no tag for is outside its entities
            kept[:, terms.labels.index("O")] += np.delete(chances, terms.columns, axis=1).sum(axis=1)
        chosen = (terms.names[int(number)] for number in table[:, -1].tolist())
        tags = tuple(
            tag if tag in known else terms.labels[best]
            for tag, best in zip(chosen, kept.argmax(axis=1).tolist(), strict=True)
        )
        return Answer({"tags": list(tags)}, tags, logarithms(kept).astype(np.float32))

    def soft_column(self, encoded: Encoded, answers: Sequence[Answer]) -> Ragged:
        """Each row has the tags' log probabilities for every word that starts in it."""
        word_index, owners = encoded.rows["word_index"], encoded.rows["example"].tolist()
        words = map(word_index.row, range(len(owners)))
        parts = [answers[owner].soft[own[own >= 0]].ravel() for owner, own in zip(owners, words, strict=True)]
        return Ragged.from_lengths(np.concatenate(parts), np.array(list(map(len, parts))))

    def soft_loss(
        self, network: Tagger, ops: Ops, logits: Tensor, batch: Batch, temperature: float
    ) -> Tensor:
        cells, _ = network.words(batch)
        if not len(cells):
            return ops.total(logits) * 0.0
        taught = batch.rows[SOFT].values.reshape(len(cells), -1)
        return divergence(ops, ops.take(logits, cells), taught, temperature)


def _covering(example: Example, words: Sequence[str]) -> Indices:
    """Return which of `words`, another cut of the text, each of the example's words starts in or before."""
    ends = [0]
    for word in words:
        ends.append(example.text.index(word, ends[-1]) + len(word))
    return np.searchsorted(ends[1:], [start for start, _ in example.words or ()], "right")
