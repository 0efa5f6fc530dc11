"""Hugging Face's configs and weight names for BERT and its relatives."""

from collections.abc import Mapping
from typing import Any

from wenxin_x.architectures.base import NetworkConfig, our_activation, their_activation
from wenxin_x.architectures.bert.network import TransformerConfig

# What Transformers takes where a config leaves a key out.
BERT_DEFAULTS: dict[str, Any] = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "hidden_act": "gelu",
    "hidden_dropout_prob": 0.1,
    "attention_probs_dropout_prob": 0.1,
    "max_position_embeddings": 512,
    "type_vocab_size": 2,
    "initializer_range": 0.02,
    "layer_norm_eps": 1e-12,
    "pad_token_id": 0,
}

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
ROBERTA = _BERT | {"head.pooler": "classifier.dense"}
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
LAYER_NAMES = {
    "bert": _BERT,
    "ernie": _BERT,
    "roberta": ROBERTA,
    "xlm-roberta": ROBERTA,
    "distilbert": _DISTILBERT,
}

_CLASS_STEMS = {
    "bert": "Bert",
    "ernie": "Ernie",
    "roberta": "Roberta",
    "xlm-roberta": "XLMRoberta",
    "distilbert": "DistilBert",
}


def read_bert(config: Mapping[str, Any]) -> TransformerConfig:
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
        activation=our_activation(config["hidden_act"]),
        epsilon=config["layer_norm_eps"],
        init_deviation=config["initializer_range"],
        dropout=config["hidden_dropout_prob"],
        attention_dropout=config["attention_probs_dropout_prob"],
    )


def write_bert(body: TransformerConfig) -> dict[str, Any]:
    return {
        "vocab_size": body.vocab_size,
        "hidden_size": body.width,
        "num_hidden_layers": body.layers,
        "num_attention_heads": body.heads,
        "intermediate_size": body.inner_width,
        "max_position_embeddings": body.positions,
        "type_vocab_size": body.segments,
        "hidden_act": their_activation(body.activation),
        "layer_norm_eps": body.epsilon,
        "initializer_range": body.init_deviation,
        "hidden_dropout_prob": body.dropout,
        "attention_probs_dropout_prob": body.attention_dropout,
    }


def read_distilbert(config: Mapping[str, Any]) -> TransformerConfig:
    return TransformerConfig(
        vocab_size=config["vocab_size"],
        width=config["dim"],
        layers=config["n_layers"],
        heads=config["n_heads"],
        inner_width=config["hidden_dim"],
        positions=config["max_position_embeddings"],
        segments=0,
        activation=our_activation(config["activation"]),
        pooler_activation="relu",
        dropout=config["dropout"],
        attention_dropout=config["attention_dropout"],
    )


def write_config(
    network: NetworkConfig, pad_id: int, task_class: str, tokenizer_class: str
) -> dict[str, Any]:
    """The architecture follows from the network; an ERNIE without task ids is exactly a BERT."""
    body: TransformerConfig = network.body
    config: dict[str, Any] = {
        "model_type": "bert",
        "vocab_size": body.vocab_size,
        "max_position_embeddings": body.positions,
        "initializer_range": body.init_deviation,
        "pad_token_id": pad_id,
    }
    if body.segments:
        config |= write_bert(body) | {"classifier_dropout": network.head_dropout}
    else:
        config |= {
            "model_type": "distilbert",
            "dim": body.width,
            "n_layers": body.layers,
            "n_heads": body.heads,
            "hidden_dim": body.inner_width,
            "activation": their_activation(body.activation),
            "dropout": body.dropout,
            "attention_dropout": body.attention_dropout,
            "seq_classif_dropout": network.head_dropout,
        }
    if body.tasks:
        config |= {"model_type": "ernie", "use_task_id": True, "task_type_vocab_size": body.tasks}
    elif body.first_position:
        kind = "xlm-roberta" if tokenizer_class.startswith("XLMRoberta") else "roberta"
        config |= {"model_type": kind, "pad_token_id": body.first_position - 1}

    return config | {"architectures": [f"{_CLASS_STEMS[config['model_type']]}For{task_class}"]}
