"""Our safetensors files. Each records a checksum for every tensor, which is checked as it is read."""

import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from datasets_cache.publishing import published
from wenxin_x._support.files import unreadable
from wenxin_x.errors import ConfigError, TrainingError

_CHECKSUMS = "crc32"  # a key of the file's metadata
_ENTRY_BYTES = 160  # a tensor's line in the header and its checksum, without its name


def _checksum(tensor: NDArray[Any]) -> int:
    return zlib.crc32(np.ascontiguousarray(tensor).data)


def write_tensors(
    path: Path, tensors: Mapping[str, NDArray[np.float32]], metadata: Mapping[str, str] | None = None
) -> None:
    with published(path) as partial:
        try:
            with partial.open("wb") as file:
                _stream(file, tensors, metadata or {})
        except OSError as error:
            raise TrainingError(
                f"{path}: cannot be written ({error}). What was saved before is intact.\n"
                "Fix: free some space, then run again with --resume."
            ) from error


def _stream(file: BinaryIO, tensors: Mapping[str, NDArray[Any]], metadata: Mapping[str, str]) -> None:
    """Hold one tensor at a time, where the library's writer needs them all.

    The header comes first but is known last, so room is left for it. The format lets it end in spaces.
    """
    names = sorted(tensors)
    room = len(json.dumps([metadata, names, json.dumps(names)])) + _ENTRY_BYTES * (len(names) + 1)
    room += -room % 8
    file.seek(8 + room)
    header: dict[str, Any] = {}
    checksums, end = {}, 0
    for name in names:
        tensor = np.asarray(tensors[name], order="C")
        start, end = end, end + file.write(tensor.data)
        dtype = f"{tensor.dtype.kind.upper()}{8 * tensor.itemsize}"
        header[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": [start, end]}
        checksums[name] = _checksum(tensor)
    header["__metadata__"] = {**metadata, _CHECKSUMS: json.dumps(checksums)}
    file.seek(0)
    file.write(room.to_bytes(8, "little") + json.dumps(header, separators=(",", ":")).encode().ljust(room))


class LazyTensors(Mapping[str, NDArray[np.float32]]):
    """Reads each tensor when it is asked for, so that a model is never in memory twice."""

    def __init__(self, names: Iterable[str], read: Callable[[str], Any]) -> None:
        self._names, self._read = dict.fromkeys(names), read

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        if name not in self._names:
            raise KeyError(name)
        return cast(NDArray[np.float32], self._read(name))

    def __contains__(self, name: object) -> bool:
        return name in self._names  # Mapping's own would read the tensor

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def overlaid(below: Mapping[str, NDArray[Any]], above: Mapping[str, NDArray[Any]]) -> LazyTensors:
    """Return the tensors of both. Where both have a name, it is read from `above`."""
    return LazyTensors([*below, *above], lambda name: (above if name in above else below)[name])


class TensorFile(LazyTensors):
    def __init__(self, path: Path) -> None:
        try:
            # A mapped file would stay in memory beside the framework's copy of it.
            self._path, self._file = path, safe_open(path, "numpy", backend="pread")
            self.metadata: Mapping[str, str] = self._file.metadata() or {}
            self.checksums = json.loads(self.metadata.get(_CHECKSUMS, "null"))  # older files have none
        except (SafetensorError, OSError, ValueError) as error:
            raise unreadable(path, error) from error
        super().__init__(self._file.keys(), self._checked)
        if self.checksums is not None and set(self.checksums) != set(self):
            raise self._damaged("its tensors are not the ones that were saved")

    def _checked(self, name: str) -> Any:
        tensor = self._file.get_tensor(name)
        if self.checksums is not None and _checksum(tensor) != self.checksums[name]:
            raise self._damaged(f"{name} does not match its checksum")
        if self.checksums is None and not np.isfinite(tensor).all():
            raise self._damaged(f"{name} holds values that are not finite numbers")
        return tensor

    def _damaged(self, damage: str) -> ConfigError:
        return ConfigError(f"{self._path} is damaged: {damage}.\nFix: restore the file from a copy.")

    def verify(self) -> None:
        for name in self:
            self._checked(name)
