"""From a network's outputs to what the user sees: labels, entities and answers in their own text."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wenxin_x.data.examples import Example
from wenxin_x.data.rows import Rows
from wenxin_x.metrics.entities import entity_spans

Prediction: TypeAlias = dict[str, Any]
Windows: TypeAlias = Sequence[tuple[int, NDArray[Any]]]  # an example's rows, each with its output


def read_label(logits: NDArray[Any], labels: Sequence[str]) -> list[Prediction]:
    odds = np.exp(logits.astype(np.float64) - logits.max(axis=1, keepdims=True))
    return _with_best(odds / odds.sum(axis=1, keepdims=True), labels)


def read_similarity(cosines: NDArray[Any], labels: Sequence[str]) -> list[Prediction]:
    """The second label means that the texts match. The result for a third text goes under "negative"."""
    likeness = (np.clip(cosines.astype(np.float64), -1, 1) + 1) / 2
    predictions, *worse = (_with_best(np.column_stack([1 - alike, alike]), labels) for alike in likeness.T)
    for prediction, negative in zip(predictions, worse[0] if worse else (), strict=False):
        prediction["negative"] = negative
    return predictions


def _with_best(chances: NDArray[Any], labels: Sequence[str]) -> list[Prediction]:
    return [
        {"label": labels[best], "scores": dict(zip(labels, row, strict=True))}
        for best, row in zip(chances.argmax(axis=1).tolist(), chances.tolist(), strict=True)
    ]


def read_labels(logits: NDArray[Any], labels: Sequence[str]) -> list[Prediction]:
    chances = np.exp(-np.logaddexp(0, -logits.astype(np.float64))).tolist()
    scores = (dict(zip(labels, row, strict=True)) for row in chances)
    return [{"labels": [label for label in labels if row[label] > 0.5], "scores": row} for row in scores]


def read_tags(example: Example, windows: Windows, rows: Rows, labels: Sequence[str]) -> Prediction:
    """A word that lies in several windows takes its tag from the one that shows most around it."""
    words = example.words or ()
    chosen = np.full(len(words), labels.index("O") if "O" in labels else 0)
    context = np.full(len(words), -1)
    for row, row_tags in windows:
        word_of_token = rows["word_index"].row(row)
        places = np.flatnonzero(word_of_token >= 0)
        around, numbers = np.minimum(places, len(word_of_token) - 1 - places), word_of_token[places]
        better = around > context[numbers]
        chosen[numbers[better]], context[numbers[better]] = row_tags[better], around[better]
    tags = [labels[tag] for tag in chosen]
    spans = (
        (words[first][0], words[past - 1][1], label)
        for first, past, label in entity_spans(tags, labels=labels)
    )
    entities = [
        {"start": start, "end": end, "label": label, "text": example.text[start:end]}
        for start, end, label in spans
    ]
    return {"entities": entities, "words": [example.text[start:end] for start, end in words], "tags": tags}


def read_answer(
    example: Example, windows: Windows, rows: Rows, *, most_tokens: int, no_answer: bool
) -> Prediction:
    """Take the span with the highest start + end logit in any window."""
    best, start, end = -np.inf, 0, 0
    for row, logits in windows:
        starts, ends = rows["token_start"].row(row), rows["token_end"].row(row)
        first, last = np.where(starts >= 0, logits.T, -np.inf)
        reach = min(most_tokens, len(last))
        following = np.lib.stride_tricks.sliding_window_view(np.append(last, [-np.inf] * (reach - 1)), reach)
        scores = first[:, None] + following
        token, more = np.unravel_index(scores.argmax(), scores.shape)
        if scores[token, more] > best:
            best, start, end = scores[token, more], int(starts[token]), int(ends[token + more])
    # Windows without the answer rightly say "none", so only the least sure of them counts.
    if best == -np.inf or (no_answer and min(logits[0].sum() for _, logits in windows) > best):
        return {"answer": "", "start": None, "end": None}
    return {"answer": example.text[start:end], "start": start, "end": end}
