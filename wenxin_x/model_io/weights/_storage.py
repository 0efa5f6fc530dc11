"""What the weight formats share: element types, byte ranges and the errors for unusable files."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import numpy as np

from wenxin_x.errors import ConfigError

Loader: TypeAlias = Callable[[], np.ndarray]  # reads one tensor, in its stored type

# NumPy has no bfloat16, so its bits travel as this type until `widen`. No model stores real uint16.
BFLOAT16 = np.dtype("<u2")


def widen(array: np.ndarray) -> np.ndarray:
    """Return a contiguous array, with every kind of float as float32."""
    if array.dtype == BFLOAT16:
        bits = array.astype(np.uint32, order="C")
        bits <<= 16  # a bfloat16 is the upper half of a float32
        return bits.view(np.float32)
    return np.asarray(array, np.float32 if array.dtype.kind == "f" else array.dtype, order="C")


def read_range(path: Path, offset: int, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    """Read a row-major array that starts `offset` bytes into a file."""
    array = np.empty(shape, dtype)
    with path.open("rb") as file:
        file.seek(offset)
        if file.readinto(array.reshape(-1).view(np.uint8).data) != array.nbytes:
            raise damaged(path, "it ends in the middle of a tensor")
    return array


def damaged(path: Path, cause: object) -> ConfigError:
    return ConfigError(
        f"{path}: this weight file is cut short or damaged ({cause}).\n"
        "Fix: delete it, then download or copy it again."
    )


def refuse_lfs_pointer(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(32).startswith(b"version https://git-lfs"):
            raise ConfigError(
                f"{path}: this is a Git LFS pointer, not the weights it stands for.\n"
                "Fix: install Git LFS and run `git lfs pull` in that folder."
            )


def transposed(load: Loader) -> Loader:
    return lambda: load().T
