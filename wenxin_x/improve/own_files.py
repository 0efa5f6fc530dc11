"""Writes into folders that also hold the user's files, and replaces only what it wrote itself."""

import itertools
import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from datasets_cache.publishing import publish
from wenxin_x._support.files import read_json, write_json
from wenxin_x.data.formats.text import file_digest
from wenxin_x.errors import ConfigError

logger = logging.getLogger("wenxin_x")

FORMAT_VERSION = 1
_GROWING = "log"  # in place of a digest, for a file that is only ever added to


class OwnFiles:
    """`record` lists the files that were written, each with its digest, so an edited one is the user's."""

    def __init__(self, record: Path) -> None:
        self._record = record
        stored = read_json(record, newest_version=FORMAT_VERSION) if record.exists() else {}
        self._digests: dict[str, str] = stored.get("files", {})

    def write(self, path: Path, lines: Iterable[str], encoding: str = "utf-8") -> Path:
        """Write at `path`, or under a numbered name if that is another's. Return the name that was used."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
            draft = Path(scratch, "new")
            with draft.open("w", encoding=encoding, newline="\n") as file:
                file.writelines(f"{line}\n" for line in lines)
            digest = file_digest(draft)
            for place in _names(path):
                present = file_digest(place) if place.is_file() else None
                if present == digest:
                    break
                if not os.path.lexists(place) or (present and present == self._digests.get(self._key(place))):
                    publish(draft, place)
                    self._note(place, digest)
                    break
        return _said(path, place)

    def log(self, path: Path) -> Path:
        """Return a file to add lines to."""
        path.parent.mkdir(parents=True, exist_ok=True)
        place = next(
            each for each in _names(path) if not os.path.lexists(each) or self._key(each) in self._digests
        )
        self._note(place, _GROWING)
        return _said(path, place)

    def _key(self, path: Path) -> str:
        return os.path.relpath(path, self._record.parent)

    def _note(self, path: Path, digest: str) -> None:
        self._digests[self._key(path)] = digest
        write_json(self._record, {"format_version": FORMAT_VERSION, "files": self._digests})


@contextmanager
def own_files(record: Path) -> Iterator[OwnFiles]:
    """Hold the record, since a second sweep would replace files that the first still needs."""
    try:
        claim = FileLock(record.with_suffix(".lock")).acquire(blocking=False)
    except Timeout:
        raise ConfigError(
            f"Another sweep is still going in {record.parent.resolve()}.\n"
            "Fix: wait for it, or start this one from another folder."
        ) from None
    with claim:
        yield OwnFiles(record)


def _names(path: Path) -> Iterator[Path]:
    return itertools.chain([path], (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2)))


def _said(wanted: Path, used: Path) -> Path:
    if used != wanted:
        logger.info("%s is not a file that wenxin-x wrote, so it stays, and %s is used.", wanted, used.name)
    return used
