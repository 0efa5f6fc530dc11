"""Unpickles with an allow-list. Each allowed name gives a stand-in that only holds data."""

import os
import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from wenxin_x.errors import ConfigError
from wenxin_x.model_io.weights._storage import damaged

_FRAME_BYTES = 65_536  # pickle writes longer bytes outside its frames


class Span(NamedTuple):
    """Bytes that were left in the file."""

    start: int
    size: int


class AllowListUnpickler(pickle._Unpickler):
    """Long bytes come as a `Span`, so that a model's weights are never all in memory.

    Only the unpickler that is written in Python lets a subclass change how bytes are read.
    """

    def __init__(
        self,
        file: IO[bytes],
        path: Path,
        allowed: Mapping[str, object],
        persistent: Callable[[Any], object] | None = None,
        *,
        encoding: str = "latin1",
    ) -> None:
        super().__init__(file, encoding=encoding)  # Python 2 wrote raw bytes as text
        self._file, self._path = file, path
        self._allowed = allowed
        self._persistent = persistent
        self._file_readline = self._whole_line

    def _whole_line(self) -> bytes:
        """Half a name would be refused as a forbidden one, which hides the real cause."""
        if not (line := self._file.readline()).endswith(b"\n"):
            raise EOFError("it ends in the middle of a name")
        return line

    def _load_bytes(self: Any, *, size_bytes: int) -> None:
        size = int.from_bytes(self.read(size_bytes), "little")
        if size < _FRAME_BYTES or self._unframer.current_frame:
            self.append(self.read(size))
        else:
            self.append(Span(self._file.tell(), size))
            self._file.seek(size, os.SEEK_CUR)

    dispatch = pickle._Unpickler.dispatch | {
        pickle.BINBYTES[0]: partial(_load_bytes, size_bytes=4),
        pickle.BINBYTES8[0]: partial(_load_bytes, size_bytes=8),
    }

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in self._allowed:
            raise ConfigError(
                f"{self._path}: refused to load {module}.{name}. Only plain tensors are read from a pickle, "
                "because anything else could run code.\n"
                "Fix: if you trust the file, load it in its own framework and save only the model's "
                "state_dict(), best as safetensors."
            )
        return self._allowed[f"{module}.{name}"]

    def persistent_load(self, pid: Any) -> Any:
        if self._persistent is None:
            raise pickle.UnpicklingError("it refers to data outside itself")
        return self._persistent(pid)


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    """Turn whatever a malformed pickle or archive raises, which can be almost anything, into one error."""
    try:
        yield
    except (ConfigError, PermissionError):
        raise
    except Exception as error:
        raise damaged(path, str(error) or type(error).__name__) from error


def no_tensors(path: Path, content: object) -> ConfigError:
    found = f"the keys {list(content)[:5]}" if isinstance(content, dict) else "something else"
    return ConfigError(
        f"{path}: expected tensors by name, but found {found}.\n"
        "Fix: save the model's state_dict() itself, not a checkpoint that contains it."
    )
