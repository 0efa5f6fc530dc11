"""Advisory file locks. The kernel frees them when their process dies, so none is ever stale.

`filelock` has no shared lock on a read-only file, which is what a reader needs.
"""

import errno
import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from pathlib import Path

_NO_LOCKS = {errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL}
_build_descriptors: set[int] = set()


class Lock(Enum):
    TAKEN = auto()
    BUSY = auto()
    UNSUPPORTED = auto()  # some network file systems


def lock(descriptor: int, *, shared: bool = False, wait: bool = False) -> Lock:
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return Lock.BUSY
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        return Lock.UNSUPPORTED
    return Lock.TAKEN


def is_file_at(descriptor: int, path: Path) -> bool:
    """Whether `path` still names the file that was opened."""
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


@contextmanager
def build_lock(path: Path, *, on_wait: Callable[[], None] | None = None) -> Iterator[Lock]:
    """Be the only process that changes one key. Without `on_wait`, yield BUSY instead of waiting."""
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        _build_descriptors.add(descriptor)
        try:
            state = lock(descriptor)
            if state is Lock.BUSY and on_wait:
                on_wait()
                state = lock(descriptor, wait=True)
            # A holder deletes the file as it leaves, and a lock on a deleted file excludes nobody.
            if state is Lock.TAKEN and not is_file_at(descriptor, path):
                continue
            try:
                yield state
            finally:
                if state is not Lock.BUSY:
                    with suppress(OSError):
                        path.unlink()
            return
        finally:
            _build_descriptors.discard(descriptor)
            os.close(descriptor)


def _drop_inherited_build_locks() -> None:
    """A forked worker that outlives a killed builder must not keep the other builders waiting."""
    while _build_descriptors:
        os.close(_build_descriptors.pop())


os.register_at_fork(after_in_child=_drop_inherited_build_locks)
