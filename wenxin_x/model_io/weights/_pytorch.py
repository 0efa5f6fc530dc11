"""Reads what torch.save writes: a zip archive since PyTorch 1.6, a run of pickles before."""

import zipfile
from collections import OrderedDict
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np

from wenxin_x.model_io.weights._pickles import AllowListUnpickler, no_tensors, reporting_damage
from wenxin_x.model_io.weights._storage import BFLOAT16, Loader, read_range

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGE_TYPES = {
    "torch.DoubleStorage": "<f8",
    "torch.FloatStorage": "<f4",
    "torch.HalfStorage": "<f2",
    "torch.BFloat16Storage": BFLOAT16.str,
    "torch.LongStorage": "<i8",
    "torch.IntStorage": "<i4",
    "torch.ShortStorage": "<i2",
    "torch.CharStorage": "i1",
    "torch.ByteStorage": "u1",
    "torch.BoolStorage": "?",
}


class _Storage(NamedTuple):
    """A flat array, which several tensors may share."""

    key: str
    dtype: np.dtype
    size: int


class _Tensor(NamedTuple):
    storage: _Storage
    offset: int  # this and the strides count elements
    shape: tuple[int, ...]
    strides: tuple[int, ...]


_ReadStorage: TypeAlias = Callable[[_Storage], np.ndarray]
_ALLOWED: dict[str, object] = {
    **_STORAGE_TYPES,
    "collections.OrderedDict": OrderedDict,
    "torch.Size": tuple,
    "torch._utils._rebuild_tensor": lambda *fields: _Tensor(*fields),
    "torch._utils._rebuild_tensor_v2": lambda *fields: _Tensor(*fields[:4]),
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
}


def open_pytorch(path: Path) -> dict[str, Loader]:
    with reporting_damage(path), path.open("rb") as file:
        is_zip = file.read(2) == b"PK"
        file.seek(0)
        state, read_storage = _open_zip(path) if is_zip else _open_legacy(path, file)
    named = state.items() if isinstance(state, dict) else ()
    # Sharded trainers put every tensor in one storage, which must not be read again for each.
    read_storage = lru_cache(maxsize=1)(read_storage)
    loaders: dict[str, Loader] = {
        str(name): partial(_read_tensor, path, tensor, read_storage)
        for name, tensor in named
        if isinstance(tensor, _Tensor)
    }
    if not loaders:
        raise no_tensors(path, state)
    return loaders


def _unpickle(path: Path, file: IO[bytes], storages: dict[str, _Storage]) -> Any:
    """Read one pickle, and enter the storages it refers to in `storages`."""

    def refer(reference: tuple[Any, ...]) -> _Storage:
        _, dtype, key, _device, size, *view = reference
        if dtype not in _STORAGE_TYPES.values() or any(view):
            raise ValueError("it has a kind of storage that cannot be read")
        return storages.setdefault(key, _Storage(key, np.dtype(dtype), size))

    return AllowListUnpickler(file, path, _ALLOWED, refer).load()


def _open_zip(path: Path) -> tuple[Any, _ReadStorage]:
    with zipfile.ZipFile(path) as archive:
        root = archive.namelist()[0].partition("/")[0]
        if f"{root}/byteorder" in archive.namelist() and archive.read(f"{root}/byteorder") != b"little":
            raise ValueError("it is not little-endian")
        with archive.open(f"{root}/data.pkl") as file:
            state = _unpickle(path, file, {})

    def read_storage(storage: _Storage) -> np.ndarray:
        with zipfile.ZipFile(path) as archive:
            return np.frombuffer(archive.read(f"{root}/data/{storage.key}"), storage.dtype)

    return state, read_storage


def _open_legacy(path: Path, file: IO[bytes]) -> tuple[Any, _ReadStorage]:
    storages: dict[str, _Storage] = {}
    if _unpickle(path, file, storages) != _LEGACY_MAGIC:
        raise ValueError("torch.save did not write it")
    _version, _system, state, keys = (_unpickle(path, file, storages) for _ in range(4))

    offsets, end = {}, file.tell()
    for key in keys:
        offsets[key] = end + 8  # after its count of elements
        end = offsets[key] + storages[key].size * storages[key].dtype.itemsize
    if end > path.stat().st_size:
        raise ValueError(f"it has {path.stat().st_size:,} of {end:,} bytes")
    return state, lambda storage: read_range(path, offsets[storage.key], storage.dtype, (storage.size,))


def _read_tensor(path: Path, tensor: _Tensor, read_storage: _ReadStorage) -> np.ndarray:
    with reporting_damage(path):
        flat = read_storage(tensor.storage)
        strides = tuple(stride * flat.itemsize for stride in tensor.strides)
        # Unlike as_strided, this constructor refuses a view that reaches outside its buffer.
        view = np.ndarray(tensor.shape, flat.dtype, flat.data, tensor.offset * flat.itemsize, strides)
        return view.copy()
