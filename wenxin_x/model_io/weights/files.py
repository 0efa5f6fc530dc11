"""Finds a model's weights and presents every format the same way."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np

from wenxin_x._support.files import read_json_object
from wenxin_x._support.hub import find_model_file
from wenxin_x._support.tensor_files import LazyTensors
from wenxin_x.errors import ConfigError
from wenxin_x.model_io.weights._paddlenlp import has_paddlenlp_names, open_pdparams, rename_paddlenlp
from wenxin_x.model_io.weights._pytorch import open_pytorch
from wenxin_x.model_io.weights._safetensors import open_safetensors
from wenxin_x.model_io.weights._storage import Loader, damaged, refuse_lfs_pointer, widen
from wenxin_x.model_io.weights._wenxin import has_wenxin_names, rename_wenxin
from wenxin_x.model_io.weights.adapters import PeftAdapter
from wenxin_x.model_io.weights.config import find_config, read_model_config
from wenxin_x.model_io.weights.paddle_saves import is_paddle_save, open_paddle_save

_Opener: TypeAlias = Callable[[Path], dict[str, Loader]]
# In order of preference. Each may instead be split into shards, listed in NAME.index.json.
_FORMATS: dict[str, _Opener] = {
    "model.safetensors": open_safetensors,
    "pytorch_model.bin": open_pytorch,
    "model_state.pdparams": open_pdparams,
}


def read_weights(model: str) -> Mapping[str, np.ndarray]:
    """Return the weights of a model folder, file or hub id, under Hugging Face's names and layouts.

    A tensor is read each time it is asked for; floats come as float32 and linear weights as [out, in].
    A prefix such as "bert." stays as found, and so does a tensor with no Hugging Face counterpart.
    A PEFT adapter gives its base model's weights, with its own merged into them.
    """
    loaders = _open(model)
    if has_paddlenlp_names(loaders):
        described = not Path(model).expanduser().is_file() and find_config(model)
        loaders = rename_paddlenlp(loaders, read_model_config(model) if described else {})
    elif has_wenxin_names(loaders):
        loaders = rename_wenxin(loaders)
    loaders = {_modern_name(name): load for name, load in loaders.items()}
    if adapter := PeftAdapter.open(model):
        loaders = adapter.merged_into(loaders, read_model_config(model))
    return LazyTensors(loaders, lambda name: widen(loaders[name]()))


def _open(model: str) -> dict[str, Loader]:
    local = Path(model).expanduser()
    for filename, opener in _FORMATS.items():
        if local.is_file():
            if local.suffix == Path(filename).suffix:
                refuse_lfs_pointer(local)
                return opener(local)
            continue
        if path := find_model_file(model, filename):
            refuse_lfs_pointer(path)
            return opener(path)
        if index := find_model_file(model, f"{filename}.index.json"):
            return _open_shards(model, index, opener)
    if is_paddle_save(local) and (save := open_paddle_save(local)).weights:
        return {name: partial(save.read, name) for name in save.weights}
    raise ConfigError(
        f"{model}: no weights found; looked for {', '.join(_FORMATS)} and a params/ folder.\n"
        "Fix: give the folder that holds one of these, or download the model again."
    )


def _open_shards(model: str, index: Path, opener: _Opener) -> dict[str, Loader]:
    shard_of = read_json_object(index).get("weight_map")
    if not shard_of or not isinstance(shard_of, dict):
        raise damaged(index, "it has no weight_map")
    loaders: dict[str, Loader] = {}
    for shard in sorted(set(map(str, shard_of.values()))):
        if not (path := find_model_file(model, shard)):
            raise ConfigError(
                f"{index}: it lists {shard}, which is missing.\nFix: download that file into the same folder."
            )
        refuse_lfs_pointer(path)
        loaders |= opener(path)
    return loaders


def _modern_name(name: str) -> str:
    """Checkpoints converted from TensorFlow call a norm's weight gamma and its bias beta."""
    return re.sub(
        r"(?<=LayerNorm\.)(gamma|beta)$", lambda old: "weight" if old[0] == "gamma" else "bias", name
    )
