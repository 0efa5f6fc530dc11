"""Our safetensors files."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, cast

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


class TensorFile(LazyTensors):
    def __init__(self, path: Path) -> None:
        try:
            file = safe_open(path, "numpy")
        except (SafetensorError, OSError) as error:
            raise ConfigError(
                f"{path}: cannot be read ({error}).\nFix: restore the file from a copy."
            ) from error
        super().__init__(file.keys(), file.get_tensor)
        self.metadata: Mapping[str, str] = file.metadata() or {}
