"""Reads Wenxin's params/ folder: one file a parameter, in Paddle's binary tensor format."""

import math
import re
import struct
from collections.abc import Iterator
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

_EMBEDDINGS = {
    "word_embedding": "embeddings.word_embeddings.weight",
    "pos_embedding": "embeddings.position_embeddings.weight",
    "sent_embedding": "embeddings.token_type_embeddings.weight",
    "task_embedding": "embeddings.task_type_embeddings.weight",
}
_OUTER_MODULES = {"pre_encoder_layer_norm": "embeddings.LayerNorm", "pooled_fc": "pooler.dense"}
_BLOCK_MODULES = {
    "multi_head_att_query_fc": "attention.self.query",
    "multi_head_att_key_fc": "attention.self.key",
    "multi_head_att_value_fc": "attention.self.value",
    "multi_head_att_output_fc": "attention.output.dense",
    "post_att_layer_norm": "attention.output.LayerNorm",
    "ffn_fc_0": "intermediate.dense",
    "ffn_fc_1": "output.dense",
    "post_ffn_layer_norm": "output.LayerNorm",
}
_ENDINGS = {".w_0": "weight", ".b_0": "bias", "_scale": "weight", "_bias": "bias"}
_NAME = re.compile(r"(?:encoder_layer_(?P<number>\d+)_)?(?P<module>.+)(?P<ending>\.w_0|\.b_0|_scale|_bias)")
_DTYPES = {0: "?", 1: "<i2", 2: "<i4", 3: "<i8", 4: "<f2", 5: "<f4", 6: "<f8", 22: BFLOAT16.str}
_HEADER = struct.Struct("<IQIi")  # version, count of LoD levels, version, size of the descriptor


def find_params_folder(model: str) -> Path | None:
    """`model` may be the folder of parameters, or the one that holds it."""
    folder = Path(model).expanduser()
    if (folder / "word_embedding").is_file():
        return folder
    return folder / "params" if (folder / "params").is_dir() else None


def open_params_folder(folder: Path) -> dict[str, Loader]:
    loaders: dict[str, Loader] = {}
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or not path.is_file():
            continue
        load = partial(_read_tensor, path)
        if name := _hugging_face_name(path.name):
            _read_header(path)  # so that a damaged folder is refused before any work
            loaders[name] = transposed(load) if path.name.endswith(".w_0") else load
        else:
            loaders[path.name] = load
    return loaders


def _hugging_face_name(name: str) -> str | None:
    if not (parts := _NAME.fullmatch(name)):
        return _EMBEDDINGS.get(name)
    if parts["number"] is None:
        prefix, module = "", _OUTER_MODULES.get(parts["module"])
    else:
        prefix, module = f"encoder.layer.{parts['number']}.", _BLOCK_MODULES.get(parts["module"])
    return f"{prefix}{module}.{_ENDINGS[parts['ending']]}" if module else None


def _read_tensor(path: Path) -> np.ndarray:
    return read_range(path, *_read_header(path))


def _read_header(path: Path) -> tuple[int, np.dtype, tuple[int, ...]]:
    """Return where the values start, their type and their shape."""
    refuse_lfs_pointer(path)
    with path.open("rb") as file:
        try:
            version, levels, _, descriptor_size = _HEADER.unpack(file.read(_HEADER.size))
            if version or levels or not 0 < descriptor_size < 1024:
                raise ValueError
            # The descriptor is a protobuf of varints: (tag, value) for the type and for each dimension.
            _, type_code, *dimensions = _varints(file.read(descriptor_size))
            dtype, shape = np.dtype(_DTYPES[type_code]), tuple(dimensions[1::2])
        except (struct.error, ValueError, KeyError):
            raise damaged(path, "it does not start as a Paddle tensor does") from None
    start = _HEADER.size + descriptor_size
    expected, found = start + math.prod(shape) * dtype.itemsize, path.stat().st_size
    if found != expected:
        raise damaged(path, f"it has {found:,} bytes where its shape {shape} needs {expected:,}")
    return start, dtype, shape


def _varints(data: bytes) -> Iterator[int]:
    value = shift = 0
    for byte in data:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield value
            value = shift = 0
