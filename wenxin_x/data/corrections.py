"""Notices files that the first release misread. They get another cache key, and all others keep theirs."""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from datasets_cache import Entry, EntryWriter, Store
from wenxin_x.errors import DataError, WenxinXWarning

logger = logging.getLogger("wenxin_x")

# Every new entry records this. It enters a key only if the first release would have read the files otherwise.
READING = {"_reading": 2}
_READ_AGAIN = ".read-again"  # a folder that names the first release's entries which were found to be right

_watching = ContextVar("watching for corrections", default=False)
_resumed_key = ContextVar[str | None]("the entry of the run that is being resumed", default=None)


class ReadingCorrected(BaseException):  # so that no reader takes it for a fault of a row
    pass


def mark_corrected() -> None:
    """Call this on giving other examples than the first release gave for the same bytes and options.

    A file that it refused needs no mark, because no cache entry was made from it.
    """
    if _watching.get():
        raise ReadingCorrected


@contextmanager
def _setting(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def watching_for_corrections() -> AbstractContextManager[None]:
    return _setting(_watching, True)


def resuming_on(key: str | None) -> AbstractContextManager[None]:
    """Inside, files that the entry `key` was made from give that entry, even if it misread them."""
    return _setting(_resumed_key, key)


def resumed_key() -> str | None:
    return _resumed_key.get()


def find_or_build(
    name: str,
    recipe: Mapping[str, Any],
    build: Callable[[EntryWriter], None],
    read: Callable[[], None],
    origin: str,
) -> tuple[Entry, bool]:
    """Try the key of the first release, and on the first correction start again under the other.

    An entry of that release cannot say whether it was misread, so `read` goes through its files once.
    """
    store, corrected = Store(), {**recipe, **READING}
    resumed = store.key(name, recipe) == _resumed_key.get() and store.holds(name, recipe)
    if resumed or not store.holds(name, corrected):
        with suppress(ReadingCorrected), watching_for_corrections():
            entry, hit = store.get_or_build(name, recipe, build, origin=origin)
            mark = store.root / _READ_AGAIN / entry.key
            if "_reading" not in entry.metadata and not mark.exists():
                _read_again(read, mark, resumed=resumed)
            return entry, hit
        logger.info("Some rows need tidying, which is part of the key, so the build starts again.")
    return store.get_or_build(name, corrected, build, origin=origin)


def _read_again(read: Callable[[], None], mark: Path, *, resumed: bool) -> None:
    try:
        read()
    except (ReadingCorrected, DataError):
        if not resumed:
            raise
        warnings.warn(
            "This run began with an earlier release, which read these files otherwise. It goes on with the "
            "rows as they were read then; start a new run to train on the corrected ones.",
            WenxinXWarning,
            stacklevel=2,
        )
    else:
        with suppress(OSError):  # a read-only cache only costs the reading next time
            mark.parent.mkdir(exist_ok=True)
            mark.touch()
