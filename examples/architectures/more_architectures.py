"""Two architectures: a gated CNN that trains from scratch, and ELECTRA, which loads published checkpoints."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from wenxin_x import extend
from wenxin_x.extend import Embedding, LayerNorm, Linear, Ops, Preset, Scope, Tensor, Tokens, glorot, normal


@dataclass(frozen=True, kw_only=True)
class GatedCnnConfig(extend.ArchitectureConfig):
    width: int = 64
    layers: int = 2


class GatedCnnEncoder:
    def __init__(self, scope: Scope, config: GatedCnnConfig) -> None:
        self.width, self.head_init, self.dropout = config.width, glorot, config.dropout
        self.words = Embedding(scope / "words", config.vocab_size, config.width, normal(0.3))
        self.blocks = [
            Linear(scope / "blocks" / n, 3 * self.width, 2 * self.width) for n in range(config.layers)
        ]

    def tokens(self, ops: Ops, tokens: Tokens) -> Tensor:
        x = ops.dropout(self.words(ops, tokens.ids), self.dropout)
        for block in self.blocks:
            value, gate = ops.split(block(ops, ops.neighbours(x, tokens.layout, 3)), [self.width] * 2, 1)
            x = x + value * ops.apply("sigmoid", gate)
        return x

    def sentences(self, ops: Ops, tokens: Tokens) -> Tensor:
        return ops.max_pool(self.tokens(ops, tokens), tokens.layout)


class GatedCnn(extend.Architecture):
    config = GatedCnnConfig
    preset = Preset(config=GatedCnnConfig(), head_dropout=0.1, learning_rate=5e-3)

    def encoder(self, root: Scope, config: GatedCnnConfig, *, pooled: bool) -> GatedCnnEncoder:
        return GatedCnnEncoder(root / "encoder", config)


@dataclass(frozen=True, kw_only=True)
class ElectraConfig(extend.ArchitectureConfig):
    """Under the names that its config.json uses."""

    embedding_size: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    max_position_embeddings: int
    type_vocab_size: int
    layer_norm_eps: float


class ElectraBlock:
    def __init__(self, scope: Scope, config: ElectraConfig) -> None:
        width, heads, self.dropout = config.hidden_size, config.num_attention_heads, config.dropout
        sizes = {"heads": heads, "head_width": width // heads}
        self.attention = extend.Attention(scope / "attention", width, glorot, dropout=self.dropout, **sizes)
        self.expand = Linear(scope / "expand", width, config.intermediate_size)
        self.contract = Linear(scope / "contract", config.intermediate_size, width)
        self.norms = [LayerNorm(scope / name, width, config.layer_norm_eps) for name in ("first", "second")]

    def __call__(self, ops: Ops, x: Tensor, tokens: Tokens) -> Tensor:
        mixed = self.attention(ops, x, tokens.layout, self.attention.remember(ops, x, tokens.layout))
        x = self.norms[0](ops, x + ops.dropout(mixed, self.dropout))
        fed = self.contract(ops, ops.apply("gelu", self.expand(ops, x)))
        return self.norms[1](ops, x + ops.dropout(fed, self.dropout))


class ElectraEncoder:
    def __init__(self, root: Scope, config: ElectraConfig, *, pooled: bool) -> None:
        self.width, self.head_init, self.dropout = config.hidden_size, normal(0.02), config.dropout
        scope, narrow = root / "encoder" / "embeddings", config.embedding_size
        self.words = Embedding(scope / "words", config.vocab_size, narrow, glorot)
        self.positions = Embedding(scope / "positions", config.max_position_embeddings, narrow, glorot)
        self.segments = Embedding(scope / "segments", config.type_vocab_size, narrow, glorot)
        self.norm = LayerNorm(scope / "norm", narrow, config.layer_norm_eps)
        self.widen = Linear(scope / "widen", narrow, self.width) if narrow != self.width else None
        self.blocks = [
            ElectraBlock(root / "encoder" / "blocks" / n, config) for n in range(config.num_hidden_layers)
        ]
        self.pooler = Linear(root / "head" / "pooler", self.width, self.width) if pooled else None

    def tokens(self, ops: Ops, tokens: Tokens) -> Tensor:
        x = self.words(ops, tokens.ids) + self.positions(ops, tokens.layout.positions)
        x = ops.dropout(self.norm(ops, x + self.segments(ops, tokens.segments)), self.dropout)
        x = self.widen(ops, x) if self.widen else x
        for block in self.blocks:
            x = block(ops, x, tokens)
        return x

    def sentences(self, ops: Ops, tokens: Tokens) -> Tensor:
        first = ops.first_tokens(self.tokens(ops, tokens), tokens.layout)
        return ops.apply("gelu", self.pooler(ops, first)) if self.pooler else first


class Electra(extend.Architecture):
    config = ElectraConfig
    serves = ("sentences", "tokens", "pair_tokens")
    model_types = ("electra",)

    def encoder(self, root: Scope, config: ElectraConfig, *, pooled: bool) -> ElectraEncoder:
        return ElectraEncoder(root, config, pooled=pooled)

    def longest_row(self, config: ElectraConfig) -> int:
        return config.max_position_embeddings

    def segments(self, config: ElectraConfig) -> int:
        return config.type_vocab_size

    def read_config(self, foreign: Mapping[str, Any], weight_names: Collection[str]) -> ElectraConfig:
        sizes = {name: foreign[name] for name in ("vocab_size", *ElectraConfig.__annotations__)}
        return ElectraConfig(dropout=foreign["hidden_dropout_prob"], **sizes)

    def layer_names(self, config: ElectraConfig, model_type: str, task_class: str | None) -> dict[str, str]:
        outputs = {"TokenClassification": "classifier", "QuestionAnswering": "qa_outputs"}
        block = {f"attention.{part}": f"attention.self.{part}" for part in ("query", "key", "value")}
        block |= {"attention.output": "attention.output.dense", "first": "attention.output.LayerNorm"}
        block |= {"expand": "intermediate.dense", "contract": "output.dense", "second": "output.LayerNorm"}
        return {
            "encoder.embeddings.words": "embeddings.word_embeddings",
            "encoder.embeddings.positions": "embeddings.position_embeddings",
            "encoder.embeddings.segments": "embeddings.token_type_embeddings",
            "encoder.embeddings.norm": "embeddings.LayerNorm",
            "encoder.embeddings.widen": "embeddings_project",
            **{f"encoder.blocks.#.{ours}": f"encoder.layer.#.{theirs}" for ours, theirs in block.items()},
            "head.pooler": "classifier.dense",
            "head.output": outputs.get(task_class or "", "classifier.out_proj"),
        }
