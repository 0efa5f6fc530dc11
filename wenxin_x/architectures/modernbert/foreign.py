"""Hugging Face's config and weight names for ModernBERT."""

from collections.abc import Mapping
from typing import Any

from wenxin_x.architectures.base import our_activation, require_supported, their_activation
from wenxin_x.architectures.modernbert.network import ModernBertConfig
from wenxin_x.architectures.rotary import read_rotary

LAYER_NAMES = {
    "encoder.embeddings.words": "embeddings.tok_embeddings",
    "encoder.embeddings.norm": "embeddings.norm",
    "encoder.blocks.#.attention_norm": "layers.#.attn_norm",
    "encoder.blocks.#.attention.query_key_value": "layers.#.attn.Wqkv",
    "encoder.blocks.#.attention.output": "layers.#.attn.Wo",
    "encoder.blocks.#.feed_forward_norm": "layers.#.mlp_norm",
    "encoder.blocks.#.feed_forward.expand": "layers.#.mlp.Wi",
    "encoder.blocks.#.feed_forward.contract": "layers.#.mlp.Wo",
    "encoder.norm": "final_norm",
    "head.pooler.dense": "head.dense",
    "head.pooler.norm": "head.norm",
    "head.output": "classifier",
}

# Our field, their key, and what Transformers takes where a file leaves it out.
_SAME = (
    ("vocab_size", "vocab_size", 50368),
    ("width", "hidden_size", 768),
    ("heads", "num_attention_heads", 12),
    ("inner_width", "intermediate_size", 1152),
    ("positions", "max_position_embeddings", 8192),
    ("epsilon", "norm_eps", 1e-5),
    ("init_deviation", "initializer_range", 0.02),
    ("norm_bias", "norm_bias", False),
    ("attention_bias", "attention_bias", False),
    ("inner_bias", "mlp_bias", False),
    ("head_bias", "classifier_bias", False),
    ("dropout", "embedding_dropout", 0.0),
    ("attention_dropout", "attention_dropout", 0.0),
    ("inner_dropout", "mlp_dropout", 0.0),
    ("pooling", "classifier_pooling", "cls"),
)
_GLOBAL, _LOCAL = _LAYER_TYPES = "full_attention", "sliding_attention"


def read_config(foreign: Mapping[str, Any]) -> ModernBertConfig:
    same: dict[str, Any] = {ours: foreign.get(theirs, usual) for ours, theirs, usual in _SAME}
    require_supported("classifier_pooling", same["pooling"], ("cls", "mean"))
    layers, period = foreign.get("num_hidden_layers", 22), foreign.get("global_attn_every_n_layers", 3)
    kinds = foreign.get("layer_types") or [_LOCAL if number % period else _GLOBAL for number in range(layers)]
    for kind in kinds:
        require_supported("layer type", kind, _LAYER_TYPES)

    def rotary(kind: str, theta: float) -> dict[str, Any]:
        given = ((foreign.get("rope_parameters") or {}).get(kind) or {}) | (foreign.get("rope_scaling") or {})
        return read_rotary({"rope_parameters": given, "max_position_embeddings": same["positions"]}, theta)

    global_theta = foreign.get("global_rope_theta") or 160_000.0
    return ModernBertConfig(
        **same,
        local=tuple(kind == _LOCAL for kind in kinds[:layers]),
        reach=foreign.get("local_attention", 128) // 2,
        global_rotary=rotary(_GLOBAL, global_theta),
        local_rotary=rotary(_LOCAL, foreign.get("local_rope_theta", 10_000.0) or global_theta),
        activation=our_activation(foreign.get("hidden_activation", "gelu")),
        head_activation=our_activation(foreign.get("classifier_activation", "gelu")),
    )


def write_config(body: ModernBertConfig) -> dict[str, Any]:
    """Layer types and rotary positions are written twice, since Transformers 4 reads other keys than 5."""
    period = next(
        (number for number, local in enumerate(body.local) if number and not local), len(body.local)
    )
    return {theirs: getattr(body, ours) for ours, theirs, _ in _SAME} | {
        "model_type": "modernbert",
        "num_hidden_layers": len(body.local),
        "layer_types": [_LOCAL if local else _GLOBAL for local in body.local],
        "global_attn_every_n_layers": period,
        "local_attention": 2 * body.reach,
        "rope_parameters": {_GLOBAL: dict(body.global_rotary), _LOCAL: dict(body.local_rotary)},
        "global_rope_theta": body.global_rotary["rope_theta"],
        "local_rope_theta": body.local_rotary["rope_theta"],
        "hidden_activation": their_activation(body.activation),
        "classifier_activation": their_activation(body.head_activation),
    }
