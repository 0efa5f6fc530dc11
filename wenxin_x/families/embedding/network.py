"""A text's vector, and the loss that draws it to its answer and away from the rest of the batch."""

from itertools import pairwise

import numpy as np

from datasets_cache import Ragged
from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.data.rows import Rows
from wenxin_x.families.embedding.encoding import ANSWER, QUERY
from wenxin_x.networks import Batch, Encoder, Indices, Network, Ops, Scope, Tensor
from wenxin_x.networks.ops import MASKED
from wenxin_x.networks.vectors import SentenceVectors, unit_length

SCALE = 20.0  # cosines are multiplied by this before a softmax


def first_alike(rows: Rows, *columns: str) -> Indices:
    """Return, for each row, the first that has the same values in those of the columns that exist."""
    parts = [_row_bytes(rows[name]) for name in columns if name in rows]
    first: dict[tuple[bytes, ...], int] = {}
    return np.array([first.setdefault(key, row) for row, key in enumerate(zip(*parts, strict=True))])


def _row_bytes(column: Ragged | Indices) -> list[bytes]:
    if not isinstance(column, Ragged):
        return [each.tobytes() for each in column]
    whole, edges = column.values.tobytes(), (column.offsets * column.values.itemsize).tolist()
    return [whole[start:end] for start, end in pairwise(edges)]


class VectorNetwork(Network):
    """A training batch has the columns of `Lessons.take`."""

    compares_rows = True

    def __init__(self, root: Scope, encoder: Encoder, config: NetworkConfig) -> None:
        super().__init__(root)
        self.vectors = SentenceVectors(root, encoder, config.vectors or config.architecture.usual_vectors)

    def logits(self, ops: Ops, batch: Batch) -> Tensor:
        """Return [rows, width]."""
        return self.vectors(ops, batch)

    def stand_ins(self, rows: Rows) -> Indices:
        # A text that is its own answer is still run twice, so that dropout makes two views of it.
        return first_alike(rows, "input_ids", "prompt_mask", "is_query")

    def has_loss(self, batch: Batch) -> bool:
        return False  # it would depend on which rows happen to share a batch

    def loss_weight(self, batch: Batch) -> float:
        return int(np.count_nonzero(batch.rows["is_query"]))

    def loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        """Each query picks its answer among the batch's other texts. Scored pairs are also put in order."""
        rows, vectors = batch.rows, unit_length(ops, logits)
        queries, texts = np.flatnonzero(rows["role"] == QUERY), np.flatnonzero(rows["role"] != QUERY)
        answers = np.flatnonzero(rows["role"][texts] == ANSWER)
        scores = ops.matmul(
            ops.take(vectors, queries) * SCALE, ops.take(vectors, texts), transpose_right=True
        )
        hidden = ops.from_numpy(np.where(rows["is_rival"][texts].T, 0, MASKED))
        # A pair that does not match has no rival, so it adds nothing here.
        loss = ops.total(ops.cross_entropy(scores + hidden, answers))
        if "score" not in rows or np.isnan(given := rows["score"][queries]).all():
            return loss
        own = ops.pick(scores, np.arange(len(queries)), answers)
        return loss + _disorder(ops, own, given) * float(len(queries))


def _disorder(ops: Ops, cosines: Tensor, scores: Indices) -> Tensor:
    """CoSENT: log(1 + the sum of exp(b - a)), wherever the pair with cosine a scores above that with b."""
    across = ops.matmul(ops.from_numpy(np.ones((len(scores), 1))), cosines, transpose_right=True)
    gaps = across - cosines + ops.from_numpy(np.where(scores[:, None] > scores, 0, MASKED))
    with_zero = ops.concat([ops.from_numpy(np.zeros((1, 1))), ops.reshape(gaps, (1, -1))], 1)
    return ops.total(ops.cross_entropy(with_zero, np.zeros(1, np.int64)))
