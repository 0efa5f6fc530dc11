"""Finds a model's weights and presents every format the same way."""

import json
import re
from collections.abc import Iterator, Mapping

import numpy as np

from wenxin_x._hub import find_model_file
from wenxin_x.errors import ConfigError
from wenxin_x.weights._safetensors import open_safetensors
from wenxin_x.weights._storage import Loader, widen

__all__ = ["read_weights"]


def read_weights(model: str) -> Mapping[str, np.ndarray]:
    """Return the weights of a model folder or hub id, under Hugging Face's names and layouts."""
    loaders: dict[str, Loader] = {}
    if path := find_model_file(model, "model.safetensors"):
        loaders = open_safetensors(path)
    elif index := find_model_file(model, "model.safetensors.index.json"):
        for shard in sorted(set(json.loads(index.read_bytes())["weight_map"].values())):
            if not (path := find_model_file(model, shard)):
                raise ConfigError(f"{index}: the shard {shard} is missing.\nFix: download it too.")
            loaders |= open_safetensors(path)
    else:
        raise ConfigError(f"{model}: no weights found.\nFix: give a folder with model.safetensors.")
    return _Weights(
        {
            re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name)): load
            for name, load in loaders.items()
        }
    )


class _Weights(Mapping[str, np.ndarray]):
    def __init__(self, loaders: Mapping[str, Loader]) -> None:
        self._loaders = loaders

    def __getitem__(self, name: str) -> np.ndarray:
        return widen(self._loaders[name]())

    def __contains__(self, name: object) -> bool:
        return name in self._loaders  # Mapping's own would read the tensor

    def __iter__(self) -> Iterator[str]:
        return iter(self._loaders)

    def __len__(self) -> int:
        return len(self._loaders)
