"""Tells, without reading it again, whether a corpus is still what it was when it was opened."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from wenxin_x.data.formats.objects import is_instance

# A file's times move in ticks, so a second write within one leaves no trace. Some disks count in 2 seconds.
_TICK_NS, _COARSE_TICK_NS = 50_000_000, 2_000_000_000


class FileWatch:
    """Goes by size, times and inode; and by content, for as long as the times are too recent to trust."""

    def __init__(self, path: Path, fingerprint: Callable[[], Any]) -> None:
        self._path, self._fingerprint = path.absolute(), fingerprint
        self._marks = self._look()
        self._content = None if self._settled() else fingerprint()

    def follows(self, corpus: Any) -> bool:
        """Whether this is the watched corpus, edited or not."""
        return isinstance(corpus, Path) and corpus.absolute() == self._path

    def is_same(self, corpus: Any) -> bool:
        try:
            if not self.follows(corpus) or self._look() != self._marks:
                return False
        except OSError:  # reading it again says what is wrong
            return False
        if self._content is not None:
            settled = self._settled()
            if self._fingerprint() != self._content:
                return False
            self._content = None if settled else self._content
        return True

    def _look(self) -> list[tuple[int, int, int, int]]:
        files = [self._path, *(sorted(self._path.iterdir()) if self._path.is_dir() else ())]
        stats = [file.stat() for file in files]
        return [(stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size, stat.st_ino) for stat in stats]

    def _settled(self) -> bool:
        changed = max(mark[1] for mark in self._marks)
        return time.time_ns() - changed > (_TICK_NS if changed % 1_000_000_000 else _COARSE_TICK_NS)


class ObjectWatch:
    """Keeps a shallow copy. Comparing with it is quick, because an unchanged text is the same object."""

    def __init__(self, rows: Any) -> None:
        self._rows = self._copy = rows  # a `datasets.Dataset` never changes
        if is_instance(rows, "pandas", "DataFrame"):
            self._copy = rows.copy()
        elif isinstance(rows, list):
            self._copy = [dict(row) if isinstance(row, Mapping) else row for row in rows]

    def follows(self, corpus: Any) -> bool:
        return corpus is self._rows

    def is_same(self, corpus: Any) -> bool:
        if not (isinstance(corpus, list) and isinstance(self._copy, list)):
            return corpus is self._copy or (hasattr(corpus, "equals") and corpus.equals(self._copy))
        try:
            return bool(corpus == self._copy)
        except (ValueError, TypeError):  # a cell is an array, or pandas' NA
            return False
