"""The modules after a Sentence Transformers model's encoder, read as a `VectorConfig` and written back."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from wenxin_x._support.files import write_json
from wenxin_x._support.sentence_files import (
    ENCODER_SETTINGS,
    MODULES,
    SETTINGS,
    Module,
    SentenceFiles,
)
from wenxin_x._support.tensor_files import LazyTensors, write_tensors
from wenxin_x.architectures.base import require_supported
from wenxin_x.data.prompts import Prompts
from wenxin_x.errors import ConfigError
from wenxin_x.model_io.folder import SavedModel
from wenxin_x.model_io.weights.files import read_weights
from wenxin_x.networks import Function, Scope, Weights
from wenxin_x.networks.vectors import SCOPE, Pooling, VectorConfig, VectorLayer

# Our name, theirs, and the flag of earlier releases. Flags that are set together are joined in this order.
_POOLINGS: tuple[tuple[Pooling, str, str], ...] = (
    ("first", "cls", "pooling_mode_cls_token"),
    ("max", "max", "pooling_mode_max_tokens"),
    ("mean", "mean", "pooling_mode_mean_tokens"),
    ("mean_sqrt", "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"),
    ("weighted", "weightedmean", "pooling_mode_weightedmean_tokens"),
    ("last", "lasttoken", "pooling_mode_lasttoken"),
)
_ACTIVATIONS: dict[str, Function | None] = {
    "Identity": None,
    "Tanh": "tanh",
    "ReLU": "relu",
    "GELU": "gelu",
    "Sigmoid": "sigmoid",
    "Softplus": "softplus",
}
_LAYERS = {"dense": "Dense", "norm": "LayerNorm", "unit": "Normalize"}
_SENTENCE = "sentence_embedding"


def read_modules(files: SentenceFiles) -> tuple[VectorConfig, Mapping[str, Weights]]:
    """Return the config, and its layers' weights under our names and in our layout."""
    modules = [each for each in files.modules if each.kind != "Dropout"]  # it does nothing in prediction
    kinds = [each.kind for each in modules]
    if kinds[:2] != ["Transformer", "Pooling"] or not set(kinds[2:]) <= set(_LAYERS.values()):
        raise ConfigError(
            f"{files.model}: its modules are {', '.join(kinds)}, which is not supported.\nFix: use a model "
            f"with a Transformer, a Pooling, and then only {', '.join(_LAYERS.values())} modules."
        )
    if "message" in files.encoder_settings.get("modality_config", ()):
        raise ConfigError(
            f"{files.model} puts each text in a chat template, which is not supported for vectors.\n"
            "Fix: use a model that takes plain prompts."
        )
    loaders: dict[str, Callable[[], Weights]] = {}
    pooling, layers = _read_pooling(files, modules[1]), []
    for number, module in enumerate(modules[2:]):
        layers.append(_read_layer(files, module))
        if module.kind != "Normalize":
            stored = _module_weights(files, module)
            loaders |= {_our_name(number, name): partial(_transposed, stored, name) for name in stored}
    config = VectorConfig(
        pooling=pooling,
        layers=tuple(layers),
        kept_width=files.settings.get("truncate_dim"),
        similarity=files.settings.get("similarity_fn_name") or "cosine",
    )
    return config, LazyTensors(loaders, lambda name: loaders[name]())


def _supported(files: SentenceFiles, key: str, value: str, known: Mapping[str, Any]) -> Any:
    try:
        require_supported(key, value, known)
    except ConfigError as error:
        raise ConfigError(f"{files.model}: {error}") from None
    return known[value]


def _read_pooling(files: SentenceFiles, module: Module) -> tuple[Pooling, ...]:
    config, ours = files.config(module), {theirs: mode for mode, theirs, _ in _POOLINGS}
    named = config.get("pooling_mode") or [theirs for _, theirs, flag in _POOLINGS if config.get(flag)]
    names = [named] if isinstance(named, str) else named or ["mean"]
    return tuple(_supported(files, "pooling_mode", name, ours) for name in names)


