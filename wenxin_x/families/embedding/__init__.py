"""Texts that belong together, and a vector for each that says so."""

from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.rows import Encoded
from wenxin_x.families.base import Decoding, Family, Outputs, Prediction
from wenxin_x.families.embedding.network import VectorNetwork
from wenxin_x.networks import Encoder, Network, Scope


class Embedding(Family):
    description = "a query and a text that answers it, for sentence vectors"
    head_name = "vector"

    def head(self, root: Scope, encoder: Encoder, config: NetworkConfig) -> Network:
        return VectorNetwork(root, encoder, config)

    def read_out(
        self, encoded: Encoded, outputs: Outputs, preprocessor: Preprocessor, decoding: Decoding
    ) -> list[Prediction]:
        return [{"vector": each.tolist()} for each in outputs]
