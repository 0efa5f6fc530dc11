"""Encoders that train from scratch. None of them pools over padding."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

from wenxin_x.architectures.base import Architecture, ArchitectureConfig, Preset
from wenxin_x.networks import Embedding, Encoder, Init, Linear, Ops, Scope, Tensor, Tokens, glorot, normal
from wenxin_x.networks.layers import BiLstm
from wenxin_x.networks.ops import LstmState
from wenxin_x.networks.vectors import VectorConfig


@dataclass(frozen=True, kw_only=True)
class ScratchConfig(ArchitectureConfig):
    """The networks that need no pretrained weights."""

    embedding_width: int
    width: int
    filter_sizes: tuple[int, ...] = ()
    start_id: int = 0  # the decoder's first input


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


class _FromScratch(Architecture):
    config = ScratchConfig
    word_table = "encoder.words.table"
    usual_vectors = VectorConfig(pooling=("own",))
    layers: Callable[[Scope, ScratchConfig], Encoder]

    def encoder(self, root: Scope, config: ScratchConfig, *, pooled: bool) -> Encoder:
        return self.layers(root / "encoder", config)


class Bow(_FromScratch):
    layers, serves = BagOfWords, ("sentences",)
    preset = Preset(config=ScratchConfig(embedding_width=128, width=128, dropout=0.2), head_dropout=0.2)


class Cnn(_FromScratch):
    layers = TextCnn
    preset = Preset(config=ScratchConfig(embedding_width=128, width=384, dropout=0.2, filter_sizes=(2, 3, 4)))


class Recurrent(_FromScratch):
    layers = LstmEncoder
    preset = Preset(
        config=ScratchConfig(kind="lstm", embedding_width=128, width=384, dropout=0.3), head_dropout=0.3
    )


class RecurrentCrf(_FromScratch):
    serves = ("tokens",)
    preset = replace(Recurrent.preset, crf=True, learning_rate=5e-3)
