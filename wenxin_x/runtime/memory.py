"""Turns a framework's report of exhausted memory into advice."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from wenxin_x.errors import TrainingError

# The frameworks share no exception class for it.
_REPORT = re.compile(
    r"out of memory|ResourceExhausted|can't allocate memory|memory not enough", re.IGNORECASE
)


@contextmanager
def memory_advice(doing: str, fix: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError, OSError, SystemError) as error:
        if not isinstance(error, MemoryError) and not _REPORT.search(str(error)):
            raise
        raise TrainingError(f"Memory ran out {doing}.\nFix: {fix}.") from error
