"""Finding entries, and building the missing ones exactly once."""

import errno
import json
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from datasets_cache.entry import Entry
from datasets_cache.errors import CacheError, DamagedEntryError
from datasets_cache.inventory import foreign_files, look_at, select
from datasets_cache.locks import Lock, build_lock
from datasets_cache.manifest import JSON, canonical, make_key, slug, write_stamp
from datasets_cache.publishing import NO_ROOM, publish
from datasets_cache.writer import EntryWriter

logger = logging.getLogger("datasets_cache")

# A folder in building/. Its maker holds the key's lock, unless the name ends in ".unlocked".
WORK_FOLDER = re.compile(r"(?P<key>[0-9a-f]{32})\.[0-9a-f]{16}(?P<unlocked>\.unlocked)?")


class Store:
    """The cache in `root`: by default WENXIN_X_CACHE, else wenxin-x in the user's cache folder."""

    def __init__(self, root: str | os.PathLike[str] | None = None) -> None:
        root = root or os.environ.get("WENXIN_X_CACHE")
        root = root or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "wenxin-x")
        self._root = Path(root).expanduser().absolute()

    def __repr__(self) -> str:
        return f"Store({str(self._root)!r})"

    @property
    def root(self) -> Path:
        return self._root

    def find(self, selector: str | os.PathLike[str] | None = None) -> list[Entry]:
        """Open the entries with this name, key (6 characters or more) or path, the last prepared first.

        If that first one cannot be opened its error is raised, so that an older entry never stands in
        for it unnoticed. Other unusable entries are left out.
        """
        entries: list[Entry] = []
        for found in select(self._root, selector):
            try:
                entries.append(Entry(found.path))
            except CacheError as error:
                if not entries:
                    raise
                logger.info("Passing over %s", str(error).splitlines()[0])
        return entries

    @staticmethod
    def key(name: str, recipe: Mapping[str, JSON]) -> str:
        return make_key(name, json.loads(json.dumps(dict(recipe))))

    def holds(self, name: str, recipe: Mapping[str, JSON]) -> bool:
        """Whether an entry, sound or not, is there for `name` and `recipe`."""
        return self._entry_path(name, self.key(name, recipe)).exists()

    def _entry_path(self, name: str, key: str) -> Path:
        return self._root / "entries" / f"{slug(name)}-{key}"

    def get_or_build(
        self,
        name: str,
        recipe: Mapping[str, JSON],
        build: Callable[[EntryWriter], None],
        *,
        origin: str = "",
        quiet: bool = False,
    ) -> tuple[Entry, bool]:
        """Return the entry for `name` and `recipe`, and whether it was there without this call building it.

        The recipe must hold everything that changes what `build` writes. If `build` raises, nothing is
        published. `origin` is shown in listings, and is no part of the key. With `quiet`, a build is
        logged only if it replaces a damaged entry.
        """
        recipe = json.loads(json.dumps(dict(recipe)))
        key = self.key(name, recipe)
        path = self._entry_path(name, key)
        entry, _ = self._reuse(path, key)
        if entry:
            return entry, True

        @cache  # said once, however many builders go first
        def say_waiting() -> None:
            logger.info("Waiting for another process that is building %s (%s).", name, key[:12])

        with ExitStack() as stack:
            with self._writing():
                path.parent.mkdir(parents=True, exist_ok=True)
                (self._root / "building").mkdir(exist_ok=True)
                state = stack.enter_context(build_lock(lock_path(self._root, key), on_wait=say_waiting))
            entry, damage = self._reuse(path, key)
            if entry:
                return entry, True
            if damage or not quiet:
                reason = f"its entry is damaged ({damage})" if damage else self._why_missing(name, recipe)
                logger.info("Building %s (%s): %s.", name, key[:12], reason)
            if state is Lock.TAKEN:
                self._clear_leftovers(key)
            else:
                logger.info("%s has no file locks, so another process may build the same entry.", self._root)

            work = work_folder(self._root, key, locked=state is Lock.TAKEN)
            stack.callback(shutil.rmtree, work, ignore_errors=True)
            with self._writing():
                (work / "new").mkdir(parents=True)
                writer = EntryWriter(work / "new")
            stack.callback(writer._close)
            # Other faults in here may concern the caller's own files, so they pass through unchanged.
            with self._writing(only=NO_ROOM):
                build(writer)
            with self._writing():
                writer._seal(name, key, recipe, origin)
                return self._publish(work, path, key), False

    def _reuse(self, path: Path, key: str) -> tuple[Entry | None, str]:
        """Return the sound entry at `path`, or None and the damage, if there is any."""
        if not os.path.lexists(path):
            return None, ""
        try:
            entry = Entry(path)
        except DamagedEntryError as error:
            return None, error.damage
        if entry.key != key:
            return None, "its folder holds another entry"
        write_stamp(path, "prepared")
        return entry, ""

    def _publish(self, work: Path, path: Path, key: str) -> Entry:
        """One rename makes the whole entry appear. Without locks, the first builder to get here wins."""
        entry, damage = self._reuse(path, key)
        if entry:
            return entry
        if damage:
            for name in foreign_files(look_at(path)):
                if not (kept := work / "new" / name).exists():
                    kept.parent.mkdir(parents=True, exist_ok=True)
                    (path / name).rename(kept)
            path.rename(work / "old")
        try:
            publish(work / "new", path)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
        return Entry(path)

    def _clear_leftovers(self, key: str) -> None:
        """With the key's lock held, any other work on this key is a dead process's."""
        for path in (self._root / "building").glob(f"{key}.*"):
            if (parts := WORK_FOLDER.fullmatch(path.name)) and not parts["unlocked"]:
                shutil.rmtree(path, ignore_errors=True)

    def _why_missing(self, name: str, recipe: Mapping[str, JSON]) -> str:
        others = [
            (_differences(found.manifest["recipe"], recipe), found.key)
            for found in select(self._root, None)
            if found.manifest and found.name == name
        ]
        others = [(shown, key) for names, key in others if (shown := _without_private(names)) or not names]
        if not others:
            return "it is not in the cache yet"
        differences, key = min(others, key=lambda other: len(other[0]))
        return f"it differs from entry {key[:12]} in {', '.join(differences) or 'its folder name'}"

    @contextmanager
    def _writing(self, only: frozenset[int] | None = None) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if only and error.errno not in only:
                raise
            fix = "set WENXIN_X_CACHE to a folder that you can write to"
            if error.errno in NO_ROOM:
                fix = "free some space (see `wenxin-x cache prune`), or set WENXIN_X_CACHE to a larger disk"
            cause = os.strerror(error.errno) if error.errno else error
            raise CacheError(
                f"{self._root}: cannot write to the cache ({cause}). Its entries are unharmed.\nFix: {fix}."
            ) from error


def lock_path(root: Path, key: str) -> Path:
    return root / "building" / f"{key}.lock"


def work_folder(root: Path, key: str, *, locked: bool = True) -> Path:
    return root / "building" / f"{key}.{os.urandom(8).hex()}{'' if locked else '.unlocked'}"


def _differences(old: Mapping[str, JSON], new: Mapping[str, JSON]) -> list[str]:
    """Name the top-level keys that differ, with both values where they are short enough to read."""
    differences = []
    for name in dict.fromkeys([*new, *old]):
        before, after = (canonical(side[name]) if name in side else "unset" for side in (old, new))
        if before != after:
            short = max(len(before), len(after)) <= 24
            differences.append(f"{name} ({before} before, {after} now)" if short else name)
    return differences


def _without_private(differences: list[str]) -> list[str]:
    """A recipe's keys that start with an underscore mean nothing to whoever reads the log."""
    return [each for each in differences if not each.startswith("_")]
