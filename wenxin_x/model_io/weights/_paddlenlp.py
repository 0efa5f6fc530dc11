"""Reads what paddle.save writes, and translates PaddleNLP's BERT, ERNIE and RoBERTa names."""

import re
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from wenxin_x.model_io.weights._pickles import AllowListUnpickler, Span, no_tensors, reporting_damage
from wenxin_x.model_io.weights._storage import Loader, read_range, transposed

_BLOCK_MODULES = {
    "self_attn.q_proj": "attention.self.query",
    "self_attn.k_proj": "attention.self.key",
    "self_attn.v_proj": "attention.self.value",
    "self_attn.out_proj": "attention.output.dense",
    "norm1": "attention.output.LayerNorm",
    "linear1": "intermediate.dense",
    "linear2": "output.dense",
    "norm2": "output.LayerNorm",
}
_BLOCK = re.compile(r"(?P<prefix>(?:.+\.)?)encoder\.layers\.(?P<number>\d+)\.(?P<module>.+)")


class _Pickled:
    """Stands in for a NumPy array or dtype. The real ones can be unpickled into pointers to anywhere."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.state = state


class _PickledArray(_Pickled):
    pass


_ALLOWED: dict[str, object] = {
    "collections.OrderedDict": OrderedDict,
    "numpy.core.multiarray._reconstruct": _PickledArray,
    "numpy._core.multiarray._reconstruct": _PickledArray,
    "numpy.ndarray": _Pickled,
    "numpy.dtype": _Pickled,
    # Protocol 2, the default of Paddle 2.0, writes bytes as Latin-1 text.
    "_codecs.encode": lambda text, _encoding: text.encode("latin1"),
    "__builtin__.bytes": lambda: b"",
    # Paddle sometimes writes a tensor as the pair of its own name and its values.
    "builtins.tuple": lambda pair: pair[-1],
    "__builtin__.tuple": lambda pair: pair[-1],
}


def open_pdparams(path: Path) -> dict[str, Loader]:
    loaders, state = read_paddle_pickle(path)
    if not loaders:
        raise no_tensors(path, state)
    return loaders


def read_paddle_pickle(path: Path) -> tuple[dict[str, Loader], Any]:
    """Return the arrays, and all that was pickled. Protocol 2 stores them as text, which is read at once."""
    with reporting_damage(path), path.open("rb") as file:
        state = AllowListUnpickler(file, path, _ALLOWED).load()
    loaders: dict[str, Loader] = {
        str(name): partial(_read_array, path, value)
        for name, value in (state.items() if isinstance(state, dict) else ())
        if isinstance(value, _PickledArray)
    }
    return loaders, state


def _read_array(path: Path, pickled: _PickledArray) -> np.ndarray:
    with reporting_damage(path):
        _version, shape, pickled_dtype, column_major, data = pickled.state
        dtype = np.dtype(pickled_dtype.state[1] + pickled_dtype.arguments[0])  # such as "<" and "f4"
        if dtype.kind not in "fiub":
            raise ValueError(f"it holds an array of {dtype}")
        if isinstance(data, Span):
            flat = read_range(path, data.start, np.dtype("u1"), (data.size,)).view(dtype)
        else:
            flat = np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, dtype).copy()
        return np.asarray(flat.reshape(shape, order="F" if column_major else "C"), order="C")


def has_paddlenlp_names(names: Iterable[str]) -> bool:
    """PaddleNLP writes safetensors too, so only the names tell whose layout a file has."""
    return any(name.endswith("encoder.layers.0.self_attn.q_proj.weight") for name in names) and any(
        name.endswith("encoder.layers.0.linear1.weight") for name in names
    )


def rename_paddlenlp(loaders: Mapping[str, Loader], config: Mapping[str, Any]) -> dict[str, Loader]:
    """Give Hugging Face's names and layouts. The config says what the layer called "classifier" is for."""
    architecture = "".join(config.get("architectures") or ())
    renamed = {}
    for name, load in loaders.items():
        module, _, kind = name.rpartition(".")
        target = _module_name(module, architecture, config.get("model_type"))
        if target is None:
            renamed[name] = load
        else:
            is_matrix = kind == "weight" and not target.endswith("LayerNorm")
            renamed[f"{target}.{kind}"] = transposed(load) if is_matrix else load
    return renamed


def _module_name(module: str, architecture: str, model_type: str | None) -> str | None:
    """Return the new name of a linear layer or norm; None for embeddings, which agree, and the unknown."""
    if (block := _BLOCK.fullmatch(module)) and block["module"] in _BLOCK_MODULES:
        return f"{block['prefix']}encoder.layer.{block['number']}.{_BLOCK_MODULES[block['module']]}"
    if module.endswith("embeddings.layer_norm"):
        return module.removesuffix("layer_norm") + "LayerNorm"
    # Transformers counts RoBERTa's pooler as part of its sentence classifier.
    pooler_in_head = model_type == "roberta" and architecture.endswith("SequenceClassification")
    if module.endswith("pooler.dense"):
        return "classifier.dense" if pooler_in_head else module
    if module == "classifier":
        if architecture.endswith("QuestionAnswering"):
            return "qa_outputs"
        return "classifier.out_proj" if pooler_in_head else module
    return None
