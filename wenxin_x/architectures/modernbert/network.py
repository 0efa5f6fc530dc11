"""ModernBERT: a pre-norm encoder with rotary positions, in which most layers look only at nearby tokens."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from wenxin_x.architectures.base import ArchitectureConfig
from wenxin_x.networks import (
    Embedding,
    Function,
    LayerNorm,
    Layout,
    Linear,
    Ops,
    Scope,
    Tensor,
    Tokens,
    normal,
)
from wenxin_x.networks.layers import GatedFeedForward
from wenxin_x.networks.ops import Rotation
from wenxin_x.networks.rotary import Rotary


@dataclass(frozen=True, kw_only=True)
class ModernBertConfig(ArchitectureConfig):
    """`dropout` is that of the embeddings."""

    kind: str = "modernbert"
    width: int
    heads: int
    inner_width: int
    positions: int
    local: tuple[bool, ...]  # for each layer: whether its tokens see only those within `reach`
    reach: int
    global_rotary: Mapping[str, Any]
    local_rotary: Mapping[str, Any]
    activation: Function = "gelu"
    epsilon: float = 1e-5
    init_deviation: float = 0.02
    norm_bias: bool = False
    attention_bias: bool = False
    inner_bias: bool = False
    attention_dropout: float = 0.0
    inner_dropout: float = 0.0
    pooling: Literal["cls", "mean"] = "cls"
    head_activation: Function = "gelu"
    head_bias: bool = False


def _norm(scope: Scope, config: ModernBertConfig) -> LayerNorm:
    return LayerNorm(scope, config.width, config.epsilon, bias=config.norm_bias)


class _Block:
    def __init__(self, scope: Scope, config: ModernBertConfig, number: int) -> None:
        width, init, bias = config.width, normal(config.init_deviation), config.attention_bias
        # The first layer's input has just been normalised.
        self.attention_norm = _norm(scope / "attention_norm", config) if number else None
        # One matrix, as in the checkpoints, so that LoRA's adapters are PEFT's.
        self.projections = Linear(scope / "attention" / "query_key_value", width, 3 * width, init, bias=bias)
        self.output = Linear(scope / "attention" / "output", width, width, init, bias=bias)
        self.inner_norm = _norm(scope / "feed_forward_norm", config)
        self.feed_forward = GatedFeedForward(
            scope / "feed_forward",
            width,
            config.inner_width,
            init,
            activation=config.activation,
            bias=config.inner_bias,
            dropout=config.inner_dropout,
            one_matrix=True,
        )
        self.config, self.local, self.mix_name = (
            config,
            config.local[number],
            (scope / "attention" / "mix").name,
        )

    def __call__(
        self, ops: Ops, layout: Layout, rotation: Rotation, x: Tensor, *, first_only: bool = False
    ) -> Tensor:
        mixed = self._attend(ops, layout, rotation, self.attention_norm(ops, x) if self.attention_norm else x)
        if first_only:
            x, mixed = ops.first_tokens(x, layout), ops.first_tokens(mixed, layout)
        x = x + ops.dropout(self.output(ops, mixed), self.config.attention_dropout)
        return x + self.feed_forward(ops, self.inner_norm(ops, x))

    def _attend(self, ops: Ops, layout: Layout, rotation: Rotation, x: Tensor) -> Tensor:
        config = self.config
        queries, keys, values = ops.split(self.projections(ops, x), [config.width] * 3, 1)
        mixed = ops.attention(
            ops.rotate(queries, rotation),
            layout,
            ops.memory(ops.rotate(keys, rotation), values, layout, config.heads),
            scale=(config.width // config.heads) ** -0.5,
            reach=config.reach if self.local else None,
            dropout=config.attention_dropout,
        )
        return ops.observe(self.mix_name, mixed)


class _Head:
    """What comes before every task's output layer. Pretraining leaves weights for it."""

    def __init__(self, scope: Scope, config: ModernBertConfig) -> None:
        init = normal(config.init_deviation)
        self.dense = Linear(scope / "dense", config.width, config.width, init, bias=config.head_bias)
        self.norm, self.activation = _norm(scope / "norm", config), config.head_activation

    def __call__(self, ops: Ops, x: Tensor) -> Tensor:
        return self.norm(ops, ops.apply(self.activation, self.dense(ops, x)))


class ModernBertEncoder:
    def __init__(self, root: Scope, config: ModernBertConfig, *, headed: bool) -> None:
        scope = root / "encoder"
        self.width, self.head_init = config.width, normal(config.init_deviation)
        self.words = Embedding(scope / "embeddings" / "words", config.vocab_size, self.width, self.head_init)
        self.words_norm = _norm(scope / "embeddings" / "norm", config)
        self.blocks = [
            _Block(scope / "blocks" / number, config, number) for number in range(len(config.local))
        ]
        self.norm = _norm(scope / "norm", config)
        self.head = _Head(root / "head" / "pooler", config) if headed else None
        self.rotaries = {
            local: Rotary(config.local_rotary if local else config.global_rotary, self.width // config.heads)
            for local in sorted(set(config.local))
        }
        self.config = config

    def tokens(self, ops: Ops, tokens: Tokens) -> Tensor:
        return self._finish(ops, self._run(ops, tokens, first_only=False))

    def sentences(self, ops: Ops, tokens: Tokens) -> Tensor:
        x = self._run(ops, tokens, first_only=self.config.pooling == "cls")
        return self._finish(ops, x if self.config.pooling == "cls" else ops.mean_pool(x, tokens.layout))

    def _finish(self, ops: Ops, x: Tensor) -> Tensor:
        return self.head(ops, x) if self.head else x

    def _run(self, ops: Ops, tokens: Tokens, *, first_only: bool) -> Tensor:
        layout = tokens.layout
        rotations = {local: rotary(ops, layout.positions) for local, rotary in self.rotaries.items()}
        x = ops.dropout(self.words_norm(ops, self.words(ops, tokens.ids)), self.config.dropout)
        *earlier, last = (partial(block, ops, layout, rotations[block.local]) for block in self.blocks)
        for block in earlier:
            x = ops.recomputed(block, x)
        return self.norm(ops, last(x, first_only=first_only))
