"""Our safetensors files."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from datasets_cache.publishing import published
from wenxin_x.errors import ConfigError, TrainingError


def write_tensors(
    path: Path, tensors: Mapping[str, NDArray[np.float32]], metadata: Mapping[str, str] | None = None
) -> None:
    with published(path) as partial:
        partial.touch()
        usual_mode = partial.stat().st_mode
        try:
            save_file(dict(tensors), partial, dict(metadata or {}) or None)
        except SafetensorError as error:
            raise TrainingError(
                f"{path}: cannot be written ({error}). What was saved before is intact.\n"
                "Fix: free some space, then run again with --resume."
            ) from error
        partial.chmod(usual_mode)  # safetensors would leave it readable by its owner alone


class TensorFile(Mapping[str, NDArray[np.float32]]):
    """Reads each tensor when it is asked for."""

    def __init__(self, path: Path) -> None:
        try:
            self._file = safe_open(path, "numpy")
        except (SafetensorError, OSError) as error:
            raise ConfigError(
                f"{path}: cannot be read ({error}).\nFix: restore the file from a copy."
            ) from error
        self._names: list[str] = self._file.keys()
        self.metadata: Mapping[str, str] = self._file.metadata() or {}

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        if name not in self._names:
            raise KeyError(name)
        tensor: NDArray[np.float32] = self._file.get_tensor(name)
        return tensor

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
