"""What the families with one result for a text or a pair share."""

from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.networks import Batch, Encoder, Linear, Network, Ops, Scope, Tensor

_TOWER_WIDTH = 128


class SentenceNetwork(Network):
    def __init__(self, scope: Scope, encoder: Encoder, config: NetworkConfig) -> None:
        super().__init__(scope)
        self.encoder, self.config = encoder, config
        self.compare = (
            Linear(scope / "head" / "compare", 4 * encoder.width, _TOWER_WIDTH) if config.towers else None
        )
        width = _TOWER_WIDTH if config.towers else encoder.width
        bias = getattr(encoder, "head_bias", True)  # a plug-in's encoder need not say
        self.output = Linear(scope / "head" / "output", width, config.outputs, encoder.head_init, bias=bias)

    def logits(self, ops: Ops, batch: Batch) -> Tensor:
        """Return [rows, outputs]."""
        x = self.encoder.sentences(ops, batch.inputs)
        if self.compare:
            other = self.encoder.sentences(ops, batch.tokens(batch.rows["pair_ids"]))
            both = ops.concat([x, other, x * other, ops.apply("abs", x - other)], 1)
            x = ops.apply("tanh", self.compare(ops, both))
        return self.output(ops, ops.dropout(x, self.config.head_dropout))
