"""Finding, checking and deleting a search's cache entries."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import xxhash

from datasets_cache import CacheError, Entry, EntryWriter, Store
from datasets_cache.errors import DamagedEntryError
from datasets_cache.inventory import Found, select
from datasets_cache.maintenance import prune


def entries_with(store: Store, name: str, recipe: dict[str, Any]) -> list[Found]:
    """Return the entries of this name whose recipe has at least these items."""
    return [
        found
        for found in select(store.root, None)
        if found.manifest and found.name == name and recipe.items() <= found.manifest["recipe"].items()
    ]


def discard(store: Store, keys: Sequence[str]) -> None:
    """Delete these entries, unless they are in use."""
    if keys:
        with suppress(CacheError):  # another process got there first
            prune(store, keys)


def _quick_digest(path: Path) -> str:
    with path.open("rb") as file:
        return str(hashlib.file_digest(file, cast(Any, xxhash.xxh3_64)).hexdigest())


def record_digests(writer: EntryWriter) -> None:
    writer.metadata["xxh3"] = {path.name: _quick_digest(path) for path in sorted(writer.files.iterdir())}


def check_digests(entry: Entry) -> None:
    """A changed byte would give wrong hits silently. `Entry.verify` takes seconds for a million vectors."""
    for name, digest in entry.metadata["xxh3"].items():
        if _quick_digest(entry.files / name) != digest:
            raise DamagedEntryError(entry.path, f"files/{name} does not match its checksum")
