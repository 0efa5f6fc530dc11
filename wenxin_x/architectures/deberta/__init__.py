"""DeBERTa-v3, whose model type is deberta-v2."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from typing import Any

from wenxin_x.architectures.base import NetworkConfig, our_activation, require_supported, their_activation
from wenxin_x.architectures.bert import Bert
from wenxin_x.architectures.bert import foreign as theirs
from wenxin_x.architectures.bert.network import TransformerConfig
from wenxin_x.architectures.deberta.network import DebertaConfig, DebertaEncoder
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.errors import ConfigError
from wenxin_x.networks import Encoder, Scope

_DEFAULTS = theirs.BERT_DEFAULTS | {
    "hidden_size": 1536,
    "num_hidden_layers": 24,
    "num_attention_heads": 24,
    "intermediate_size": 6144,
    "type_vocab_size": 0,
    "layer_norm_eps": 1e-7,
}
_LAYER_NAMES = theirs.LAYER_NAMES["bert"] | {
    "encoder.distances": "encoder.rel_embeddings",
    "encoder.distances.norm": "encoder.LayerNorm",
    "encoder.blocks.#.attention.query": "encoder.layer.#.attention.self.query_proj",
    "encoder.blocks.#.attention.key": "encoder.layer.#.attention.self.key_proj",
    "encoder.blocks.#.attention.value": "encoder.layer.#.attention.self.value_proj",
    "encoder.blocks.#.attention.distance_query": "encoder.layer.#.attention.self.pos_query_proj",
    "encoder.blocks.#.attention.distance_key": "encoder.layer.#.attention.self.pos_key_proj",
}


def _listed(value: str | list[str] | None) -> list[str]:
    """Older configs join a list with bars."""
    return [each.strip() for each in value.lower().split("|")] if isinstance(value, str) else value or []


def _refuse_rare_layers(given: Mapping[str, Any]) -> None:
    if given.get("conv_kernel_size", 0) > 0:
        raise ConfigError(
            "its conv_kernel_size asks for the convolution of DeBERTa-v2, which is not supported.\n"
            "Fix: use a DeBERTa-v3, such as microsoft/deberta-v3-base."
        )
    width, head_width = given["hidden_size"], given["hidden_size"] // given["num_attention_heads"]
    for key, usual in (
        ("embedding_size", width),
        ("pooler_hidden_size", width),
        ("attention_head_size", head_width),
    ):
        require_supported(key, str(given.get(key, usual)), (str(usual),))


class Deberta(Bert):
    config = DebertaConfig
    model_types = ("deberta-v2",)
    body_prefixes = ("deberta",)
    embeddings = ("encoder.embeddings.", "encoder.distances.")

    def encoder(self, root: Scope, config: Any, *, pooled: bool) -> Encoder:
        return DebertaEncoder(root, config, pooled=pooled)

    def longest_row(self, config: Any) -> int | None:
        return config.positions if config.absolute else None

    def read_config(self, foreign: Mapping[str, Any], weight_names: Collection[str]) -> TransformerConfig:
        given = {**_DEFAULTS, **foreign}
        _refuse_rare_layers(given)
        as_bert = replace(
            theirs.read_bert(given), pooler_activation=our_activation(given.get("pooler_hidden_act", "gelu"))
        )
        relative, distance = given.get("relative_attention", False), given.get("max_relative_positions", -1)
        return DebertaConfig(
            **asdict(as_bert),
            absolute=given.get("position_biased_input", True),
            relative=relative,
            max_distance=distance if distance > 0 else as_bert.positions,
            buckets=max(given.get("position_buckets", -1), 0),
            distance_norm=relative and "layer_norm" in _listed(given.get("norm_rel_ebd")),
            terms=tuple(term for term in ("p2c", "c2p") if term in _listed(given.get("pos_att_type"))),
            shared_projections=given.get("share_att_key", False),
            pooler_dropout=given.get("pooler_dropout", 0.0),
        )

    def layer_names(self, config: Any, model_type: str, task_class: str | None) -> Mapping[str, str]:
        return _LAYER_NAMES | ({"head.output": "qa_outputs"} if task_class == "QuestionAnswering" else {})

    def write_config(
        self, network: NetworkConfig, preprocessor: Preprocessor, task_class: str, tokenizer_class: str
    ) -> dict[str, Any]:
        body: DebertaConfig = network.body
        return theirs.write_bert(body) | {
            "model_type": "deberta-v2",
            "architectures": [f"DebertaV2For{task_class}"],
            "pad_token_id": preprocessor.tokenizer.pad_id,
            "position_biased_input": body.absolute,
            "relative_attention": body.relative,
            "max_relative_positions": body.max_distance,
            "position_buckets": body.buckets or -1,
            "norm_rel_ebd": "layer_norm" if body.distance_norm else "none",
            "pos_att_type": list(body.terms),
            "share_att_key": body.shared_projections,
            "pooler_hidden_act": their_activation(body.pooler_activation),
            "pooler_dropout": body.pooler_dropout,
            "cls_dropout": network.head_dropout,
        }

    def foreign_tensors(self, config: Any, model_type: str, tensors: dict[str, Any]) -> dict[str, Any]:
        return self.with_prefix(tensors, outside=("pooler.", "classifier.", "qa_outputs."))
