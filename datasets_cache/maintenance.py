"""Listing, verifying and pruning a cache."""

import os
import re
import shutil
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

from datasets_cache.errors import CacheError, DamagedEntryError
from datasets_cache.inventory import Found, files_in, foreign_files, list_folder, select
from datasets_cache.locks import Lock, build_lock, lock
from datasets_cache.manifest import MANIFEST, find_damage, read_stamp
from datasets_cache.store import WORK_FOLDER, Store, lock_path, work_folder

__all__ = ["EntryInfo", "Pruned", "list_entries", "prune"]

_LOCK_FILE = re.compile(r"(?P<key>[0-9a-f]{32})\.lock")
# Without locks, only a long silence shows that a builder is dead.
_SILENCE = timedelta(days=1)
_REASONS = {
    Lock.BUSY: "a running process is using it",
    Lock.UNSUPPORTED: "this file system has no locks to show whether it is in use; delete the folder by hand",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class EntryInfo:
    """One line of an inventory. "unreadable" means a newer format or no permission, which is not damage."""

    key: str
    name: str
    path: Path
    origin: str
    bytes: int
    rows: dict[str, int]  # by table
    last_used: datetime  # built, found by `get_or_build` or read
    status: Literal["ok", "damaged", "unreadable"]
    problems: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Pruned:
    """What `prune` did, or in a dry run would do."""

    removed: list[EntryInfo] = field(default_factory=list)
    kept: list[tuple[EntryInfo, str]] = field(default_factory=list)  # chosen, but spared for this reason
    leftovers: dict[Path, int] = field(default_factory=dict)  # dead builders' folders, and their bytes

    @property
    def bytes(self) -> int:
        return sum(info.bytes for info in self.removed) + sum(self.leftovers.values())


def list_entries(store: Store, selectors: Sequence[str] = (), *, checksums: bool = False) -> list[EntryInfo]:
    """Describe the entries that match any selector (by default all), the last prepared first.

    File sizes are always checked; `checksums` reads every byte.
    """
    return [_describe(found, checksums) for found in _matching(store, selectors)]


def prune(
    store: Store,
    selectors: Sequence[str] = (),
    *,
    everything: bool = False,
    unused_for: timedelta | None = None,
    keep: int | None = None,
    damaged: bool = False,
    dry_run: bool = False,
) -> Pruned:
    """Delete the entries that meet all the given conditions, and whatever dead builders left.

    With no condition, no entry is deleted. `keep` spares that many of the last prepared sound entries of
    each name. Entries in use, of a newer format, or with somebody else's files in them always stay.
    """
    pruned = Pruned()
    if selectors or everything or damaged or unused_for is not None or keep is not None:
        sound: Counter[str] = Counter()
        for found in _matching(store, selectors):
            info = _describe(found, checksums=damaged)
            if info.status == "ok":
                sound[info.name] += 1
                if damaged or sound[info.name] <= (keep or 0):
                    continue
            elif damaged and info.status != "damaged":
                continue
            if unused_for is not None and datetime.now(UTC) - info.last_used < unused_for:
                continue
            if reason := _reason_to_spare(store, found, info) or _remove(store, found, dry_run):
                pruned.kept.append((info, reason))
            else:
                pruned.removed.append(info)
    pruned.leftovers.update(_clear_leftovers(store, dry_run))
    return pruned


def _matching(store: Store, selectors: Sequence[str]) -> list[Found]:
    if not selectors:
        return select(store.root, None)
    matches: dict[Path, Found] = {}
    for selector in selectors:
        if not (selected := select(store.root, selector)):
            names = ", ".join(sorted({found.name for found in select(store.root, None)}))
            fix = f"give a key, a path or one of the names {names}" if names else "prepare some data first"
            raise CacheError(f"{store.root}: no cache entry matches {selector!r}.\nFix: {fix}.")
        matches.update({found.path: found for found in selected})
    return sorted(matches.values(), key=lambda found: -found.prepared)


def _stats(paths: Iterable[Path]) -> list[os.stat_result]:
    stats = []
    for path in paths:
        with suppress(OSError):  # another process may be deleting it
            stats.append(path.lstat())
    return stats


def _size(folder: Path) -> int:
    return sum(stat.st_size for stat in _stats(files_in(folder)))


def _describe(found: Found, checksums: bool) -> EntryInfo:
    manifest = found.manifest
    status: Literal["ok", "damaged", "unreadable"]
    if manifest:
        try:
            problems = find_damage(found.path, manifest, checksums=checksums)
            status = "damaged" if problems else "ok"
        except PermissionError as error:
            status, problems = "unreadable", [str(error)]
        except OSError as error:
            status, problems = "damaged", [str(error)]
    elif isinstance(found.fault, DamagedEntryError):
        status, problems = "damaged", [found.fault.damage]
    else:
        status, problems = "unreadable", [str(found.fault).splitlines()[0].removeprefix(f"{found.path}: ")]
    tables = manifest["tables"] if manifest else {}
    return EntryInfo(
        key=found.key,
        name=found.name,
        path=found.path,
        origin=manifest["origin"] if manifest else "",
        bytes=_size(found.path),
        rows={name: sum(table["shard_rows"]) for name, table in tables.items()},
        last_used=datetime.fromtimestamp(max(found.prepared, read_stamp(found.path, "used")) / 1e9, UTC),
        status=status,
        problems=tuple(problems),
    )


def _reason_to_spare(store: Store, found: Found, info: EntryInfo) -> str | None:
    if found.path.parent != store.root / "entries" or found.path.is_symlink():
        return "it lies outside this cache"
    if info.status == "unreadable":
        return info.problems[0]
    if foreign := foreign_files(found):
        return f"it holds files that the cache did not write, such as {foreign[0]}"
    return None


def _remove(store: Store, found: Found, dry_run: bool) -> str | None:
    """Delete an entry that nobody reads or rebuilds; otherwise return the reason not to."""
    try:
        with ExitStack() as stack:
            if not dry_run:
                (store.root / "building").mkdir(exist_ok=True)
                state = stack.enter_context(build_lock(lock_path(store.root, found.key)))
                if state is not Lock.TAKEN:
                    return _REASONS[state]
            with suppress(FileNotFoundError):
                # NFS grants an exclusive lock only on a file that is open for writing.
                manifest = stack.enter_context((found.path / MANIFEST).open("r+b"))
                if (state := lock(manifest.fileno())) is not Lock.TAKEN:
                    return _REASONS[state]
            if not dry_run:
                # The entry vanishes at once; if we die halfway, the rest is an ordinary leftover.
                trash = found.path.rename(work_folder(store.root, found.key))
                stack.callback(shutil.rmtree, trash)
    except FileNotFoundError:
        return None  # another prune was quicker
    except OSError as error:
        return f"it cannot be deleted ({error.strerror})"
    return None


def _clear_leftovers(store: Store, dry_run: bool) -> dict[Path, int]:
    leftovers = {}
    for path in list_folder(store.root / "building"):
        work = WORK_FOLDER.fullmatch(path.name)
        parts = work or _LOCK_FILE.fullmatch(path.name)
        if not parts or path.is_symlink() or path.is_dir() != bool(work):
            continue
        # What cannot be locked or deleted, as in a read-only cache, stays and is not reported.
        with suppress(OSError), ExitStack() as stack:
            if work and work["unlocked"]:
                changed = max((stat.st_mtime for stat in _stats([path, *files_in(path)])), default=0)
                dead = time.time() - changed > _SILENCE.total_seconds()
            elif dry_run:
                dead = _is_free(lock_path(store.root, parts["key"]))
            else:
                dead = stack.enter_context(build_lock(lock_path(store.root, parts["key"]))) is Lock.TAKEN
            if work and dead and path.exists():
                size = _size(path)
                if not dry_run:
                    shutil.rmtree(path)
                leftovers[path] = size
    return leftovers


def _is_free(path: Path) -> bool:
    """Try a build lock without making or deleting its file."""
    try:
        with path.open("r+b") as file:
            return lock(file.fileno()) is Lock.TAKEN
    except FileNotFoundError:
        return True
