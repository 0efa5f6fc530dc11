"""ELECTRA: BERT's encoder, whose embeddings may be narrower than its layers."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.architectures.bert import Bert
from wenxin_x.architectures.bert import foreign as theirs
from wenxin_x.architectures.bert.network import Embeddings, TransformerConfig, TransformerEncoder
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.errors import ConfigError
from wenxin_x.networks import Encoder, Linear, Ops, Scope, Tensor, Tokens, normal

_DEFAULTS = theirs.BERT_DEFAULTS | {
    "embedding_size": 128,
    "hidden_size": 256,
    "num_attention_heads": 4,
    "intermediate_size": 1024,
}
_LAYER_NAMES = theirs.ROBERTA | {"encoder.embeddings.widen": "embeddings_project"}
_OUTPUTS = {"QuestionAnswering": "qa_outputs", "TokenClassification": "classifier"}


@dataclass(frozen=True, kw_only=True)
class ElectraConfig(TransformerConfig):
    kind: str = "electra"
    embedding_width: int


class _NarrowEmbeddings(Embeddings):
    def __init__(self, scope: Scope, config: ElectraConfig) -> None:
        super().__init__(scope, replace(config, width=config.embedding_width))
        self.widen = Linear(
            scope / "widen", config.embedding_width, config.width, normal(config.init_deviation)
        )

    def __call__(self, ops: Ops, tokens: Tokens) -> Tensor:
        return self.widen(ops, super().__call__(ops, tokens))


class ElectraEncoder(TransformerEncoder):
    def _embeddings(self, scope: Scope, config: Any) -> Embeddings:
        return (Embeddings if config.embedding_width == config.width else _NarrowEmbeddings)(scope, config)


class Electra(Bert):
    config = ElectraConfig
    model_types = ("electra",)

    def encoder(self, root: Scope, config: TransformerConfig, *, pooled: bool) -> Encoder:
        return ElectraEncoder(root, config, pooled=pooled)

    def learning_rate(self, config: ElectraConfig, usual: float) -> float:
        return max(usual, 1e-4) if config.width <= 256 else usual  # the small model hardly moves at BERT's

    def read_config(self, foreign: Mapping[str, Any], weight_names: Collection[str]) -> ElectraConfig:
        if foreign.get("is_decoder"):
            raise ConfigError("its is_decoder is set, which is not supported.\nFix: use an ELECTRA encoder.")
        given = {**_DEFAULTS, **foreign}
        as_bert = replace(super().read_config(given, weight_names), pooler_activation="gelu")
        return ElectraConfig(**asdict(as_bert), embedding_width=given["embedding_size"])

    def layer_names(self, config: Any, model_type: str, task_class: str | None) -> Mapping[str, str]:
        return _LAYER_NAMES | {"head.output": _OUTPUTS.get(task_class or "", "classifier.out_proj")}

    def write_config(
        self, network: NetworkConfig, preprocessor: Preprocessor, task_class: str, tokenizer_class: str
    ) -> dict[str, Any]:
        return super().write_config(network, preprocessor, task_class, tokenizer_class) | {
            "model_type": "electra",
            "architectures": [f"ElectraFor{task_class}"],
            "embedding_size": network.body.embedding_width,
        }
