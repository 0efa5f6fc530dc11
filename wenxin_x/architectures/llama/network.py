"""A pre-norm decoder with rotary positions, grouped keys and a gated feed-forward layer."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from wenxin_x.architectures.base import ArchitectureConfig
from wenxin_x.networks import Attention, Embedding, Function, Indices, Ops, Scope, Tensor, Tokens, normal
from wenxin_x.networks.continuer import Attend, Continuer, within_rows
from wenxin_x.networks.layers import GatedFeedForward, RmsNorm
from wenxin_x.networks.ops import Rotation
from wenxin_x.networks.rotary import Rotary


@dataclass(frozen=True, kw_only=True)
class LlamaConfig(ArchitectureConfig):
    """`dropout` acts on the attention's shares alone."""

    kind: str = "llama"
    model_type: str = "llama"  # Transformers' name for it
    width: int
    layers: int
    heads: int
    key_heads: int
    head_width: int
    inner_width: int
    positions: int
    rotary: Mapping[str, Any]
    interleaved: bool = False  # rotary pairs are neighbours
    activation: Function = "silu"
    projection_bias: bool = False  # of queries, keys and values
    output_bias: bool = False
    feed_forward_bias: bool = False
    head_norm: bool = False
    window: int | None = None  # the tokens that one sees in `windowed_layers`, itself included
    windowed_layers: tuple[int, ...] = ()
    tied_output: bool = False
    epsilon: float = 1e-6
    deviation: float = 0.02


class _Block:
    def __init__(self, scope: Scope, config: LlamaConfig, number: int) -> None:
        init, window = normal(config.deviation), config.window if number in config.windowed_layers else None
        self.attention_norm = RmsNorm(scope / "attention_norm", config.width, config.epsilon)
        self.attention = Attention(
            scope / "attention",
            config.width,
            init,
            heads=config.heads,
            key_heads=config.key_heads,
            head_width=config.head_width,
            dropout=config.dropout,
            bias=config.projection_bias,
            output_bias=config.output_bias,
            head_norm=config.epsilon if config.head_norm else None,
            reach=window and window - 1,
        )
        self.feed_forward_norm = RmsNorm(scope / "feed_forward_norm", config.width, config.epsilon)
        self.feed_forward = GatedFeedForward(
            scope / "feed_forward",
            config.width,
            config.inner_width,
            init,
            activation=config.activation,
            bias=config.feed_forward_bias,
        )

    def __call__(self, ops: Ops, attend: Attend, rotation: Rotation, x: Tensor) -> Tensor:
        x = x + attend(ops, self.attention, self.attention_norm(ops, x), rotation)
        return x + self.feed_forward(ops, self.feed_forward_norm(ops, x))


class LlamaEncoder:
    """A token sees only those before it, so a row's vector is its last token's."""

    head_bias = False  # as in Transformers

    def __init__(self, root: Scope, config: LlamaConfig) -> None:
        scope, self.width, self.head_init = root / "encoder", config.width, normal(config.deviation)
        self.words = Embedding(scope / "words", config.vocab_size, config.width, self.head_init)
        self.blocks = [_Block(scope / "blocks" / number, config, number) for number in range(config.layers)]
        self.norm = RmsNorm(scope / "norm", config.width, config.epsilon)
        self.rotary = Rotary(config.rotary, config.head_width, interleaved=config.interleaved)

    def states(self, ops: Ops, ids: Indices, positions: Indices, attend: Attend) -> Tensor:
        x, rotation = self.words(ops, ids), self.rotary(ops, positions)
        for block in self.blocks:
            x = ops.recomputed(partial(block, ops, attend, rotation), x)
        return self.norm(ops, x)

    def tokens(self, ops: Ops, tokens: Tokens) -> Tensor:
        return self.states(ops, tokens.ids, tokens.layout.positions, within_rows(tokens.layout))

    def sentences(self, ops: Ops, tokens: Tokens) -> Tensor:
        return ops.last_tokens(self.tokens(ops, tokens), tokens.layout)


class LlamaWriter(Continuer):
    def __init__(self, root: Scope, config: LlamaConfig) -> None:
        super().__init__(root)
        self.encoder = LlamaEncoder(root, config)
        self.attention_layers = [block.attention for block in self.encoder.blocks]
        self.output_table = self.encoder.words.table
        if not config.tied_output:
            shape = config.vocab_size, config.width
            self.output_table = (root / "decoder" / "output").param("table", shape, self.encoder.head_init)

    def states(self, ops: Ops, ids: Indices, positions: Indices, attend: Attend) -> Tensor:
        return self.encoder.states(ops, ids, positions, attend)
