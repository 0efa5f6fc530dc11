"""Notices files that the first release misread. They get another cache key, and all others keep theirs."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_watching = ContextVar("watching for corrections", default=False)


class ReadingCorrected(BaseException):  # so that no reader takes it for a fault of a row
    pass


def mark_corrected() -> None:
    """Call this on giving other examples than the first release gave for the same bytes and options.

    A file that it refused needs no mark, because no cache entry was made from it.
    """
    if _watching.get():
        raise ReadingCorrected


@contextmanager
def watching_for_corrections() -> Iterator[None]:
    token = _watching.set(True)
    try:
        yield
    finally:
        _watching.reset(token)
