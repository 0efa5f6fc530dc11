"""The tagger, and how its outputs become entities in the user's own text."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.data.examples import Example
from wenxin_x.data.rows import Rows
from wenxin_x.families.base import Outputs, Prediction
from wenxin_x.families.statistics import log_softmax
from wenxin_x.families.tagging.schemes import TagScheme
from wenxin_x.networks import Batch, Encoder, Indices, Layout, Linear, Network, Ops, Scope, Tensor
from wenxin_x.networks.crf import Crf

# At a pretrained encoder's small rate, transitions that start from zero would hardly move.
_CRF_RATE_BESIDE_PRETRAINED = 100.0

# A chosen tag, with the logarithm of its probability: alone, and given the tag chosen before it.
CHOICE = np.dtype([("tag", np.int64), ("alone", np.float64), ("given", np.float64)])
CHANCES = "log_chances"  # of every tag: a further field in a teacher's choices, and a key of its predictions


class Tagger(Network):
    """Tags each word by its first token."""

    by_token = True

    def __init__(self, scope: Scope, encoder: Encoder, config: NetworkConfig) -> None:
        super().__init__(scope)
        self.encoder, self.dropout = encoder, config.head_dropout
        self.output = Linear(scope / "head" / "output", encoder.width, config.outputs, encoder.head_init)
        rate_scale = _CRF_RATE_BESIDE_PRETRAINED if config.architecture.preset is None else 1.0
        self.crf = Crf(scope / "head" / "crf", config.outputs, rate_scale=rate_scale) if config.crf else None
        self.can_smooth = not config.crf

    def logits(self, ops: Ops, batch: Batch) -> Tensor:
        """Return [cells, tags]."""
        return self.output(ops, ops.dropout(self.encoder.tokens(ops, batch.inputs), self.dropout))

    def words(self, batch: Batch) -> tuple[Indices, Indices]:
        """Return the cells that start a word, and their number in each row."""
        layout = batch.inputs.layout
        cells = np.flatnonzero(layout.lay_out(batch.rows["word_index"], -1) >= 0)
        return cells, np.bincount(layout.cell_rows[cells], minlength=layout.rows)

    def loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        cells, counts = self.words(batch)
        if not len(cells):  # windows from the middle of one enormous word
            return ops.total(logits) * 0.0
        words, tags = Layout(counts[counts > 0]), batch.inputs.layout.lay_out(batch.rows["tags"])[cells]
        ops.send_ahead(cells, *(self.crf.indices(words, tags) if self.crf else [tags]))
        emissions = ops.take(logits, cells)
        return (
            self.crf.loss(ops, emissions, words, tags)
            if self.crf
            else self.cross_entropy(ops, emissions, tags)
        )

    def loss_weight(self, batch: Batch) -> float:
        return int(np.count_nonzero(batch.rows["word_index"].values >= 0))

    def row_outputs(self, ops: Ops, logits: Tensor, batch: Batch) -> Sequence[NDArray[Any]]:
        """Return a `CHOICE` for each word that starts in the row."""
        cells, counts = self.words(batch)
        if self.crf and len(cells):
            emissions, words = ops.take(logits, cells), Layout(counts[counts > 0])
            choices = crf_choices(self.crf, ops, emissions, words)
            if self.teaches:
                choices = _with_chances(choices, self.crf.marginals(ops, emissions, words))
        else:
            choices = separate_choices(log_chances := log_softmax(ops.to_numpy(logits)[cells]))
            if self.teaches:
                choices = _with_chances(choices, log_chances)
        return np.split(choices, np.cumsum(counts)[:-1])


def _with_chances(choices: NDArray[Any], log_chances: NDArray[Any]) -> NDArray[Any]:
    wider = np.empty(len(choices), [*CHOICE.descr, (CHANCES, np.float32, log_chances.shape[1:])])
    wider[["tag", "alone", "given"]], wider[CHANCES] = choices, log_chances
    return wider


def _choices(tags: Indices, alone: NDArray[Any], given: NDArray[Any]) -> NDArray[Any]:
    choices = np.empty(len(tags), CHOICE)
    choices["tag"], choices["alone"], choices["given"] = tags, alone, given
    return choices


def separate_choices(log_chances: NDArray[Any]) -> NDArray[Any]:
    """Without a CRF, the tag before says nothing."""
    best = log_chances.max(axis=1)
    return _choices(log_chances.argmax(axis=1), best, best)


def crf_choices(crf: Crf, ops: Ops, emissions: Tensor, layout: Layout) -> NDArray[Any]:
    tags = crf.best_tags(ops, emissions, layout)
    return _choices(tags, *crf.log_chances(ops, emissions, layout, tags).T)


def read_tags(
    example: Example, windows: range, outputs: Outputs, rows: Rows, labels: Sequence[str], scheme: TagScheme
) -> Prediction:
    """A word that lies in several windows takes its tag from the one that shows most around it."""
    words = example.words or ()
    chosen = np.zeros(len(words), outputs[windows[0]].dtype)
    chosen["tag"] = labels.index("O") if "O" in labels else 0
    context = np.full(len(words), -1)
    for row in windows:
        word_of_token = rows["word_index"].row(row)
        places = np.flatnonzero(word_of_token >= 0)
        around, numbers = np.minimum(places, len(word_of_token) - 1 - places), word_of_token[places]
        better = around > context[numbers]
        chosen[numbers[better]], context[numbers[better]] = outputs[row][better], around[better]
    prediction = tagged_words(example, [labels[tag] for tag in chosen["tag"].tolist()], chosen, scheme)
    return prediction if chosen.dtype == CHOICE else prediction | {CHANCES: chosen[CHANCES]}


def tagged_words(
    example: Example, tags: Sequence[str], choices: NDArray[Any], scheme: TagScheme
) -> Prediction:
    """An entity's score is the probability that all its words have the tags that they were given."""
    words, alone, given = example.words or (), choices["alone"].tolist(), choices["given"].tolist()
    entities = []
    for first, past, label in scheme.spans(tags):
        start, end = words[first][0], words[past - 1][1]
        score = math.exp(min(alone[first] + sum(given[first + 1 : past]), 0))  # rounding can pass 0
        entities.append(
            {"start": start, "end": end, "label": label, "text": example.text[start:end], "score": score}
        )
    return {"entities": entities, "words": [example.text[start:end] for start, end in words], "tags": tags}
