"""BART: a post-norm encoder and decoder with learned positions, and one table for all their words."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from wenxin_x.architectures.base import ArchitectureConfig
from wenxin_x.errors import DataError
from wenxin_x.networks import (
    Attention,
    Embedding,
    Function,
    Generator,
    Indices,
    LayerNorm,
    Layout,
    Linear,
    Memory,
    Ops,
    Scope,
    Tensor,
    Tokens,
    normal,
)

_EPSILON = 1e-5
_FIRST_POSITION = 2  # the tables' first rows are never read


@dataclass(frozen=True, kw_only=True)
class BartConfig(ArchitectureConfig):
    kind: str = "bart"
    width: int
    layers: int
    heads: int
    inner_width: int
    decoder_layers: int
    decoder_heads: int
    decoder_inner_width: int
    positions: int
    activation: Function = "gelu"
    scaled_words: bool = False
    start_id: int = 2
    output_bias: tuple[float, ...] = ()  # a constant that is never trained; empty where it is all zeros
    init_deviation: float = 0.02
    attention_dropout: float = 0.0
    activation_dropout: float = 0.0


def _places(layout: Layout) -> Indices:
    return layout.positions + _FIRST_POSITION


class _Inputs:
    def __init__(self, scope: Scope, config: BartConfig, words: Embedding) -> None:
        size, init = config.positions + _FIRST_POSITION, normal(config.init_deviation)
        self.positions = Embedding(scope / "positions", size, config.width, init)
        self.norm = LayerNorm(scope / "norm", config.width, _EPSILON)
        self.words, self.config = words, config

    def __call__(self, ops: Ops, tokens: Tokens, past: Layout | None = None) -> Tensor:
        if isinstance(tokens.ids, np.ndarray) and tokens.ids.max() >= self.config.vocab_size:
            raise DataError(
                "A text has <mask>, which this BART has no weights for.\nFix: remove it from the text."
            )
        places = past.tokens + _FIRST_POSITION if past else ops.derive(tokens.layout, _places)
        x = self.words(ops, tokens.ids)
        if self.config.scaled_words:
            x = x * self.config.width**0.5
        x = self.norm(ops, x + self.positions(ops, places))
        return ops.dropout(x, self.config.dropout)


def _attention(scope: Scope, config: BartConfig, heads: int, *, joined: bool = False) -> Attention:
    width, init, rate = config.width, normal(config.init_deviation), config.attention_dropout
    return Attention(scope, width, init, heads=heads, head_width=width // heads, dropout=rate, joined=joined)


class _FeedForward:
    def __init__(self, scope: Scope, config: BartConfig, inner_width: int) -> None:
        init = normal(config.init_deviation)
        self.expand = Linear(scope / "expand", config.width, inner_width, init)
        self.contract = Linear(scope / "contract", inner_width, config.width, init)
        self.norm = LayerNorm(scope / "output_norm", config.width, _EPSILON)
        self.config, self.activation_name = config, (scope / "activation").name

    def __call__(self, ops: Ops, x: Tensor) -> Tensor:
        inner = ops.observe(self.activation_name, ops.apply(self.config.activation, self.expand(ops, x)))
        branch = self.contract(ops, ops.dropout(inner, self.config.activation_dropout))
        return self.norm.of_sum(ops, x, branch, self.config.dropout)


class _EncoderBlock:
    def __init__(self, scope: Scope, config: BartConfig) -> None:
        self.attention = _attention(scope / "attention", config, config.heads, joined=True)
        self.attention_norm = LayerNorm(scope / "attention_norm", config.width, _EPSILON)
        self.feed_forward = _FeedForward(scope, config, config.inner_width)
        self.dropout = config.dropout

    def __call__(self, ops: Ops, layout: Layout, x: Tensor) -> Tensor:
        mixed = self.attention.among(ops, x, layout)
        return self.feed_forward(ops, self.attention_norm.of_sum(ops, x, mixed, self.dropout))


class _DecoderBlock:
    def __init__(self, scope: Scope, config: BartConfig) -> None:
        self.attention = _attention(scope / "attention", config, config.decoder_heads)
        self.attention_norm = LayerNorm(scope / "attention_norm", config.width, _EPSILON)
        self.cross = _attention(scope / "cross", config, config.decoder_heads)
        self.cross_norm = LayerNorm(scope / "cross_norm", config.width, _EPSILON)
        self.feed_forward = _FeedForward(scope, config, config.decoder_inner_width)
        self.dropout = config.dropout

    def __call__(self, ops: Ops, x: Tensor, layout: Layout, source: Memory, seen: Memory) -> Tensor:
        """`seen` holds the target so far, with the tokens of `x`."""
        mixed = self.attention(ops, x, layout, seen, causal=layout.longest > 1)
        x = self.attention_norm.of_sum(ops, x, mixed, self.dropout)
        x = self.cross_norm.of_sum(ops, x, self.cross(ops, x, layout, source), self.dropout)
        return self.feed_forward(ops, x)

    def whole_target(
        self, ops: Ops, layout: Layout, source: Memory, x: Tensor, keys: Tensor, values: Tensor
    ) -> Tensor:
        seen = self.attention.remember(ops, x, layout)
        return self(ops, x, layout, source._replace(keys=keys, values=values), seen)


class BartNetwork(Generator[list[Memory]]):
    def __init__(self, scope: Scope, config: BartConfig) -> None:
        super().__init__(scope)
        encoder, decoder = scope / "encoder", scope / "decoder"
        self.words = Embedding(
            scope / "words", config.vocab_size, config.width, normal(config.init_deviation)
        )
        self.source_inputs = _Inputs(encoder / "embeddings", config, self.words)
        self.encoder_blocks = [_EncoderBlock(encoder / "blocks" / n, config) for n in range(config.layers)]
        self.target_inputs = _Inputs(decoder / "embeddings", config, self.words)
        self.decoder_blocks = [
            _DecoderBlock(decoder / "blocks" / n, config) for n in range(config.decoder_layers)
        ]
        self.start_id, self.output_bias = config.start_id, np.array(config.output_bias, np.float32)

    def encode(self, ops: Ops, source: Tokens) -> tuple[list[Memory], list[Memory]]:
        x = self.source_inputs(ops, source)
        for block in self.encoder_blocks:
            x = ops.recomputed(partial(block, ops, source.layout), x)
        return [block.cross.remember(ops, x, source.layout) for block in self.decoder_blocks], []

    def decode(
        self, ops: Ops, tokens: Tokens, source: list[Memory], past: list[Memory]
    ) -> tuple[Tensor, list[Memory]]:
        layout, kept = tokens.layout, []
        x = self.target_inputs(ops, tokens, past[0].layout if past else None)
        for number, (block, read) in enumerate(zip(self.decoder_blocks, source, strict=True)):
            if ops.recomputer:  # a training pass, which keeps no past
                x = ops.recomputed(partial(block.whole_target, ops, layout, read), x, read.keys, read.values)
            else:
                new = block.attention.remember(ops, x, layout)
                kept.append(ops.extend_memory(past[number], new) if past else new)
                x = block(ops, x, layout, read, kept[-1])
        logits = ops.matmul(x, ops.read(self.words.table), transpose_right=True)
        return logits + ops.from_numpy(self.output_bias) if self.output_bias.size else logits, kept

    def select_past(self, ops: Ops, past: list[Memory], rows: Indices) -> list[Memory]:
        return [ops.select_memory(memory, rows) for memory in past]
