"""Reads safetensors files."""

import json
from functools import partial
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from wenxin_x.errors import ConfigError
from wenxin_x.model_io.weights._storage import BFLOAT16, Loader, damaged, read_range

_DTYPES: dict[str, np.dtype] = {
    "F64": np.dtype("<f8"),
    "F32": np.dtype("<f4"),
    "F16": np.dtype("<f2"),
    "BF16": BFLOAT16,
    "I64": np.dtype("<i8"),
    "I32": np.dtype("<i4"),
    "I16": np.dtype("<i2"),
    "I8": np.dtype("i1"),
    "U8": np.dtype("u1"),
    "BOOL": np.dtype("?"),
}


def open_safetensors(path: Path) -> dict[str, Loader]:
    # The library checks the file, but cannot hand bfloat16 to NumPy, so the bytes are read here.
    try:
        with safe_open(path, framework="numpy"):
            pass
    except SafetensorError as error:
        raise damaged(path, error) from error
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data_start = file.tell()
    header.pop("__metadata__", None)

    loaders: dict[str, Loader] = {}
    for name, entry in header.items():
        if entry["dtype"] not in _DTYPES:
            raise ConfigError(
                f"{path}: {name} is stored as {entry['dtype']}, which cannot be read.\n"
                "Fix: use the model's float32, float16 or bfloat16 weights."
            )
        offset = data_start + entry["data_offsets"][0]
        loaders[name] = partial(read_range, path, offset, _DTYPES[entry["dtype"]], tuple(entry["shape"]))
    return loaders
