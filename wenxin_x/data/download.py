"""Fetches a data set's official files once, checks them, and unpacks them into the cache folder."""

import hashlib
import logging
import shutil
import tarfile
import tempfile
import threading
import zipfile
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from datasets_cache.publishing import publish
from wenxin_x.data.formats.limits import check_unpacking
from wenxin_x.errors import ConfigError, DataError

logger = logging.getLogger("wenxin_x")

_FOLDER = "downloads-v1"
_TIMEOUT_SECONDS = 8
_ALGORITHMS = {64: "sha256", 32: "md5"}  # by the length of the digest


@dataclass(frozen=True, slots=True)
class Download:
    """A file, or a zip or tar archive, with its SHA-256 (or MD5, where only that is published).

    Where only the files inside an archive have checksums, map their names to them; the rest is not kept.
    """

    url: str
    checksum: str | Mapping[str, str]

    def __post_init__(self) -> None:
        digests = [self.checksum] if isinstance(self.checksum, str) else list(self.checksum.values())
        if not digests or any(len(digest) not in _ALGORITHMS for digest in digests):
            raise ConfigError(
                f"The checksum {self.checksum!r} of {self.url} is neither SHA-256 nor MD5.\n"
                "Fix: give the 64 hexadecimal digits that `sha256sum FILE` prints."
            )


def fetch(name: str, downloads: Sequence[Download], ways_out: str) -> Path:
    """Return the folder that holds all of `downloads`. It appears whole or not at all."""
    from http.client import HTTPException

    from datasets_cache import Store

    version = hashlib.sha256(" ".join(str(item.checksum) for item in downloads).encode()).hexdigest()
    folder = Path(Store().root) / _FOLDER / f"{name}-{version[:12]}"
    if folder.is_dir():
        return folder
    current = downloads[0]
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as scratch:
            unpacked = Path(scratch, "files")
            unpacked.mkdir()
            for current in downloads:
                logger.info("Downloading %s", current.url)
                _add(current, unpacked, Path(scratch))
            publish(unpacked, folder)
    except (OSError, HTTPException, ValueError, zipfile.BadZipFile, tarfile.TarError) as error:
        if not folder.is_dir():  # else another process finished first
            cause = getattr(error, "reason", None) or error
            raise DataError(
                f"Cannot download {name} from {current.url}: {cause}.\nFix: {ways_out}"
            ) from error
    return folder


def _add(download: Download, folder: Path, scratch: Path) -> None:
    saved, name = scratch / "download", download.url.partition("?")[0].rpartition("/")[2]
    with _connect(download.url) as response, saved.open("wb") as file:
        shutil.copyfileobj(response, file)
    if isinstance(download.checksum, str):
        _check(saved, download.checksum)
        _unpack(saved, name, folder)
        return
    unchecked = Path(tempfile.mkdtemp(dir=scratch))
    _unpack(saved, name, unchecked)
    for member, checksum in download.checksum.items():
        if (path := next(unchecked.rglob(member), None)) is None:
            raise ValueError(f"the archive holds no {member}")
        _check(path, checksum)
        path.rename(folder / path.name)


def _check(path: Path, published: str) -> None:
    with path.open("rb") as file:
        found = hashlib.file_digest(file, _ALGORITHMS[len(published)]).hexdigest()
    if found != published.lower():
        raise ValueError(f"its checksum is {found}, not the published {published}")


def _connect(url: str) -> Any:
    """A socket's timeout covers neither name lookup nor trying address after address; this deadline does."""
    from urllib.request import urlopen

    answer: Future[Any] = Future()

    def ask() -> None:
        try:
            answer.set_result(urlopen(url, timeout=_TIMEOUT_SECONDS))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    try:
        return answer.result(_TIMEOUT_SECONDS)
    except TimeoutError:
        raise TimeoutError(f"no answer within {_TIMEOUT_SECONDS} seconds") from None


def _unpack(path: Path, name: str, folder: Path) -> None:
    """Only regular files are written, so an archive can plant no link or device."""
    if name.endswith(".zip"):
        with zipfile.ZipFile(path) as archive:
            check_unpacking(sum(entry.file_size for entry in archive.infolist()), path.stat().st_size, name)
            for entry in archive.infolist():
                if not entry.is_dir():
                    _write(archive.open(entry), entry.filename, folder)
    elif name.endswith((".tar", ".tar.gz", ".tgz")):
        with tarfile.open(path) as tar:
            unpacked = 0
            for member in tar:
                unpacked += max(member.size, tarfile.BLOCKSIZE)
                check_unpacking(unpacked, path.stat().st_size, name)
                if member.isfile():
                    _write(tar.extractfile(member), member.name, folder)
    else:
        path.rename(folder / name)


def _write(content: Any, name: str, folder: Path) -> None:
    windows = PureWindowsPath(name)  # it splits on both kinds of slash
    if windows.anchor or ".." in windows.parts:
        raise ValueError(f"the archive holds {name!r}, which would land outside its folder")
    target = folder / PurePosixPath(name)
    target.parent.mkdir(parents=True, exist_ok=True)
    with content, target.open("wb") as file:
        shutil.copyfileobj(content, file)
