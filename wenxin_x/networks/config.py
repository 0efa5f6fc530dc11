"""Everything needed to rebuild a network. It is stored in a model folder, so fields are only ever added."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, TypeAlias

from wenxin_x.networks.primitives import Function

Head: TypeAlias = Literal["label", "labels", "score", "ranking", "tags", "span", "text"]


@dataclass(frozen=True, slots=True, kw_only=True)
class TransformerConfig:
    """BERT and its relatives: ERNIE, RoBERTa, XLM-R and DistilBERT."""

    kind: Literal["transformer"] = "transformer"
    vocab_size: int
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
    dropout: float = 0.1
    attention_dropout: float = 0.1


@dataclass(frozen=True, slots=True, kw_only=True)
class T5Config:
    kind: Literal["t5"] = "t5"
    vocab_size: int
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
    dropout: float = 0.1


@dataclass(frozen=True, slots=True, kw_only=True)
class ScratchConfig:
    """The networks that need no pretrained weights."""

    kind: Literal["bow", "cnn", "lstm", "seq2seq"]
    vocab_size: int
    embedding_width: int
    width: int
    dropout: float
    filter_sizes: tuple[int, ...] = ()
    start_id: int = 0  # the decoder's first input


BodyConfig: TypeAlias = TransformerConfig | T5Config | ScratchConfig


@dataclass(frozen=True, slots=True, kw_only=True)
class NetworkConfig:
    body: BodyConfig
    head: Head
    outputs: int  # labels, or the size of the target vocabulary
    head_dropout: float = 0.1
    towers: bool = False  # a pair's texts are encoded apart, by one shared encoder
    crf: bool = False
    class_weights: tuple[float, ...] = ()

    def with_dropout(self, rate: float) -> "NetworkConfig":
        body = replace(self.body, dropout=rate)
        if isinstance(body, TransformerConfig):
            body = replace(body, attention_dropout=rate)
        return replace(self, body=body, head_dropout=rate)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "NetworkConfig":
        bodies: dict[str, type[BodyConfig]] = {"transformer": TransformerConfig, "t5": T5Config}
        body = bodies.get(stored["body"]["kind"], ScratchConfig)(**_with_tuples(stored["body"]))
        return cls(**{**_with_tuples(stored), "body": body})


def _with_tuples(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()}
