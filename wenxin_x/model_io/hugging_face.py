"""Writes a model as Transformers would, and reads it back. Writing needs no PyTorch."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from wenxin_x._support.files import write_json
from wenxin_x._support.sentence_files import SentenceFiles
from wenxin_x._support.tensor_files import write_tensors
from wenxin_x.data.prompts import Prompts
from wenxin_x.errors import ConfigError
from wenxin_x.model_io.folder import SavedModel
from wenxin_x.model_io.foreign import foreign_name
from wenxin_x.model_io.sentence_modules import write_modules
from wenxin_x.model_io.stored import StoredModel
from wenxin_x.networks.vectors import SCOPE


def transformers_config(model: SavedModel, tokenizer_class: str = "", format: str = "hf") -> dict[str, Any]:
    """Return the content of config.json, or refuse a network that Transformers does not have."""
    network, family = model.network, model.family
    lacking, config = f"the {network.body.kind} network", None
    if network.architecture.model_types and (network.towers or network.crf):
        lacking = "Siamese towers" if network.towers else "a tagger with a CRF"
    elif network.vectors and family.few_shot:
        lacking = "a few-shot classifier, whose head reads a sentence vector"
    elif network.vectors:  # a bare encoder, with Sentence Transformers' modules beside it
        if config := network.architecture.write_config(network, model.preprocessor, "", tokenizer_class):
            bare = "EncoderModel" if config.get("is_encoder_decoder") else "Model"
            config["architectures"] = [re.sub(r"For([A-Z].*)?$", bare, config["architectures"][0])]
    elif family.transformers_class:
        if network.architecture.model_types:
            lacking = f"this network with a head for {family.name}"
        config = network.architecture.write_config(
            network, model.preprocessor, family.transformers_class, tokenizer_class
        )
    else:
        lacking = f"a model of the {family.name} family"
    if config is None:
        raise ConfigError(
            f"The {format} format cannot hold {lacking}: Transformers has no such model.\n"
            "Fix: use --format onnx or --format paddle."
        )
    if family.problem_type:
        config["problem_type"] = family.problem_type
    if labels := model.preprocessor.labels or (("score",) if family.problem_type else ()):
        config["id2label"] = dict(enumerate(labels))
        config["label2id"] = {label: number for number, label in enumerate(labels)}
    return config | {"dtype": "float32"}


def write_hugging_face(folder: Path, model: SavedModel) -> None:
    """The tokenizer's files are already in `folder`."""
    preprocessor = model.preprocessor
    tokenizer_config = json.loads((folder / "tokenizer_config.json").read_bytes())
    if preprocessor.max_length:  # so that `truncation=True` cuts where training did
        write_json(
            folder / "tokenizer_config.json", tokenizer_config | {"model_max_length": preprocessor.max_length}
        )
    config = transformers_config(model, tokenizer_config.get("tokenizer_class", ""))
    write_json(folder / "config.json", config)
    if model.family.writes_text:
        ids = {key: value for key, value in config.items() if key.endswith("_token_id")}
        limit = preprocessor.max_target_length or preprocessor.max_length or 128
        habits = model.network.habits.to_transformers() if model.network.habits else {}
        if preprocessor.chat and preprocessor.chat.repetition_penalty != 1:
            habits["repetition_penalty"] = preprocessor.chat.repetition_penalty
        write_json(folder / "generation_config.json", ids | habits | {"max_new_tokens": limit})
    if model.network.vectors:
        write_modules(folder, model)
    write_tensors(
        folder / "model.safetensors", foreign_weights(model, config["model_type"]), {"format": "pt"}
    )


def foreign_weights(model: SavedModel, model_type: str) -> dict[str, Any]:
    """Return the weights under Transformers' names, and in its layout."""
    body, architecture, tensors = model.network.body, model.network.architecture, {}
    layers = architecture.layer_names(body, model_type, model.family.transformers_class)
    for param in (each for each in model.build_network().params if not each.name.startswith(f"{SCOPE}.")):
        theirs, value = foreign_name(param.name, layers), model.weights[param.name]
        assert theirs, "networks with other parameters were refused"
        tensors[theirs.name] = np.ascontiguousarray(value.T if theirs.transposed else value)
    if model.network.vectors:
        return tensors | architecture.unused_tensors(body, model_type)
    return architecture.foreign_tensors(body, model_type, tensors)


def read_hugging_face(folder: Path, model: SavedModel) -> SavedModel:
    """Take the network, labels and weights from Transformers' own files, so that the check sees them."""
    checkpoint = StoredModel.open(str(folder))
    if model.network.vectors:
        checkpoint = checkpoint.with_modules(files := SentenceFiles.find(str(folder)))
        model = replace(model, preprocessor=replace(model.preprocessor, prompts=Prompts.published(files)))
    config = replace(model.network, body=checkpoint.body, vectors=checkpoint.vectors)
    family = model.family
    weights = checkpoint.weights_for(
        family.transformers_class, family.network(config).params, keep_head=True, seed=0
    )
    preprocessor = replace(model.preprocessor, labels=checkpoint.labels)
    return replace(model, network=config, preprocessor=preprocessor, weights=weights)
