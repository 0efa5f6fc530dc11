"""Reads a pretrained model's configuration, whichever toolkit wrote it."""

import re
import warnings
from pathlib import Path
from typing import Any

from wenxin_x._support.files import read_json_object
from wenxin_x._support.hub import find_model_file
from wenxin_x.architectures.bert.foreign import BERT_DEFAULTS
from wenxin_x.errors import ConfigError, WenxinXWarning
from wenxin_x.model_io.weights._wenxin import find_params_folder
from wenxin_x.model_io.weights.adapters import PeftAdapter

_FILES = ("config.json", "model_config.json", "ernie_config.json", "bert_config.json")
_BERT_LIKE = ("bert", "ernie", "roberta", "xlm-roberta")
_SIZES = ("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads")
_OWN_DEFAULTS: dict[str, dict[str, Any]] = {
    "ernie": {"use_task_id": False, "task_type_vocab_size": 3},
    "roberta": {"pad_token_id": 1},
    "xlm-roberta": {"pad_token_id": 1},
}


def read_model_config(model: str) -> dict[str, Any]:
    """Return the config of a model folder or hub id, with Hugging Face's keys and a `model_type`.

    For BERT, ERNIE and RoBERTa, keys that the file leaves out get the defaults of the toolkit that wrote it.
    """
    path = find_config(model)
    if path is None:
        raise ConfigError(
            f"{model}: no model configuration found; looked for {', '.join(_FILES)}.\n"
            "Fix: give the folder that holds both the configuration and the weights."
        )
    config = read_json_object(path)
    if "init_class" in config or "paddlenlp_version" in config:
        config = _from_paddlenlp(config, path)
    elif path.name == "ernie_config.json" or ("model_type" not in config and find_params_folder(model)):
        config = _from_wenxin(config, path)
    elif "model_type" not in config:
        # Google's original BERT configs, and early conversions of them, name no type.
        _require(config, ("model_type",) if "type_vocab_size" not in config else _SIZES, path)
        config["model_type"] = "bert"
    if adapter := PeftAdapter.open(model):
        config = adapter.described(config)
    if config["model_type"] not in _BERT_LIKE:
        return config
    _require(config, ("vocab_size",), path)
    return BERT_DEFAULTS | _OWN_DEFAULTS.get(config["model_type"], {}) | config


def find_config(model: str) -> Path | None:
    for filename in _FILES:
        if path := find_model_file(model, filename):
            return path
    params = find_params_folder(model)
    return find_model_file(str(params.absolute().parent), "ernie_config.json") if params else None


def _from_wenxin(config: dict[str, Any], path: Path) -> dict[str, Any]:
    _require(config, (*_SIZES, "max_position_embeddings", "hidden_act"), path)
    if not config.get("use_sent_id", True):
        raise ConfigError(
            f"{path}: use_sent_id is off, and an ERNIE without segment embeddings cannot be built.\n"
            "Fix: use ERNIE 1.0, 2.0 or 3.0."
        )
    return config | {
        "model_type": "ernie",
        "intermediate_size": config.get("intermediate_size") or 4 * config["hidden_size"],
        "type_vocab_size": config.get("sent_type_vocab_size") or config.get("type_vocab_size", 2),
        "use_task_id": bool(config.get("use_task_id")),
        "layer_norm_eps": 1e-5,  # fixed in Wenxin's code
    }


def _from_paddlenlp(stored: dict[str, Any], path: Path) -> dict[str, Any]:
    # An older file records a call: a task's class, with the encoder's own call among its arguments.
    arguments = [*stored.get("init_args", ()), *stored.values()]
    encoder = next((each for each in arguments if isinstance(each, dict) and "init_class" in each), {})
    config = {key: value for key, value in (stored | encoder).items() if value is not encoder}
    config.pop("init_args", None)
    encoder_class = str(config.pop("init_class", ""))
    if "init_class" in stored:
        config.setdefault("architectures", [stored["init_class"]])
    if "num_classes" in config:
        config["num_labels"] = config.pop("num_classes")

    model_type = config.get("model_type") or re.sub(r"(Model|For[A-Z]\w*)$", "", encoder_class).lower()
    if model_type not in ("bert", "ernie", "roberta"):
        raise ConfigError(
            f"{path}: of PaddleNLP's models, BERT, ERNIE and RoBERTa can be read; this is {model_type!r}.\n"
            "Fix: use one of those, or this model's Hugging Face edition."
        )
    if model_type != "ernie":
        config.setdefault("type_vocab_size", 16)
    # PaddleNLP's Chinese RoBERTa is BERT in all but name: its positions start from 0, not after the pad id.
    if model_type == "roberta" and config.get("pad_token_id", 0) == 0 and config.get("cls_token_id") != 0:
        model_type = "bert"
    for key, used in (("pool_act", "tanh"), ("task_id", 0)):
        if config.get(key, used) != used:
            message = f"{path}: {key} is {config[key]!r}, but {used!r} is used, unlike in PaddleNLP."
            warnings.warn(message, WenxinXWarning, stacklevel=3)
    return config | {"model_type": model_type}


def _require(config: dict[str, Any], keys: tuple[str, ...], path: Path) -> None:
    if missing := [key for key in keys if key not in config]:
        raise ConfigError(
            f"{path}: the configuration lacks {', '.join(missing)}.\n"
            "Fix: add what is missing, or download the model's configuration again."
        )
