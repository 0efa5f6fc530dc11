"""T5: a pre-norm encoder and decoder with relative position buckets."""

from dataclasses import dataclass
from functools import partial

from wenxin_x.architectures.base import ArchitectureConfig
from wenxin_x.architectures.position_bias import PositionBias
from wenxin_x.networks import (
    Attention,
    Embedding,
    Function,
    Generator,
    Indices,
    Layout,
    Linear,
    Memory,
    Ops,
    Scope,
    Tensor,
    Tokens,
    glorot,
    normal,
)
from wenxin_x.networks.layers import RmsNorm


@dataclass(frozen=True, kw_only=True)
class T5Config(ArchitectureConfig):
    kind: str = "t5"
    width: int
    layers: int
    decoder_layers: int
    heads: int
    head_width: int
    inner_width: int
    activation: Function = "relu"
    gated: bool = False
    tied_output: bool = True
    scaled_output: bool = True
    buckets: int = 32
    max_distance: int = 128
    start_id: int = 0
    epsilon: float = 1e-6


def _attention(scope: Scope, config: T5Config) -> Attention:
    heads, width, rate = config.heads, config.head_width, config.dropout
    return Attention(
        scope, config.width, glorot, heads=heads, head_width=width, dropout=rate, bias=False, scaled=False
    )


def _position_bias(scope: Scope, config: T5Config, *, both_ways: bool) -> PositionBias:
    sizes = {"heads": config.heads, "buckets": config.buckets, "max_distance": config.max_distance}
    return PositionBias(scope, normal(config.width**-0.5), both_ways=both_ways, **sizes)


class _FeedForward:
    def __init__(self, scope: Scope, config: T5Config) -> None:
        self.norm = RmsNorm(scope / "norm", config.width, config.epsilon)
        self.expand = Linear(scope / "expand", config.width, config.inner_width, bias=False)
        self.gate = (
            Linear(scope / "gate", config.width, config.inner_width, bias=False) if config.gated else None
        )
        self.contract = Linear(scope / "contract", config.inner_width, config.width, bias=False)
        self.config, self.activation_name = config, (scope / "activation").name

    def __call__(self, ops: Ops, x: Tensor) -> Tensor:
        normed = self.norm(ops, x)
        inner = ops.observe(self.activation_name, ops.apply(self.config.activation, self.expand(ops, normed)))
        if self.gate:
            inner = inner * self.gate(ops, normed)
        return x + ops.dropout(
            self.contract(ops, ops.dropout(inner, self.config.dropout)), self.config.dropout
        )


class _EncoderBlock:
    def __init__(self, scope: Scope, config: T5Config) -> None:
        self.attention_norm = RmsNorm(scope / "attention_norm", config.width, config.epsilon)
        self.attention = _attention(scope / "attention", config)
        self.feed_forward = _FeedForward(scope / "feed_forward", config)
        self.dropout = config.dropout

    def __call__(self, ops: Ops, layout: Layout, x: Tensor, bias: Tensor) -> Tensor:
        normed = self.attention_norm(ops, x)
        mixed = self.attention.among(ops, normed, layout, bias)
        return self.feed_forward(ops, x + ops.dropout(mixed, self.dropout))


class _DecoderBlock:
    def __init__(self, scope: Scope, config: T5Config) -> None:
        self.attention_norm = RmsNorm(scope / "attention_norm", config.width, config.epsilon)
        self.attention = _attention(scope / "attention", config)
        self.cross_norm = RmsNorm(scope / "cross_norm", config.width, config.epsilon)
        self.cross = _attention(scope / "cross", config)
        self.feed_forward = _FeedForward(scope / "feed_forward", config)
        self.dropout = config.dropout

    def __call__(
        self, ops: Ops, x: Tensor, layout: Layout, bias: Tensor, source: Memory, past: Memory | None
    ) -> tuple[Tensor, Memory]:
        normed = self.attention_norm(ops, x)
        seen = self.attention.remember(ops, normed, layout)
        if past is not None:
            seen = ops.extend_memory(past, seen)
        mixed = self.attention(ops, normed, layout, seen, causal=layout.longest > 1, bias=bias)
        x = x + ops.dropout(mixed, self.dropout)
        x = x + ops.dropout(self.cross(ops, self.cross_norm(ops, x), layout, source), self.dropout)
        return self.feed_forward(ops, x), seen

    def whole_target(
        self, ops: Ops, layout: Layout, source: Memory, x: Tensor, bias: Tensor, keys: Tensor, values: Tensor
    ) -> Tensor:
        return self(ops, x, layout, bias, source._replace(keys=keys, values=values), None)[0]


