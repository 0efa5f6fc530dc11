"""Paddle's binary tensors, one to a file or joined, and Wenxin's two names for each weight of an ERNIE."""

import math
import re
import struct
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

from wenxin_x.model_io.weights._storage import (
    BFLOAT16,
    Loader,
    damaged,
    read_range,
    refuse_lfs_pointer,
    transposed,
)
from wenxin_x.model_io.weights.paddle_program import Program, read_tensor_description

# Hugging Face's layer: Wenxin's attribute, and its internal name. # stands for a block's number.
_LAYERS = {
    "embeddings.word_embeddings": ("word_emb", "word_embedding"),
    "embeddings.position_embeddings": ("pos_emb", "pos_embedding"),
    "embeddings.token_type_embeddings": ("sent_emb", "sent_embedding"),
    "embeddings.task_type_embeddings": ("task_emb", "task_embedding"),
    "embeddings.LayerNorm": ("ln", "pre_encoder_layer_norm"),
    "pooler.dense": ("pooler", "pooled_fc"),
} | {
    f"encoder.layer.#.{layer}": (f"encoder_stack.block.#.{attribute}", f"encoder_layer_#_{internal}")
    for layer, attribute, internal in [
        ("attention.self.query", "attn.q", "multi_head_att_query_fc"),
        ("attention.self.key", "attn.k", "multi_head_att_key_fc"),
        ("attention.self.value", "attn.v", "multi_head_att_value_fc"),
        ("attention.output.dense", "attn.o", "multi_head_att_output_fc"),
        ("attention.output.LayerNorm", "ln1", "post_att_layer_norm"),
        ("intermediate.dense", "ffn.i", "ffn_fc_0"),
        ("output.dense", "ffn.o", "ffn_fc_1"),
        ("output.LayerNorm", "ln2", "post_ffn_layer_norm"),
    ]
}
_LAYER_OF = {name: layer for layer, names in _LAYERS.items() for name in names}
_NAME = re.compile(
    r"(?:ernie(?:_model)?\.)?(?P<layer>.+?)(?:(?P<bias>\.b_0|_bias|\.bias)|\.w_0|_scale|\.weight|)", re.DOTALL
)
_NUMBER = re.compile(r"(?:(?<=^encoder_layer_)|(?<=^encoder_stack\.block\.))\d+")
_DTYPES = {0: "?", 1: "<i2", 2: "<i4", 3: "<i8", 4: "<f2", 5: "<f4", 6: "<f8", 22: BFLOAT16.str}
_HEADER = struct.Struct("<IQIi")  # version, count of LoD levels, version, size of the descriptor


def hugging_face_name(name: str) -> str | None:
    """Translate the attribute name or the internal name of one of ERNIE's weights."""
    parts = _NAME.fullmatch(name)
    if not (parts and (layer := _LAYER_OF.get(_NUMBER.sub("#", parts["layer"])))):
        return None
    if number := _NUMBER.search(parts["layer"]):
        layer = layer.replace("#", number[0])
    return f"{layer}.{'bias' if parts['bias'] else 'weight'}"


def has_wenxin_names(names: Mapping[str, object]) -> bool:
    """Other models may also have the attributes `pooler`, `ln` and `pos_emb`, so those prove nothing."""
    return any(
        target.startswith(("embeddings.word_", "encoder.")) or not name.endswith((".weight", ".bias"))
        for name in names
        if (target := hugging_face_name(name))
    )


def rename_wenxin(loaders: Mapping[str, Loader]) -> dict[str, Loader]:
    """Give Hugging Face's names and layouts."""
    renamed = {}
    for name, load in loaders.items():
        target = hugging_face_name(name)
        is_linear = target and target.endswith(".weight") and not re.search("embeddings|LayerNorm", target)
        renamed[target or name] = transposed(load) if is_linear else load
    return renamed


def find_params_folder(model: str) -> Path | None:
    """`model` may be the folder of parameters, or the one that holds it."""
    folder = Path(model).expanduser()
    if (folder / "word_embedding").is_file():
        return folder
    return folder / "params" if (folder / "params").is_dir() else None


def open_params_folder(folder: Path) -> dict[str, Loader]:
    loaders: dict[str, Loader] = {}
    for path in sorted(folder.iterdir()):
        if path.is_file() and not path.name.startswith("."):
            loaders[path.name] = partial(_read_tensor, path)
            if hugging_face_name(path.name):
                _open_tensor(path)  # so that a damaged folder is refused before any work
    return loaders


def open_joined(path: Path, program: Program) -> dict[str, Loader]:
    """The tensors have no names in the file, so each must have the shape that the program declares for it."""
    refuse_lfs_pointer(path)
    loaders, end = dict[str, Loader](), 0
    for name in program.stored:
        start, end, dtype, shape = _read_header(path, end)
        if math.prod(shape) > 1 and shape != program.shapes[name]:
            raise damaged(path, f"{name} has the shape {shape}, and {program.shapes[name]} in the program")
        loaders[name] = partial(read_range, path, start, dtype, shape)
    _require_size(path, end, "its program")
    return loaders


def _read_tensor(path: Path) -> np.ndarray:
    return _open_tensor(path)()


def _open_tensor(path: Path) -> Loader:
    refuse_lfs_pointer(path)
    start, end, dtype, shape = _read_header(path, 0)
    _require_size(path, end, f"its shape {shape}")
    return partial(read_range, path, start, dtype, shape)


def _require_size(path: Path, expected: int, reason: str) -> None:
    if (found := path.stat().st_size) != expected:
        raise damaged(path, f"it has {found:,} bytes where {reason} needs {expected:,}")


def _read_header(path: Path, offset: int) -> tuple[int, int, np.dtype, tuple[int, ...]]:
    """Return where a tensor's values start and end, their type and their shape."""
    with path.open("rb") as file:
        try:
            file.seek(offset)
            version, levels, _, descriptor_size = _HEADER.unpack(file.read(_HEADER.size))
            if version or levels or not 0 < descriptor_size < 1024:
                raise ValueError
            type_code, shape = read_tensor_description(file.read(descriptor_size))
            dtype = np.dtype(_DTYPES[type_code])
            if min(shape, default=0) < 0:
                raise ValueError
        except (struct.error, ValueError, LookupError, OverflowError):
            raise damaged(path, f"no Paddle tensor starts at byte {offset:,}") from None
    start = offset + _HEADER.size + descriptor_size
    return start, start + math.prod(shape) * dtype.itemsize, dtype, shape
