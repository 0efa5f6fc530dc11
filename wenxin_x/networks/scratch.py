"""Encoders that train from scratch. None of them pools over padding."""

from abc import ABC, abstractmethod

from wenxin_x.networks.batch import Tokens
from wenxin_x.networks.config import ScratchConfig
from wenxin_x.networks.layers import BiLstm, Embedding, Linear
from wenxin_x.networks.ops import LstmState, Ops
from wenxin_x.networks.params import Init, Scope, glorot, normal
from wenxin_x.networks.primitives import Tensor


class _WordEncoder(ABC):
    def __init__(self, scope: Scope, config: ScratchConfig) -> None:
        self.words = Embedding(scope / "words", config.vocab_size, config.embedding_width, normal(0.1))
        self.width, self.dropout = config.width, config.dropout
        self.head_init: Init = glorot

    def embed(self, ops: Ops, tokens: Tokens) -> Tensor:
        return ops.dropout(self.words(ops, tokens.ids), self.dropout)

    @abstractmethod
    def tokens(self, ops: Ops, tokens: Tokens) -> Tensor: ...

    def sentences(self, ops: Ops, tokens: Tokens) -> Tensor:
        return ops.max_pool(self.tokens(ops, tokens), tokens.layout)


class BagOfWords(_WordEncoder):
    def __init__(self, scope: Scope, config: ScratchConfig) -> None:
        super().__init__(scope, config)
        self.hidden = Linear(scope / "hidden", config.embedding_width, config.width)

    def tokens(self, ops: Ops, tokens: Tokens) -> Tensor:
        return ops.apply("tanh", self.hidden(ops, self.embed(ops, tokens)))

    def sentences(self, ops: Ops, tokens: Tokens) -> Tensor:
        return ops.apply("tanh", self.hidden(ops, ops.mean_pool(self.embed(ops, tokens), tokens.layout)))


class TextCnn(_WordEncoder):
    def __init__(self, scope: Scope, config: ScratchConfig) -> None:
        super().__init__(scope, config)
        filters = config.width // len(config.filter_sizes)
        self.filters = {
            size: Linear(scope / "filters" / size, size * config.embedding_width, filters)
            for size in config.filter_sizes
        }

    def tokens(self, ops: Ops, tokens: Tokens) -> Tensor:
        x = self.embed(ops, tokens)
        maps = [layer(ops, ops.neighbours(x, tokens.layout, size)) for size, layer in self.filters.items()]
        return ops.apply("relu", ops.concat(maps, 1))


class LstmEncoder(_WordEncoder):
    def __init__(self, scope: Scope, config: ScratchConfig) -> None:
        super().__init__(scope, config)
        self.lstm = BiLstm(scope / "lstm", config.embedding_width, config.width)

    def read(self, ops: Ops, tokens: Tokens) -> tuple[Tensor, LstmState]:
        return self.lstm(ops, self.embed(ops, tokens), tokens.layout)

    def tokens(self, ops: Ops, tokens: Tokens) -> Tensor:
        return self.read(ops, tokens)[0]
