"""Hugging Face's configs and weight names for Llama and its relatives."""

from collections.abc import Mapping
from typing import Any

from wenxin_x.architectures.base import our_activation, require_supported, their_activation
from wenxin_x.architectures.llama.network import LlamaConfig
from wenxin_x.architectures.rotary import read_rotary
from wenxin_x.errors import ConfigError

# What Transformers takes for the keys that a config leaves out, and its name for each model type's classes.
_QWEN = {"max_position_embeddings": 32768, "sliding_window": 4096, "max_window_layers": 28}
_ERNIE = {
    "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-5,
    "rope_theta": 5e5,
    "num_key_value_heads": 2,
}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "llama": {"max_position_embeddings": 2048},
    "qwen2": _QWEN,
    "qwen3": _QWEN | {"head_dim": 128},
    "ernie4_5": _ERNIE | {"head_dim": 128, "tie_word_embeddings": True},
}
CLASS_NAMES = {"llama": "Llama", "qwen2": "Qwen2", "qwen3": "Qwen3", "ernie4_5": "Ernie4_5"}
_FULL, _SLIDING = "full_attention", "sliding_attention"
_SIZES = {
    "vocab_size": "vocab_size",
    "width": "hidden_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
    "inner_width": "intermediate_size",
    "positions": "max_position_embeddings",
}

_BLOCK = {
    "attention_norm": "input_layernorm",
    "attention.query": "self_attn.q_proj",
    "attention.key": "self_attn.k_proj",
    "attention.value": "self_attn.v_proj",
    "attention.output": "self_attn.o_proj",
    "attention.query_norm": "self_attn.q_norm",
    "attention.key_norm": "self_attn.k_norm",
    "feed_forward_norm": "post_attention_layernorm",
    "feed_forward.gate": "mlp.gate_proj",
    "feed_forward.expand": "mlp.up_proj",
    "feed_forward.contract": "mlp.down_proj",
}
HEAD_NAMES = {"decoder.output": "lm_head", "head.output": "score"}
LAYER_NAMES = {
    "encoder.words": "embed_tokens",
    **{f"encoder.blocks.#.{ours}": f"layers.#.{theirs}" for ours, theirs in _BLOCK.items()},
    "encoder.norm": "norm",
    **HEAD_NAMES,
}


def read_llama(foreign: Mapping[str, Any]) -> LlamaConfig:
    kind = foreign["model_type"]
    config = _DEFAULTS[kind] | dict(foreign)
    if quantised := config.get("quantization_config"):
        raise ConfigError(
            f"its weights are quantised ({quantised.get('quant_method', 'quantization_config')}).\n"
            "Fix: use the model's float32, float16 or bfloat16 checkpoint."
        )
    heads, is_ernie = config["num_attention_heads"], kind == "ernie4_5"
    key_heads = config.get("num_key_value_heads") or heads
    if heads % key_heads:
        raise ConfigError(
            f"its {heads} heads cannot be shared among {key_heads} key heads.\n"
            "Fix: use the configuration that was saved with these weights."
        )
    bias = bool(config.get("use_bias" if is_ernie else "attention_bias"))
    windowed = _windowed_layers(config)
    return LlamaConfig(
        model_type=kind,
        **{ours: config[theirs] for ours, theirs in _SIZES.items()},
        key_heads=key_heads,
        head_width=config.get("head_dim") or config["hidden_size"] // heads,
        rotary=read_rotary(config, 10_000.0),
        interleaved=is_ernie,
        activation=our_activation(config.get("hidden_act", "silu")),
        projection_bias=bias or kind == "qwen2",
        output_bias=bias and kind != "qwen2",
        feed_forward_bias=bias if is_ernie else kind == "llama" and bool(config.get("mlp_bias")),
        head_norm=kind == "qwen3",
        window=config["sliding_window"] if windowed else None,
        windowed_layers=windowed,
        tied_output=bool(config.get("tie_word_embeddings")),
        epsilon=config.get("rms_norm_eps", 1e-6),
        deviation=config.get("initializer_range", 0.02),
        dropout=0.0 if is_ernie else config.get("attention_dropout") or 0.0,
    )


def _windowed_layers(config: Mapping[str, Any]) -> tuple[int, ...]:
    if not ("max_window_layers" in config and config.get("use_sliding_window") and config["sliding_window"]):
        return ()
    if not (types := config.get("layer_types")):
        return tuple(range(config["max_window_layers"], config["num_hidden_layers"]))
    for each in types:
        require_supported("layer_types", each, (_FULL, _SLIDING))
    return tuple(number for number, each in enumerate(types) if each == _SLIDING)


def write_llama(body: LlamaConfig) -> dict[str, Any]:
    config = {
        "model_type": body.model_type,
        **{theirs: getattr(body, ours) for ours, theirs in _SIZES.items()},
        "num_key_value_heads": body.key_heads,
        "head_dim": body.head_width,
        "hidden_act": their_activation(body.activation),
        # The older spelling, which every release of Transformers and most other engines read.
        "rope_theta": body.rotary["rope_theta"],
        "tie_word_embeddings": body.tied_output,
        "rms_norm_eps": body.epsilon,
        "initializer_range": body.deviation,
        "attention_dropout": body.dropout,
    }
    if body.rotary.get("rope_type", "default") != "default":
        config["rope_scaling"] = {name: value for name, value in body.rotary.items() if name != "rope_theta"}
    config |= {
        "llama": {"attention_bias": body.output_bias, "mlp_bias": body.feed_forward_bias},
        "qwen3": {"attention_bias": body.output_bias},
        "ernie4_5": {"use_bias": body.output_bias},
    }.get(body.model_type, {})
    if body.window:
        types = [_SLIDING if number in body.windowed_layers else _FULL for number in range(body.layers)]
        config |= {"use_sliding_window": True, "sliding_window": body.window, "layer_types": types}
    return config
