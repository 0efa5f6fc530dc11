"""What a cache folder holds. Nothing here holds an entry open or writes to it."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from datasets_cache.errors import CacheError, DamagedEntryError, NewerFormatError
from datasets_cache.manifest import (
    ENTRY_FOLDER,
    MANIFEST,
    Manifest,
    read_manifest,
    read_stamp,
    slug,
)

# Written beside our files by `datasets` (the results of `map`) and by macOS; worthless without the entry.
_DERIVED = re.compile(r"tables/cache-[^/]+\.arrow|(.*/)?\.DS_Store")
# What counts as ours when there is no manifest to say so.
_USUAL = re.compile(r"tables/\d+-[^/]*\.arrow|files/.*")


@dataclass(frozen=True, slots=True)
class Found:
    """An entry's folder, whatever state it is in. Either `manifest` or `fault` is None."""

    path: Path
    name: str
    key: str
    manifest: Manifest | None
    fault: CacheError | None
    prepared: int  # nanoseconds since 1970


def look_at(path: Path) -> Found:
    fault: CacheError
    prepared = read_stamp(path, "prepared")
    try:
        manifest = read_manifest(path)
    except (DamagedEntryError, NewerFormatError) as error:
        fault = error
    except OSError as error:
        fault = CacheError(
            f"{path}: cannot read this cache entry ({error.strerror}).\nFix: get read access to it."
        )
    else:
        return Found(path, manifest["name"], manifest["key"], manifest, None, prepared or manifest["created"])
    parts = ENTRY_FOLDER.fullmatch(path.name)
    name, key = parts.groups() if parts else (path.name, "")
    return Found(path, name, key, None, fault, prepared)


def list_folder(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except FileNotFoundError:
        return []
    except OSError as error:
        raise CacheError(
            f"{folder}: cannot read the cache ({error.strerror}).\n"
            "Fix: set WENXIN_X_CACHE to a folder that you can read."
        ) from error


def select(root: Path, selector: str | os.PathLike[str] | None) -> list[Found]:
    """Entries by name, else by key or its start, else by path; the most recently prepared first."""
    folders = [path for path in list_folder(root / "entries") if ENTRY_FOLDER.fullmatch(path.name)]
    everything = sorted(
        (look_at(path) for path in folders if path.is_dir()), key=lambda found: -found.prepared
    )
    if selector is None:
        return everything
    text = os.fspath(selector)
    if named := [found for found in everything if found.name == (text if found.manifest else slug(text))]:
        return named
    # Shorter starts would let a name such as "bad" match some key by chance.
    if len(text) >= 6 and (keyed := [found for found in everything if found.key.startswith(text)]):
        return keyed
    path = Path(os.path.abspath(os.path.expanduser(text)))  # noqa: PTH100, PTH111 (these never raise)
    if text and os.path.isdir(path):  # noqa: PTH112
        if inside := [found for found in everything if found.path.resolve() == path.resolve()]:
            return inside
        if (path / MANIFEST).is_file() and (path / "tables").is_dir():
            return [look_at(path)]
    return []


def files_in(folder: Path) -> list[Path]:
    return [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]


def foreign_files(found: Found) -> list[str]:
    """Files in an entry's folder that somebody else put there, and that are therefore never deleted."""
    ours = {MANIFEST, "prepared", "used", *(found.manifest["files"] if found.manifest else ())}
    names = (path.relative_to(found.path).as_posix() for path in files_in(found.path))
    return sorted(
        name
        for name in names
        if not (name in ours or _DERIVED.fullmatch(name) or (not found.manifest and _USUAL.fullmatch(name)))
    )
