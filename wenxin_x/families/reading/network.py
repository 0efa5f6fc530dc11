"""The span finder, and how its outputs become an answer in the user's own text."""

import numpy as np
from numpy.typing import NDArray

from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.data.examples import Example
from wenxin_x.data.rows import Rows
from wenxin_x.families.base import Decoding, Outputs, Prediction
from wenxin_x.families.reading.yes_no import passage_start, read_verdict
from wenxin_x.families.statistics import log_softmax
from wenxin_x.networks import Batch, Encoder, Indices, Layout, Linear, Network, Ops, Scope, Tensor
from wenxin_x.networks.ops import MASKED


def _by_end(layout: Layout) -> Indices:
    """[2, rows, longest]: where each token's scores are, as an answer's first and as its last."""
    return layout.grid * 2 + np.arange(2)[:, None, None]


def _padding(layout: Layout) -> NDArray[np.float64]:
    return np.tile(np.where(layout.real, 0, MASKED), (2, 1))


class SpanFinder(Network):
    """Scores each token as an answer's first and last. The row's first token stands for no answer."""

    by_token = True

    def __init__(self, scope: Scope, encoder: Encoder, config: NetworkConfig) -> None:
        super().__init__(scope)
        self.encoder = encoder
        self.output = Linear(scope / "head" / "output", encoder.width, config.outputs, encoder.head_init)

    def logits(self, ops: Ops, batch: Batch) -> Tensor:
        """Return [cells, 2]."""
        return self.output(ops, self.encoder.tokens(ops, batch.inputs))

    def loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        layout = batch.inputs.layout
        ends = ops.take(ops.reshape(logits, (-1, 1)), ops.derive(layout, _by_end))
        mask = ops.from_numpy(ops.derive(layout, _padding))
        targets = np.concatenate([batch.rows["start_position"], batch.rows["end_position"]])
        return ops.total(ops.cross_entropy(ops.reshape(ends, (2 * layout.rows, -1)) + mask, targets))

    def loss_weight(self, batch: Batch) -> float:
        return 2 * len(batch)

    def has_loss(self, batch: Batch) -> bool:
        # Evaluation splits are scored by text, and their offsets are often wrong or absent.
        return False


def read_answer(
    example: Example, windows: range, outputs: Outputs, rows: Rows, decoding: Decoding
) -> Prediction:
    """Take the span with the highest start + end logit in any window.

    Its score is the probability of its first token times that of its last, within that window.
    """

    def chance(row: int, first: int, last: int) -> float:
        logs = log_softmax(outputs[row], axis=0)
        return float(np.exp(logs[first, 0] + logs[last, 1]))

    best, start, end, tokens = -np.inf, 0, 0, (0, 0, 0)
    for row in windows:
        starts, ends = rows["token_start"].row(row), rows["token_end"].row(row)
        first, last = np.where(starts >= passage_start(example), outputs[row].T, -np.inf)
        reach = min(decoding.max_answer_tokens, len(last))
        following = np.lib.stride_tricks.sliding_window_view(np.append(last, [-np.inf] * (reach - 1)), reach)
        scores = first[:, None] + following
        token, more = np.unravel_index(scores.argmax(), scores.shape)
        if scores[token, more] > best:
            best, start, end = scores[token, more], int(starts[token]), int(ends[token + more])
            tokens = row, int(token), int(token + more)
    # Windows without the answer rightly say "none", so only the least sure of them counts.
    doubter = min(windows, key=lambda row: outputs[row][0].sum())
    verdict = (
        {"yes_no": read_verdict(outputs[windows[0]], rows, windows[0])} if passage_start(example) else {}
    )
    if best == -np.inf or (decoding.no_answer and outputs[doubter][0].sum() > best):
        return {"answer": "", "start": None, "end": None, "score": chance(doubter, 0, 0), **verdict}
    # Byte-level and SentencePiece tokens take in the space before a word.
    start += len(example.text[start:end]) - len(example.text[start:end].lstrip())
    end = start + len(example.text[start:end].rstrip())
    return {
        "answer": example.text[start:end],
        "start": start,
        "end": end,
        "score": chance(*tokens),
        **verdict,
    }