def _read_layer(files: SentenceFiles, module: Module) -> VectorLayer:
    if module.kind != "Dense":
        return VectorLayer(kind="unit" if module.kind == "Normalize" else "norm")
    config = files.config(module)
    for key in ("module_input_name", "module_output_name"):
        _supported(files, key, config.get(key) or _SENTENCE, {_SENTENCE: None})
    if "out_features" not in config:
        raise ConfigError(
            f"{files.model}: {module.folder}/config.json lacks out_features.\nFix: download the model again."
        )
    function = str(config.get("activation_function", "Tanh")).rpartition(".")[2]
    return VectorLayer(
        kind="dense",
        width=config["out_features"],
        bias=config.get("bias", True),
        activation=_supported(files, "activation_function", function, _ACTIVATIONS),
        residual=config.get("use_residual", False),
    )


def _module_weights(files: SentenceFiles, module: Module) -> Mapping[str, Weights]:
    for name in ("model.safetensors", "pytorch_model.bin"):
        if path := files.file(module, name):
            return read_weights(str(path))
    raise ConfigError(
        f"{files.model}: {module.folder} has no weights.\nFix: copy or download the whole model again."
    )


def _transposed(stored: Mapping[str, Weights], name: str) -> Weights:
    return stored[name].T


def _our_name(number: int, theirs: str) -> str:
    return f"{SCOPE}.{number}.{theirs.replace('norm.weight', 'norm.scale')}"


def write_modules(folder: Path, model: SavedModel) -> None:
    """Write them beside the encoder, in the layout that all releases read."""
    config, prompts = model.network.vectors, model.preprocessor.prompts or Prompts()
    assert config, "only a sentence model has modules"
    width = model.network.architecture.encoder(Scope(), model.network.body, pooled=False).width
    kinds = ["Transformer", "Pooling", *(_LAYERS[layer.kind] for layer in config.layers)]
    folders = ["", *(f"{number}_{kind}" for number, kind in enumerate(kinds) if number)]
    for name in folders[1:]:
        (folder / name).mkdir()
    listed = [
        {"idx": number, "name": str(number), "path": name, "type": f"sentence_transformers.models.{kind}"}
        for number, (name, kind) in enumerate(zip(folders, kinds, strict=True))
    ]
    write_json(folder / MODULES, listed)
    length = model.preprocessor.max_length
    write_json(folder / ENCODER_SETTINGS, {"max_seq_length": length, "do_lower_case": prompts.lower_case})
    settings = {
        "prompts": dict(prompts.named),
        "default_prompt_name": prompts.default,
        "similarity_fn_name": config.similarity,
    }
    write_json(
        folder / SETTINGS, settings | ({"truncate_dim": config.kept_width} if config.kept_width else {})
    )
    pooling = {"word_embedding_dimension": width, **_write_pooling(config), "include_prompt": prompts.pooled}
    write_json(folder / folders[1] / "config.json", pooling)

    width *= len(config.pooling)
    for number, (layer, name) in enumerate(zip(config.layers, folders[2:], strict=True)):
        if layer.kind == "unit":
            continue
        own = f"{SCOPE}.{number}."
        tensors = {
            key.removeprefix(own).replace("scale", "weight"): np.ascontiguousarray(model.weights[key].T)
            for key in model.weights
            if key.startswith(own)
        }
        write_tensors(folder / name / "model.safetensors", tensors, {"format": "pt"})
        described = _write_dense(layer, width) if layer.kind == "dense" else {"dimension": width}
        write_json(folder / name / "config.json", described)
        width = layer.width or width


def _write_pooling(config: VectorConfig) -> dict[str, Any]:
    if config.pooling == tuple(mode for mode, *_ in _POOLINGS if mode in config.pooling):
        return {flag: mode in config.pooling for mode, _, flag in _POOLINGS}
    theirs = {mode: name for mode, name, _ in _POOLINGS}
    return {"pooling_mode": [theirs[mode] for mode in config.pooling]}  # the flags cannot say this order


def _write_dense(layer: VectorLayer, inputs: int) -> dict[str, Any]:
    name = next(name for name, function in _ACTIVATIONS.items() if function == layer.activation)
    return {
        "in_features": inputs,
        "out_features": layer.width,
        "bias": layer.bias,
        "activation_function": f"torch.nn.{name}",
    } | ({"use_residual": True} if layer.residual else {})
