"""Makes a file or a folder appear whole or not at all, even through a power cut."""

import errno
import itertools
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from datasets_cache.locks import Lock, build_lock

NO_ROOM = frozenset({errno.ENOSPC, errno.EDQUOT, errno.EFBIG})
_WORKPLACES = f".*.{'[0-9a-f]' * 8}.partial"
_LOCK = "lock"


class NameTakenError(Exception):
    """Something appeared at the path while it was being written, so the new one lies at `kept`."""

    def __init__(self, kept: Path) -> None:
        super().__init__(kept)
        self.kept = kept


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def publish(partial: Path, path: Path, *, replace: bool = True) -> Path:
    """Put all of `partial` on the disk, and only then rename it. A folder replaces only an empty one.

    Without `replace`, a name that is taken gives way to a numbered one. Returns the name that was used.
    """
    everything = [*partial.rglob("*"), partial]
    for file in filter(Path.is_file, everything):
        _sync(file)
    with suppress(OSError):  # some file systems cannot sync a folder
        for folder in filter(Path.is_dir, everything):
            _sync(folder)
    if replace:
        _take_over(partial, path)
    else:
        numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
        path = next(name for name in itertools.chain([path], numbered) if _move_if_free(partial, name))
    with suppress(OSError):
        _sync(path.parent)
    return path


def _take_over(partial: Path, path: Path) -> None:
    """What was private stays private: the new file gets the mode and the group of the old one."""
    with suppress(OSError):
        old = path.stat()
        if stat.S_ISDIR(old.st_mode) == partial.is_dir():
            partial.chmod(stat.S_IMODE(old.st_mode) | (stat.S_IRWXU if partial.is_dir() else 0))
            os.chown(partial, -1, old.st_gid)
    partial.replace(path)


def _move_if_free(partial: Path, path: Path) -> bool:
    if partial.is_dir():
        try:
            _take_over(partial, path)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOTDIR):
                raise
            return False
        return True
    try:
        path.hardlink_to(partial)  # unlike a rename, it fails if the name is taken
    except OSError:
        if os.path.lexists(path):
            return False
        partial.replace(path)  # a file system without links
    return True


@contextmanager
def published(path: Path, *, replace: bool = True) -> Iterator[Path]:
    """Yield a place for a new file or folder, and publish it as `path` unless the block raises.

    The place's parent is a private folder beside `path`, which may also hold temporary files.
    """
    _remove_dead_workplaces(path)
    with _workplace(path) as folder:
        yield folder / "new"
        if (kept := publish(folder / "new", path, replace=replace)) != path:
            raise NameTakenError(kept)


@contextmanager
def _workplace(path: Path) -> Iterator[Path]:
    """Its lock tells others that its writer lives."""
    while True:
        folder = path.with_name(f".{path.name[:50]}.{os.urandom(4).hex()}.partial")
        with ExitStack() as held:
            held.callback(shutil.rmtree, folder, ignore_errors=True)
            folder.mkdir(0o700)
            try:
                state = held.enter_context(build_lock(folder / _LOCK))
            except FileNotFoundError:  # until it is locked, another writer may take it for a dead one's
                continue
            if state is not Lock.BUSY:
                yield folder
                return


def _remove_dead_workplaces(beside: Path) -> None:
    with suppress(OSError):
        for found in list(beside.parent.glob(_WORKPLACES)):
            with suppress(OSError):  # another user's, or just finished
                if found.is_symlink() or not found.is_dir():  # earlier releases wrote bare files
                    if found.name.rsplit(".", 2)[0] == f".{beside.name}":
                        found.unlink()
                    continue
                with build_lock(found / _LOCK) as state:
                    if state is Lock.TAKEN:
                        shutil.rmtree(found)


def remove_leftovers(folder: Path) -> None:
    """Remove what a killed writer left unpublished. The caller must own `folder`."""
    for partial in list(folder.rglob(".*.partial")):
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)
