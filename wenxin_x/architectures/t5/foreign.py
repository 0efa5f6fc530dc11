"""Hugging Face's configs and weight names for T5."""

from collections.abc import Mapping
from typing import Any

from wenxin_x.architectures.base import our_activation, their_activation
from wenxin_x.architectures.t5.network import T5Config


def read_t5(config: Mapping[str, Any], has_output_table: bool) -> T5Config:
    projection = config.get("feed_forward_proj", "relu")
    # The original T5 scales its output and ties it to the embedding; version 1.1 does neither.
    scaled = config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True))
    return T5Config(
        vocab_size=config["vocab_size"],
        width=config["d_model"],
        layers=config["num_layers"],
        decoder_layers=config.get("num_decoder_layers") or config["num_layers"],
        heads=config["num_heads"],
        head_width=config["d_kv"],
        inner_width=config["d_ff"],
        activation=our_activation(
            "gelu_new" if projection == "gated-gelu" else projection.removeprefix("gated-")
        ),
        gated=projection.startswith("gated-"),
        tied_output=scaled or not has_output_table,
        scaled_output=scaled,
        buckets=config.get("relative_attention_num_buckets", 32),
        max_distance=config.get("relative_attention_max_distance", 128),
        start_id=config.get("decoder_start_token_id") or 0,
        epsilon=config.get("layer_norm_epsilon", 1e-6),
        dropout=config.get("dropout_rate", 0.1),
    )


def read_mt5(config: Mapping[str, Any], has_output_table: bool) -> T5Config:
    # Transformers 5 writes tie_word_embeddings as true into every mT5's config, and reads it from none.
    return read_t5(
        {"feed_forward_proj": "gated-gelu", **config, "scale_decoder_outputs": False}, has_output_table
    )


def write_t5(body: T5Config) -> dict[str, Any]:
    projection = ("gated-" if body.gated else "") + their_activation(body.activation)
    return {
        "model_type": "t5",
        "architectures": ["T5ForConditionalGeneration"],
        "is_encoder_decoder": True,
        "vocab_size": body.vocab_size,
        "d_model": body.width,
        "d_kv": body.head_width,
        "d_ff": body.inner_width,
        "num_layers": body.layers,
        "num_decoder_layers": body.decoder_layers,
        "num_heads": body.heads,
        "feed_forward_proj": "gated-gelu" if projection == "gated-gelu_new" else projection,
        # In T5's configs this one key has always meant both tied and scaled.
        "tie_word_embeddings": body.scaled_output,
        "relative_attention_num_buckets": body.buckets,
        "relative_attention_max_distance": body.max_distance,
        "layer_norm_epsilon": body.epsilon,
        "dropout_rate": body.dropout,
    }


def t5_layers(*, gated: bool) -> dict[str, str]:
    layers = {"words": "shared", "decoder.output": "lm_head"}
    for side, attentions in (("encoder", ["attention"]), ("decoder", ["attention", "cross"])):
        ours, theirs = f"{side}.blocks.#", f"{side}.block.#.layer"
        layers[f"{side}.norm"] = f"{side}.final_layer_norm"
        layers[f"{side}.position_bias"] = f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias"
        for number, name in enumerate(attentions):
            module = f"{theirs}.{number}.{'EncDec' if name == 'cross' else 'Self'}Attention"
            layers[f"{ours}.{name}_norm"] = f"{theirs}.{number}.layer_norm"
            layers |= {
                f"{ours}.{name}.{part}": f"{module}.{part[0]}" for part in ("query", "key", "value", "output")
            }
        dense = f"{theirs}.{len(attentions)}.DenseReluDense"
        layers[f"{ours}.feed_forward.norm"] = f"{theirs}.{len(attentions)}.layer_norm"
        layers[f"{ours}.feed_forward.expand"] = f"{dense}.wi_0" if gated else f"{dense}.wi"
        layers[f"{ours}.feed_forward.gate"] = f"{dense}.wi_1"
        layers[f"{ours}.feed_forward.contract"] = f"{dense}.wo"
    return layers
