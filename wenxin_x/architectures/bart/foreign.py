"""Hugging Face's configs and weight names for BART."""

from collections.abc import Mapping
from typing import Any

from wenxin_x.architectures.bart.network import BartConfig
from wenxin_x.architectures.base import our_activation, their_activation
from wenxin_x.errors import ConfigError

# Our field, their key, and its value where a config leaves it out.
_KEYS = (
    ("vocab_size", "vocab_size", 50265),
    ("width", "d_model", 1024),
    ("layers", "encoder_layers", 12),
    ("heads", "encoder_attention_heads", 16),
    ("inner_width", "encoder_ffn_dim", 4096),
    ("decoder_layers", "decoder_layers", 12),
    ("decoder_heads", "decoder_attention_heads", 16),
    ("decoder_inner_width", "decoder_ffn_dim", 4096),
    ("positions", "max_position_embeddings", 1024),
    ("scaled_words", "scale_embedding", False),
    ("start_id", "decoder_start_token_id", 2),
    ("init_deviation", "init_std", 0.02),
    ("dropout", "dropout", 0.1),
    ("attention_dropout", "attention_dropout", 0.0),
    ("activation_dropout", "activation_dropout", 0.0),
)
_PROJECTIONS = {"query": "q_proj", "key": "k_proj", "value": "v_proj", "output": "out_proj"}


def read_bart(config: Mapping[str, Any], output_bias: tuple[float, ...]) -> BartConfig:
    if not config.get("tie_word_embeddings", True) or config.get("is_decoder"):
        raise ConfigError(
            "it is a BART without an encoder, or with several tables of words, which is not supported.\n"
            "Fix: use one whose tie_word_embeddings is on and whose is_decoder is off."
        )
    sizes: dict[str, Any] = {
        ours: usual if config.get(theirs) is None else config[theirs] for ours, theirs, usual in _KEYS
    }
    activation = our_activation(config.get("activation_function", "gelu"))
    return BartConfig(**sizes, activation=activation, output_bias=output_bias)


def write_bart(body: BartConfig) -> dict[str, Any]:
    return {
        "model_type": "bart",
        "architectures": ["BartForConditionalGeneration"],
        "is_encoder_decoder": True,
        "activation_function": their_activation(body.activation),
        **{theirs: getattr(body, ours) for ours, theirs, _ in _KEYS},
    }


def bart_layers() -> dict[str, str]:
    layers = {"words": "shared"}
    for side in ("encoder", "decoder"):
        ours, theirs = f"{side}.blocks.#", f"{side}.layers.#"
        layers |= {
            f"{side}.embeddings.positions": f"{side}.embed_positions",
            f"{side}.embeddings.norm": f"{side}.layernorm_embedding",
            f"{ours}.expand": f"{theirs}.fc1",
            f"{ours}.contract": f"{theirs}.fc2",
            f"{ours}.output_norm": f"{theirs}.final_layer_norm",
        }
        for name, module in (("attention", "self_attn"), ("cross", "encoder_attn")):
            layers[f"{ours}.{name}_norm"] = f"{theirs}.{module}_layer_norm"
            layers |= {
                f"{ours}.{name}.{part}": f"{theirs}.{module}.{own}" for part, own in _PROJECTIONS.items()
            }
    return layers
