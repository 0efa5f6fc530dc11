"""The format on disk: names, keys, the manifest and its checks. docs/cache.md describes it."""

import hashlib
import json
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NotRequired, TypeAlias, TypedDict, cast

from datasets_cache.errors import DamagedEntryError, NewerFormatError

# Whatever `json.dumps` takes. Callers know the shape of what they stored; a recursive union would not.
JSON: TypeAlias = Any
Stamp: TypeAlias = Literal["prepared", "used"]

FORMAT = "datasets_cache"
VERSION = 1
MANIFEST = "manifest.json"
ENTRY_FOLDER = re.compile(r"(?P<name>[\w.-]*)-(?P<key>[0-9a-f]{32})")


class ColumnRecord(TypedDict):
    """Where a numeric column's buffers lie in its file, in bytes, one position a shard."""

    dtype: str
    values: list[int]
    offsets: NotRequired[list[int]]  # list columns
    offset_dtype: NotRequired[str]
    width: NotRequired[int]  # columns of vectors


class TableRecord(TypedDict):
    file: str
    shard_rows: list[int]
    columns: dict[str, ColumnRecord | None]  # None: text, nested or with nulls, so read through Arrow


class FileRecord(TypedDict):
    bytes: int
    sha256: str


class Manifest(TypedDict):
    name: str
    key: str
    origin: str
    created: int  # nanoseconds since 1970
    recipe: dict[str, JSON]
    metadata: dict[str, JSON]
    tables: dict[str, TableRecord]
    files: dict[str, FileRecord]


def canonical(value: JSON) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def _digest(value: JSON) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def make_key(name: str, recipe: Mapping[str, JSON]) -> str:
    return _digest([name, recipe])[:32]


def slug(name: str) -> str:
    """A readable part of a file name; something else makes the name unique."""
    return re.sub(r"[^A-Za-z0-9_-]+", ".", name).strip(".")[:60]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def dump_manifest(manifest: Manifest) -> str:
    body = json.loads(json.dumps(manifest))  # as a reader will see it: 1 as a key becomes "1"
    return json.dumps({"format": FORMAT, "version": VERSION, "sha256": _digest(body), "entry": body})


def parse_manifest(content: bytes, folder: Path) -> Manifest:
    try:
        document = json.loads(content)
        if document["format"] == FORMAT and document["version"] > VERSION:
            raise NewerFormatError(
                f"{folder}: this cache entry has format version {document['version']}, and this release "
                f"reads up to version {VERSION}.\n"
                "Fix: upgrade wenxin-x, or set WENXIN_X_CACHE to another folder."
            )
        sound = document["format"] == FORMAT and document["sha256"] == _digest(document["entry"])
    except (ValueError, KeyError, TypeError):
        sound = False
    if not sound:
        raise DamagedEntryError(folder, f"{MANIFEST} has been changed or cut short")
    return cast(Manifest, document["entry"])


def read_manifest(folder: Path) -> Manifest:
    try:
        return parse_manifest((folder / MANIFEST).read_bytes(), folder)
    except FileNotFoundError:
        raise DamagedEntryError(folder, f"{MANIFEST} is missing") from None


def find_damage(folder: Path, manifest: Manifest, *, checksums: bool = False) -> list[str]:
    """Compare the files with the manifest: their sizes, and on request every byte."""
    damage = []
    for name, record in manifest["files"].items():
        path = folder / name
        if not path.is_file():
            damage.append(f"{name} is missing")
        elif (size := path.stat().st_size) != record["bytes"]:
            damage.append(f"{name} has {size:,} bytes instead of {record['bytes']:,}")
        elif checksums and file_sha256(path) != record["sha256"]:
            damage.append(f"{name} does not match its checksum")
    return damage


def write_stamp(folder: Path, stamp: Stamp) -> None:
    """Note the time, where the cache is writable. It is content, since a copy loses modification times."""
    with suppress(OSError):
        # Overwritten in place at a fixed width, so that no reader finds it empty.
        descriptor = os.open(folder / stamp, os.O_WRONLY | os.O_CREAT, 0o666)
        try:
            os.write(descriptor, b"%020d\n" % time.time_ns())
        finally:
            os.close(descriptor)


def read_stamp(folder: Path, stamp: Stamp) -> int:
    """Nanoseconds since 1970, or 0 if unknown."""
    try:
        nanoseconds = int((folder / stamp).read_bytes())
    except (OSError, ValueError):
        return 0
    return nanoseconds if 0 < nanoseconds < 2**63 else 0
