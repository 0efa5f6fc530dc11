"""Hugging Face's configs, translated into ours."""

from collections.abc import Mapping
from typing import Any

from wenxin_x.data.task import Family
from wenxin_x.errors import ConfigError
from wenxin_x.model_io.foreign_names import MODEL_TYPES
from wenxin_x.networks.config import T5Config, TransformerConfig
from wenxin_x.networks.primitives import Function

_ACTIVATIONS: dict[str, Function] = {
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "relu": "relu",
}


def body_config(
    model: str, config: Mapping[str, Any], *, has_output_table: bool
) -> TransformerConfig | T5Config:
    kind = config["model_type"]
    _require(model, "model_type", kind, MODEL_TYPES)
    _require(
        model, "position_embedding_type", config.get("position_embedding_type", "absolute"), ("absolute",)
    )
    try:
        if kind == "t5":
            return _t5(model, config, has_output_table)
        return _distilbert(model, config) if kind == "distilbert" else _bert(model, config)
    except KeyError as error:
        raise ConfigError(
            f"{model}: its configuration lacks {error}.\nFix: download the model again."
        ) from error


def _require(model: str, key: str, value: object, supported: tuple[str, ...]) -> None:
    if value not in supported:
        raise ConfigError(
            f"{model}: its {key} is {value!r}, which is not supported.\n"
            f"Fix: use a model whose {key} is one of {', '.join(supported)}."
        )


def _activation(model: str, name: str) -> Function:
    _require(model, "activation", name, tuple(_ACTIVATIONS))
    return _ACTIVATIONS[name]


def _bert(model: str, config: Mapping[str, Any]) -> TransformerConfig:
    return TransformerConfig(
        vocab_size=config["vocab_size"],
        width=config["hidden_size"],
        layers=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        inner_width=config["intermediate_size"],
        positions=config["max_position_embeddings"],
        first_position=config["pad_token_id"] + 1 if "roberta" in config["model_type"] else 0,
        segments=config["type_vocab_size"],
        tasks=config["task_type_vocab_size"] if config.get("use_task_id") else 0,
        activation=_activation(model, config["hidden_act"]),
        epsilon=config["layer_norm_eps"],
        init_deviation=config["initializer_range"],
        dropout=config["hidden_dropout_prob"],
        attention_dropout=config["attention_probs_dropout_prob"],
    )


def _distilbert(model: str, config: Mapping[str, Any]) -> TransformerConfig:
    return TransformerConfig(
        vocab_size=config["vocab_size"],
        width=config["dim"],
        layers=config["n_layers"],
        heads=config["n_heads"],
        inner_width=config["hidden_dim"],
        positions=config["max_position_embeddings"],
        segments=0,
        activation=_activation(model, config["activation"]),
        pooler_activation="relu",
        dropout=config["dropout"],
        attention_dropout=config["attention_dropout"],
    )


def _t5(model: str, config: Mapping[str, Any], has_output_table: bool) -> T5Config:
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
        activation=_activation(
            model, "gelu_new" if projection == "gated-gelu" else projection.removeprefix("gated-")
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


def head_dropout(config: Mapping[str, Any]) -> float:
    rates = (config.get(key) for key in ("classifier_dropout", "seq_classif_dropout", "hidden_dropout_prob"))
    return next((float(rate) for rate in rates if rate is not None), 0.1)


def trained_labels(config: Mapping[str, Any]) -> tuple[str, ...]:
    names = config.get("id2label") or {n: f"LABEL_{n}" for n in range(config.get("num_labels", 2))}
    return tuple(str(names[key]) for key in sorted(names, key=int))


def trained_family(config: Mapping[str, Any]) -> Family | None:
    """Return what the checkpoint was fine-tuned for; None if it is only pretrained."""
    architecture = next(iter(config.get("architectures") or []), "")
    if config["model_type"] == "t5":
        return "generation"
    if architecture.endswith("ForTokenClassification"):
        return "tagging"
    if architecture.endswith("ForQuestionAnswering"):
        return "reading"
    if not architecture.endswith("ForSequenceClassification"):
        return None
    if config.get("problem_type") == "multi_label_classification":
        return "multilabel"
    return "regression" if len(trained_labels(config)) == 1 else "classification"