class T5Encoder:
    """Alone, it is the network of sentence models such as Sentence-T5 and GTR."""

    def __init__(self, scope: Scope, config: T5Config) -> None:
        encoder = scope / "encoder"
        self.words = Embedding(scope / "words", config.vocab_size, config.width, normal(1.0))
        self.bias = _position_bias(encoder / "position_bias", config, both_ways=True)
        self.blocks = [_EncoderBlock(encoder / "blocks" / n, config) for n in range(config.layers)]
        self.norm = RmsNorm(encoder / "norm", config.width, config.epsilon)
        self.width, self.head_init, self.dropout = config.width, normal(config.width**-0.5), config.dropout

    def tokens(self, ops: Ops, tokens: Tokens) -> Tensor:
        layout = tokens.layout
        x = ops.dropout(self.words(ops, tokens.ids), self.dropout)
        bias = self.bias(ops, layout.longest, layout.longest)
        for block in self.blocks:
            x = ops.recomputed(partial(block, ops, layout), x, bias)
        return ops.dropout(self.norm(ops, x), self.dropout)

    def sentences(self, ops: Ops, tokens: Tokens) -> Tensor:
        return ops.mean_pool(self.tokens(ops, tokens), tokens.layout)


class T5Network(Generator[list[Memory]]):
    def __init__(self, scope: Scope, config: T5Config) -> None:
        super().__init__(scope)
        self.encoder, decoder = T5Encoder(scope, config), scope / "decoder"
        self.words = self.encoder.words
        self.decoder_bias = _position_bias(decoder / "position_bias", config, both_ways=False)
        self.decoder_blocks = [
            _DecoderBlock(decoder / "blocks" / n, config) for n in range(config.decoder_layers)
        ]
        self.decoder_norm = RmsNorm(decoder / "norm", config.width, config.epsilon)
        self.output = self.words
        if not config.tied_output:
            self.output = Embedding(decoder / "output", config.vocab_size, config.width, normal(1.0))
        self.start_id, self.config = config.start_id, config

    def encode(self, ops: Ops, source: Tokens) -> tuple[list[Memory], list[Memory]]:
        x = self.encoder.tokens(ops, source)
        return [block.cross.remember(ops, x, source.layout) for block in self.decoder_blocks], []

    def decode(
        self, ops: Ops, tokens: Tokens, source: list[Memory], past: list[Memory]
    ) -> tuple[Tensor, list[Memory]]:
        layout = tokens.layout
        x = ops.dropout(self.words(ops, tokens.ids), self.config.dropout)
        bias = self.decoder_bias(
            ops, layout.longest, layout.longest + (past[0].layout.longest if past else 0)
        )
        seen = []
        for number, block in enumerate(self.decoder_blocks):
            if ops.recomputer:  # a training pass, which keeps no past
                whole = partial(block.whole_target, ops, layout, source[number])
                x = ops.recomputed(whole, x, bias, source[number].keys, source[number].values)
                continue
            x, memory = block(ops, x, layout, bias, source[number], past[number] if past else None)
            seen.append(memory)
        x = ops.dropout(self.decoder_norm(ops, x), self.config.dropout)
        if self.config.scaled_output:
            x = x * self.config.width**-0.5
        return ops.matmul(x, ops.read(self.output.table), transpose_right=True), seen

    def select_past(self, ops: Ops, past: list[Memory], rows: Indices) -> list[Memory]:
        return [ops.select_memory(memory, rows) for memory in past]
