"""Writes a model as Transformers would, and reads it back. Writing needs no PyTorch."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from wenxin_x._support.files import write_json
from wenxin_x._support.tensor_files import write_tensors
from wenxin_x.errors import ConfigError
from wenxin_x.model_io.folder import SavedModel
from wenxin_x.model_io.foreign_names import foreign_name, layer_names
from wenxin_x.model_io.sources import StoredModel
from wenxin_x.networks.assemble import build_network
from wenxin_x.networks.config import NetworkConfig, ScratchConfig, T5Config, TransformerConfig

_CLASS_STEMS = {
    "bert": "Bert",
    "ernie": "Ernie",
    "roberta": "Roberta",
    "xlm-roberta": "XLMRoberta",
    "distilbert": "DistilBert",
}
_PROBLEM_TYPES = {
    "label": "single_label_classification",
    "labels": "multi_label_classification",
    "score": "regression",
}
_OUTSIDE_THE_ENCODER = ("classifier.", "pre_classifier.", "qa_outputs.")


def task_class(config: NetworkConfig) -> str:
    """Return what follows `AutoModelFor` for this network, or refuse it."""
    if isinstance(config.body, ScratchConfig):
        lacking = f"the {config.body.kind} network"
    elif config.towers or config.crf:
        lacking = "Siamese towers" if config.towers else "a tagger with a CRF"
    else:
        classes = {"tags": "TokenClassification", "span": "QuestionAnswering", "text": "Seq2SeqLM"}
        return classes.get(config.head, "SequenceClassification")
    raise ConfigError(
        f"The hf format cannot hold {lacking}: Transformers has no such model.\n"
        "Fix: use --format onnx or --format paddle."
    )


def write_hugging_face(folder: Path, model: SavedModel) -> None:
    """The tokenizer's files are already in `folder`."""
    body, preprocessor = model.network.body, model.preprocessor
    tokenizer_config = json.loads((folder / "tokenizer_config.json").read_bytes())
    if preprocessor.max_length:  # so that `truncation=True` cuts where training did
        write_json(
            folder / "tokenizer_config.json", tokenizer_config | {"model_max_length": preprocessor.max_length}
        )
    if isinstance(body, T5Config):
        ids = {
            "decoder_start_token_id": body.start_id,
            "eos_token_id": preprocessor.tokenizer.eos_id,
            "pad_token_id": preprocessor.tokenizer.pad_id,
        }
        limit = preprocessor.max_target_length or preprocessor.max_length or 128
        write_json(folder / "generation_config.json", ids | {"max_new_tokens": limit})
        config: dict[str, Any] = _t5_config(body) | ids
    else:
        assert isinstance(body, TransformerConfig), "task_class refuses the others"
        config = _encoder_config(model, body, tokenizer_config.get("tokenizer_class", ""))
    write_json(folder / "config.json", config | {"dtype": "float32"})
    write_tensors(folder / "model.safetensors", _tensors(model, config["model_type"]), {"format": "pt"})


def _activation(function: str) -> str:
    return "gelu_new" if function == "gelu_tanh" else function


def _encoder_config(model: SavedModel, body: TransformerConfig, tokenizer_class: str) -> dict[str, Any]:
    """The architecture follows from the network; an ERNIE without task ids is exactly a BERT."""
    config: dict[str, Any] = {
        "model_type": "bert",
        "vocab_size": body.vocab_size,
        "max_position_embeddings": body.positions,
        "initializer_range": body.init_deviation,
        "pad_token_id": model.preprocessor.tokenizer.pad_id,
    }
    if body.segments:
        config |= {
            "hidden_size": body.width,
            "num_hidden_layers": body.layers,
            "num_attention_heads": body.heads,
            "intermediate_size": body.inner_width,
            "type_vocab_size": body.segments,
            "hidden_act": _activation(body.activation),
            "layer_norm_eps": body.epsilon,
            "hidden_dropout_prob": body.dropout,
            "attention_probs_dropout_prob": body.attention_dropout,
            "classifier_dropout": model.network.head_dropout,
        }
    else:
        config |= {
            "model_type": "distilbert",
            "dim": body.width,
            "n_layers": body.layers,
            "n_heads": body.heads,
            "hidden_dim": body.inner_width,
            "activation": _activation(body.activation),
            "dropout": body.dropout,
            "attention_dropout": body.attention_dropout,
            "seq_classif_dropout": model.network.head_dropout,
        }
    if body.tasks:
        config |= {"model_type": "ernie", "use_task_id": True, "task_type_vocab_size": body.tasks}
    elif body.first_position:
        kind = "xlm-roberta" if tokenizer_class.startswith("XLMRoberta") else "roberta"
        config |= {"model_type": kind, "pad_token_id": body.first_position - 1}

    head = model.network.head
    config["architectures"] = [f"{_CLASS_STEMS[config['model_type']]}For{task_class(model.network)}"]
    if head in _PROBLEM_TYPES:
        config["problem_type"] = _PROBLEM_TYPES[head]
    if labels := ("score",) if head == "score" else model.preprocessor.labels:
        config["id2label"] = dict(enumerate(labels))
        config["label2id"] = {label: number for number, label in enumerate(labels)}
    return config


def _t5_config(body: T5Config) -> dict[str, Any]:
    projection = ("gated-" if body.gated else "") + _activation(body.activation)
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


def _tensors(model: SavedModel, model_type: str) -> Mapping[str, Any]:
    body = model.network.body
    layers = layer_names(model_type, model.network.head, gated=isinstance(body, T5Config) and body.gated)
    prefix = "" if model_type == "t5" else model_type.removeprefix("xlm-") + "."
    tensors = {}
    for param in build_network(model.network).params:
        theirs, value = foreign_name(param.name, layers), model.weights[param.name]
        assert theirs, "task_class refuses networks with other parameters"
        name = theirs.name if theirs.name.startswith(_OUTSIDE_THE_ENCODER) else prefix + theirs.name
        tensors[name] = np.ascontiguousarray(value.T if theirs.transposed else value)
    if isinstance(body, T5Config) and body.tied_output and not body.scaled_output:
        tensors["lm_head.weight"] = tensors["shared.weight"]
    return tensors


def read_hugging_face(folder: Path, model: SavedModel) -> SavedModel:
    """Take the network, labels and weights from Transformers' own files, so that the check sees them."""
    checkpoint = StoredModel.open(str(folder))
    config = replace(model.network, body=checkpoint.body)
    weights = checkpoint.weights_for(config, build_network(config).params, keep_head=True, seed=0)
    preprocessor = replace(model.preprocessor, labels=checkpoint.labels)
    return replace(model, network=config, preprocessor=preprocessor, weights=weights)
