"""A text's vector."""

from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.networks import Batch, Encoder, Network, Ops, Scope, Tensor
from wenxin_x.networks.vectors import SentenceVectors


class VectorNetwork(Network):
    def __init__(self, root: Scope, encoder: Encoder, config: NetworkConfig) -> None:
        super().__init__(root)
        self.vectors = SentenceVectors(root, encoder, config.vectors or config.architecture.usual_vectors)

    def logits(self, ops: Ops, batch: Batch) -> Tensor:
        return self.vectors(ops, batch)

    def loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        raise NotImplementedError
