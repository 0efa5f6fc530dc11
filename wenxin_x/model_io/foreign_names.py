"""Hugging Face's names for our parameters."""

from collections.abc import Mapping
from typing import NamedTuple

from wenxin_x.networks.config import Head

# Our layer's path to theirs; # stands for the block's number.
_BERT = {
    "encoder.embeddings.words": "embeddings.word_embeddings",
    "encoder.embeddings.positions": "embeddings.position_embeddings",
    "encoder.embeddings.segments": "embeddings.token_type_embeddings",
    "encoder.embeddings.tasks": "embeddings.task_type_embeddings",
    "encoder.embeddings.norm": "embeddings.LayerNorm",
    "encoder.blocks.#.attention.query": "encoder.layer.#.attention.self.query",
    "encoder.blocks.#.attention.key": "encoder.layer.#.attention.self.key",
    "encoder.blocks.#.attention.value": "encoder.layer.#.attention.self.value",
    "encoder.blocks.#.attention.output": "encoder.layer.#.attention.output.dense",
    "encoder.blocks.#.attention_norm": "encoder.layer.#.attention.output.LayerNorm",
    "encoder.blocks.#.expand": "encoder.layer.#.intermediate.dense",
    "encoder.blocks.#.contract": "encoder.layer.#.output.dense",
    "encoder.blocks.#.output_norm": "encoder.layer.#.output.LayerNorm",
    "head.pooler": "pooler.dense",
    "head.output": "classifier",
}
_ROBERTA = _BERT | {"head.pooler": "classifier.dense"}
_DISTILBERT = _BERT | {
    "encoder.blocks.#.attention.query": "transformer.layer.#.attention.q_lin",
    "encoder.blocks.#.attention.key": "transformer.layer.#.attention.k_lin",
    "encoder.blocks.#.attention.value": "transformer.layer.#.attention.v_lin",
    "encoder.blocks.#.attention.output": "transformer.layer.#.attention.out_lin",
    "encoder.blocks.#.attention_norm": "transformer.layer.#.sa_layer_norm",
    "encoder.blocks.#.expand": "transformer.layer.#.ffn.lin1",
    "encoder.blocks.#.contract": "transformer.layer.#.ffn.lin2",
    "encoder.blocks.#.output_norm": "transformer.layer.#.output_layer_norm",
    "head.pooler": "pre_classifier",
}
_ENCODERS = {
    "bert": _BERT,
    "ernie": _BERT,
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "distilbert": _DISTILBERT,
}
MODEL_TYPES = (*_ENCODERS, "t5")
# A checkpoint with a head keeps its encoder under one of these.
ENCODER_PREFIXES = ("bert.", "ernie.", "roberta.", "distilbert.")


def _t5_layers(*, gated: bool) -> dict[str, str]:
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


class ForeignName(NamedTuple):
    name: str  # without an encoder prefix
    transposed: bool


def layer_names(model_type: str, head: Head, *, gated: bool = False) -> Mapping[str, str]:
    if model_type == "t5":
        return _t5_layers(gated=gated)
    layers = _ENCODERS[model_type]
    if head == "span":
        return layers | {"head.output": "qa_outputs"}
    if layers is _ROBERTA and head != "tags":
        return layers | {"head.output": "classifier.out_proj"}
    return layers


def foreign_name(name: str, layers: Mapping[str, str]) -> ForeignName | None:
    """Return None for a parameter that Hugging Face's model does not have."""
    *path, kind = name.split(".")
    layer = layers.get(".".join("#" if part.isdigit() else part for part in path))
    if layer is None:
        return None
    layer = layer.replace("#", next(filter(str.isdigit, path), ""))
    return ForeignName(f"{layer}.{'bias' if kind == 'bias' else 'weight'}", transposed=kind == "weight")
