"""Networks with one result for a text or a pair: a label, labels, a score or a rank."""

import numpy as np

from wenxin_x.networks.base import Encoder, Network
from wenxin_x.networks.batch import Batch
from wenxin_x.networks.config import NetworkConfig
from wenxin_x.networks.layers import Linear
from wenxin_x.networks.ops import Ops
from wenxin_x.networks.params import Scope
from wenxin_x.networks.primitives import Tensor

_TOWER_WIDTH = 128
_RANKING_MARGIN = 0.2


class _SentenceNetwork(Network):
    def __init__(self, scope: Scope, encoder: Encoder, config: NetworkConfig) -> None:
        super().__init__(scope)
        self.encoder, self.config = encoder, config
        self.compare = (
            Linear(scope / "head" / "compare", 4 * encoder.width, _TOWER_WIDTH) if config.towers else None
        )
        width = _TOWER_WIDTH if config.towers else encoder.width
        self.output = Linear(scope / "head" / "output", width, config.outputs, encoder.head_init)

    def logits(self, ops: Ops, batch: Batch) -> Tensor:
        """Return [rows, outputs]."""
        x = self.encoder.sentences(ops, batch.inputs)
        if self.compare:
            other = self.encoder.sentences(ops, batch.tokens(batch.rows["pair_ids"]))
            both = ops.concat([x, other, x * other, ops.apply("abs", x - other)], 1)
            x = ops.apply("tanh", self.compare(ops, both))
        return self.output(ops, ops.dropout(x, self.config.head_dropout))


class Classifier(_SentenceNetwork):
    def loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        labels = batch.rows["label"]
        losses = ops.cross_entropy(logits, labels)
        if self.config.class_weights:
            losses = losses * ops.from_numpy(np.take(self.config.class_weights, labels)[:, None])
        return ops.total(losses)

    def loss_weight(self, batch: Batch) -> float:
        weights = self.config.class_weights
        return float(np.take(weights, batch.rows["label"]).sum()) if weights else len(batch)


class MultiLabelClassifier(_SentenceNetwork):
    def loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        labels = batch.rows["label"]
        signs = np.ones((len(batch), self.config.outputs))
        signs[np.repeat(np.arange(len(batch)), labels.lengths), labels.values] = -1
        return ops.total(ops.apply("softplus", logits * ops.from_numpy(signs)))

    def loss_weight(self, batch: Batch) -> float:
        return len(batch) * self.config.outputs


class Regressor(_SentenceNetwork):
    def loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        errors = logits - ops.from_numpy(batch.rows["label"][:, None])
        return ops.total(errors * errors)


class Ranker(Network):
    """Siamese towers, trained to put a text nearer to its better match than to its worse one."""

    def __init__(self, scope: Scope, encoder: Encoder, config: NetworkConfig) -> None:
        super().__init__(scope)
        self.encoder, self.dropout = encoder, config.head_dropout

    def logits(self, ops: Ops, batch: Batch) -> Tensor:
        """Return the cosine with the second text and, if there is one, with the worse: [rows, 1 or 2]."""
        first, *others = (
            self._direction(ops, self.encoder.sentences(ops, batch.tokens(batch.rows[name])))
            for name in ("input_ids", "pair_ids", "negative_ids")
            if name in batch.rows
        )
        return ops.concat([ops.row_sums(first * other) for other in others], 1)

    def _direction(self, ops: Ops, x: Tensor) -> Tensor:
        x = ops.dropout(x, self.dropout)
        return x * ops.apply("rsqrt", ops.row_sums(x * x) + 1e-12)

    def loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        better, worse = ops.split(logits, [1, 1], 1)
        return ops.total(ops.apply("relu", worse - better + _RANKING_MARGIN))

    def has_loss(self, batch: Batch) -> bool:
        return "negative_ids" in batch.rows
