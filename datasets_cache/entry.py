"""A published entry, open for reading."""

import mmap
import os
import weakref
from pathlib import Path
from typing import Any

from datasets_cache.errors import CacheError, DamagedEntryError
from datasets_cache.locks import is_file_at, lock
from datasets_cache.manifest import JSON, MANIFEST, find_damage, parse_manifest, write_stamp
from datasets_cache.table import Table


class Entry:
    """The folder at `path`, checked for missing and resized files. Opening it needs no write access.

    While this object or one of its tables lives, pruning leaves the folder alone.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).absolute()
        self._maps: dict[str, mmap.mmap] = {}
        self._verified = False
        try:
            self._descriptor = os.open(self._path / MANIFEST, os.O_RDONLY)
            self._release = weakref.finalize(self, os.close, self._descriptor)
            try:
                self._check()
            except BaseException:
                self._release()  # the traceback keeps this object alive
                raise
        except FileNotFoundError:
            raise DamagedEntryError(self._path, f"{MANIFEST} is missing") from None
        except OSError as error:
            raise _unreadable(self._path, error) from error

    def _check(self) -> None:
        lock(self._descriptor, shared=True, wait=True)
        with os.fdopen(self._descriptor, "rb", closefd=False) as file:
            self._manifest = parse_manifest(file.read(), self._path)
        if damage := find_damage(self._path, self._manifest):
            raise DamagedEntryError(self._path, "; ".join(damage))

    def verify(self) -> None:
        """Compare every byte with its checksum, once. Opening compares only the sizes."""
        if not self._verified and (damage := find_damage(self._path, self._manifest, checksums=True)):
            raise DamagedEntryError(self._path, "; ".join(damage))
        self._verified = True

    def __repr__(self) -> str:
        return f"<Entry {self.name!r} {self.key}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Entry, (self._path,)

    @property
    def key(self) -> str:
        return self._manifest["key"]

    @property
    def name(self) -> str:
        return self._manifest["name"]

    @property
    def origin(self) -> str:
        """Where the data came from when the entry was built. It is no part of the key."""
        return self._manifest["origin"]

    @property
    def path(self) -> Path:
        return self._path

    @property
    def recipe(self) -> dict[str, JSON]:
        return self._manifest["recipe"]

    @property
    def metadata(self) -> dict[str, JSON]:
        return self._manifest["metadata"]

    @property
    def files(self) -> Path:
        """The folder of what the builder put in `EntryWriter.files`."""
        return self._path / "files"

    @property
    def table_names(self) -> tuple[str, ...]:
        return tuple(self._manifest["tables"])

    def table(self, name: str) -> Table:
        if name not in self._manifest["tables"]:
            raise CacheError(
                f"{self._path}: this entry has no table {name!r}.\n"
                f"Fix: use one of {', '.join(self.table_names)}."
            )
        if not self._maps:
            self._map_tables()
        return Table(self, name, self._manifest["tables"][name], self._maps[name])

    def _map_tables(self) -> None:
        """Map all at once: a map outlives even the deletion of the folder by hand."""
        maps = {}
        try:
            for name, record in self._manifest["tables"].items():
                with (self._path / record["file"]).open("rb") as file:
                    if os.fstat(file.fileno()).st_size != self._manifest["files"][record["file"]]["bytes"]:
                        raise DamagedEntryError(self._path, f"{record['file']} has changed size")
                    maps[name] = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            unchanged = is_file_at(self._descriptor, self._path / MANIFEST)
        except FileNotFoundError:
            unchanged = False
        except OSError as error:
            raise _unreadable(self._path, error) from error
        if not unchanged:
            raise CacheError(
                f"{self._path}: this cache entry was moved, deleted or rebuilt after it was opened.\n"
                "Fix: prepare or open the data again."
            )
        self._maps = maps
        write_stamp(self._path, "used")


def _unreadable(path: Path, error: OSError) -> CacheError:
    return CacheError(
        f"{error.filename or path}: cannot read this cache entry ({error.strerror}).\n"
        "Fix: get read access to it, or set WENXIN_X_CACHE to another folder."
    )
