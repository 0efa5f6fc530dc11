"""The post-norm Transformer encoder of BERT and its relatives."""

from dataclasses import dataclass
from functools import partial

from wenxin_x.architectures.base import ArchitectureConfig
from wenxin_x.networks import (
    Attention,
    Embedding,
    Function,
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
from wenxin_x.networks.layers import BlockTail


@dataclass(frozen=True, kw_only=True)
class TransformerConfig(ArchitectureConfig):
    """BERT and its relatives: ERNIE, RoBERTa, XLM-R and DistilBERT."""

    kind: str = "transformer"
    width: int
    layers: int
    heads: int
    inner_width: int
    positions: int
    first_position: int = 0  # RoBERTa counts from its pad id + 1
    segments: int = 2  # 0: no segment embedding
    tasks: int = 0  # ERNIE's task embedding
    activation: Function = "gelu"
    pooler_activation: Function = "tanh"
    epsilon: float = 1e-12
    init_deviation: float = 0.02
    attention_dropout: float = 0.1


class Embeddings:
    def __init__(self, scope: Scope, config: TransformerConfig, *, positions: bool = True) -> None:
        def table(name: str, size: int) -> Embedding:
            return Embedding(scope / name, size, config.width, normal(config.init_deviation))

        self.words = table("words", config.vocab_size)
        self.positions = table("positions", config.positions) if positions else None
        self.segments = table("segments", config.segments) if config.segments else None
        self.tasks = table("tasks", config.tasks) if config.tasks else None
        self.norm = LayerNorm(scope / "norm", config.width, config.epsilon)
        self.config = config

    def __call__(self, ops: Ops, tokens: Tokens) -> Tensor:
        x = self.words(ops, tokens.ids)
        if self.positions:
            x = x + self.positions(ops, tokens.layout.positions + self.config.first_position)
        if self.segments:
            x = x + self.segments(ops, tokens.segments)
        if self.tasks:
            x = x + self.tasks(ops, tokens.ids * 0)
        return ops.dropout(self.norm(ops, x), self.config.dropout)


class Block:
    def __init__(self, scope: Scope, config: TransformerConfig, *, joined: bool = False) -> None:
        init = normal(config.init_deviation)
        self.attention = Attention(
            scope / "attention",
            config.width,
            init,
            heads=config.heads,
            head_width=config.width // config.heads,
            dropout=config.attention_dropout,
            joined=joined,
        )
        self.tail = BlockTail(
            LayerNorm(scope / "attention_norm", config.width, config.epsilon),
            Linear(scope / "expand", config.width, config.inner_width, init),
            config.activation,
            Linear(scope / "contract", config.inner_width, config.width, init),
            LayerNorm(scope / "output_norm", config.width, config.epsilon),
            config.dropout,
            (scope / "activation").name,
        )
        self.config = config

    def __call__(self, ops: Ops, x: Tensor, layout: Layout, *, first_only: bool = False) -> Tensor:
        if not first_only:
            return self._finish(ops, x, self.attention.among(ops, x, layout))
        memory = self.attention.remember(ops, x, layout)
        return self.attend(ops, ops.first_tokens(x, layout), layout.one_a_row(), memory)

    def biased(self, ops: Ops, layout: Layout, x: Tensor, bias: Tensor) -> Tensor:
        """Run the block with `bias`, [heads, longest, longest], added to attention's scores."""
        return self._finish(ops, x, self.attention.among(ops, x, layout, bias))

    def attend(
        self, ops: Ops, x: Tensor, layout: Layout, memory: Memory, bias: Tensor | None = None
    ) -> Tensor:
        """Run the block on tokens that attend to `memory`, which need not be their own."""
        return self._finish(ops, x, self.attention(ops, x, layout, memory, bias=bias))

    def _finish(self, ops: Ops, x: Tensor, attended: Tensor) -> Tensor:
        return ops.finish_block(self.tail, x, attended)


class TransformerEncoder:
    def __init__(self, root: Scope, config: TransformerConfig, *, pooled: bool) -> None:
        self.width, self.head_init = config.width, normal(config.init_deviation)
        self.embeddings = self._embeddings(root / "encoder" / "embeddings", config)
        self.blocks = [
            # The last may need the queries of first tokens alone.
            self._block(root / "encoder" / "blocks" / number, config, joined=number < config.layers - 1)
            for number in range(config.layers)
        ]
        # The pooler belongs to the head: many checkpoints have none, and token heads use none.
        self.pooler = (
            Linear(root / "head" / "pooler", self.width, self.width, self.head_init) if pooled else None
        )
        self.config = config

    def _embeddings(self, scope: Scope, config: TransformerConfig) -> Embeddings:
        return Embeddings(scope, config)

    def _block(self, scope: Scope, config: TransformerConfig, *, joined: bool) -> Block:
        return Block(scope, config, joined=joined)

    def tokens(self, ops: Ops, tokens: Tokens) -> Tensor:
        return self._run(ops, tokens, first_only=False)

    def sentences(self, ops: Ops, tokens: Tokens) -> Tensor:
        first = self._run(ops, tokens, first_only=True)
        return ops.apply(self.config.pooler_activation, self.pooler(ops, first)) if self.pooler else first

    def _run(self, ops: Ops, tokens: Tokens, *, first_only: bool) -> Tensor:
        x = self.embeddings(ops, tokens)
        for block in self.blocks[:-1]:
            x = ops.recomputed(partial(block, ops, layout=tokens.layout), x)
        # Past the last attention, the other tokens cannot change a sentence's vector.
        return self.blocks[-1](ops, x, tokens.layout, first_only=first_only)
