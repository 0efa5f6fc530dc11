"""Networks with a result for each token: tags, and the ends of an answer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x.networks.base import Encoder, Network
from wenxin_x.networks.batch import Batch, Indices, Layout
from wenxin_x.networks.config import NetworkConfig, TransformerConfig
from wenxin_x.networks.crf import Crf
from wenxin_x.networks.layers import Linear
from wenxin_x.networks.ops import MASKED, Ops
from wenxin_x.networks.params import Scope
from wenxin_x.networks.primitives import Tensor

# At a pretrained encoder's small rate, transitions that start from zero would hardly move.
_CRF_RATE_BESIDE_PRETRAINED = 100.0


class Tagger(Network):
    """Tags each word by its first token."""

    def __init__(self, scope: Scope, encoder: Encoder, config: NetworkConfig) -> None:
        super().__init__(scope)
        self.encoder, self.dropout = encoder, config.head_dropout
        self.output = Linear(scope / "head" / "output", encoder.width, config.outputs, encoder.head_init)
        rate_scale = _CRF_RATE_BESIDE_PRETRAINED if isinstance(config.body, TransformerConfig) else 1.0
        self.crf = Crf(scope / "head" / "crf", config.outputs, rate_scale=rate_scale) if config.crf else None

    def logits(self, ops: Ops, batch: Batch) -> Tensor:
        """Return [cells, tags]."""
        return self.output(ops, ops.dropout(self.encoder.tokens(ops, batch.inputs), self.dropout))

    def _words(self, batch: Batch) -> tuple[Indices, Indices]:
        """Return the cells that start a word, and their number in each row."""
        layout = batch.inputs.layout
        cells = np.flatnonzero(layout.lay_out(batch.rows["word_index"], -1) >= 0)
        return cells, np.bincount(layout.cell_rows[cells], minlength=layout.rows)

    def loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        cells, counts = self._words(batch)
        if not len(cells):  # windows from the middle of one enormous word
            return ops.total(logits) * 0.0
        emissions, tags = ops.take(logits, cells), batch.inputs.layout.lay_out(batch.rows["tags"])[cells]
        if self.crf:
            return self.crf.loss(ops, emissions, Layout(counts[counts > 0]), tags)
        return ops.total(ops.cross_entropy(emissions, tags))

    def loss_weight(self, batch: Batch) -> float:
        return int(np.count_nonzero(batch.rows["word_index"].values >= 0))

    def row_outputs(self, ops: Ops, logits: Tensor, batch: Batch) -> Sequence[NDArray[Any]]:
        """Return the tag of each word that starts in the row."""
        cells, counts = self._words(batch)
        if self.crf and len(cells):
            tags = self.crf.best_tags(ops, ops.take(logits, cells), Layout(counts[counts > 0]))
        else:
            tags = ops.to_numpy(logits)[cells].argmax(axis=1)
        return np.split(tags, np.cumsum(counts)[:-1])


class SpanFinder(Network):
    """Scores each token as an answer's first and last. The row's first token stands for no answer."""

    def __init__(self, scope: Scope, encoder: Encoder, config: NetworkConfig) -> None:
        super().__init__(scope)
        self.encoder = encoder
        self.output = Linear(scope / "head" / "output", encoder.width, config.outputs, encoder.head_init)

    def logits(self, ops: Ops, batch: Batch) -> Tensor:
        """Return [cells, 2]."""
        return self.output(ops, self.encoder.tokens(ops, batch.inputs))

    def loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        layout = batch.inputs.layout
        ends = ops.pick(logits, layout.grid, np.arange(2)[:, None, None])
        mask = ops.from_numpy(np.tile(np.where(layout.real, 0, MASKED), (2, 1)))
        targets = np.concatenate([batch.rows["start_position"], batch.rows["end_position"]])
        return ops.total(ops.cross_entropy(ops.reshape(ends, (2 * layout.rows, -1)) + mask, targets))

    def loss_weight(self, batch: Batch) -> float:
        return 2 * len(batch)

    def has_loss(self, batch: Batch) -> bool:
        # Evaluation splits are scored by text, and their offsets are often wrong or absent.
        return False

    def row_outputs(self, ops: Ops, logits: Tensor, batch: Batch) -> Sequence[NDArray[Any]]:
        """Return [tokens, 2] for each row."""
        layout = batch.inputs.layout
        return np.split(ops.to_numpy(logits)[layout.real_cells], np.cumsum(layout.lengths)[:-1])
