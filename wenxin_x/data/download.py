"""Fetches a data set's official files once, and unpacks them into the cache folder."""

import hashlib
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from datasets_cache.publishing import published
from wenxin_x._support.transfer import (
    ALGORITHMS,
    Address,
    TransferError,
    check_file,
    download,
    downloads_folder,
    mirrored,
    one_at_a_time,
)
from wenxin_x.data.formats.limits import check_unpacking
from wenxin_x.errors import ConfigError, DataError


@dataclass(frozen=True, slots=True)
class Download:
    """A file, or a zip or tar archive, with its SHA-256 (or MD5, where only that is published).

    Where only the files inside an archive have checksums, map their names to them; the rest is not kept.
    `mirrors` are tried in turn after `url`: addresses of the same file, or downloads that hold the same data.
    """

    url: str
    checksum: str | Mapping[str, str]
    mirrors: Sequence["str | Download"] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        digests = [self.checksum] if isinstance(self.checksum, str) else list(self.checksum.values())
        if not digests or any(len(digest) not in ALGORITHMS for digest in digests):
            raise ConfigError(
                f"The checksum {self.checksum!r} of {self.url} is neither SHA-256 nor MD5.\n"
                "Fix: give the 64 hexadecimal digits that `sha256sum FILE` prints."
            )
        if isinstance(self.mirrors, str):
            raise ConfigError(f"The mirrors of {self.url} are one string.\nFix: give a list of addresses.")


def files_at(folder_url: str, checksums: Mapping[str, str]) -> tuple[Download, ...]:
    """One download for each named file of a folder on a server."""
    return tuple(Download(f"{folder_url}/{name}", checksum) for name, checksum in checksums.items())


def fetch(name: str, downloads: Sequence[Download], ways_out: str) -> Path:
    """Return the folder that holds all of `downloads`. It appears whole or not at all."""
    version = hashlib.sha256(" ".join(str(item.checksum) for item in downloads).encode()).hexdigest()
    folder = downloads_folder() / f"{name}-{version[:12]}"
    try:
        if len(downloads) == 1:
            _fetch_one(downloads[0], folder)
        elif not folder.is_dir():
            _fetch_several(downloads, folder)
    except (TransferError, OSError) as error:
        raise DataError(
            f"Cannot download {name} ({error}).\n"
            "Fix: run this again, which keeps what has arrived; where the address is blocked, set "
            f"https_proxy or WENXIN_X_MIRROR. Or {ways_out}"
        ) from error
    return folder


def _fetch_several(downloads: Sequence[Download], folder: Path) -> None:
    """Those that have arrived are kept until all have, so that a second try need not fetch them again."""
    waiting = folder.with_name(f".{folder.name}.arrived")
    with one_at_a_time(folder):
        if folder.is_dir():
            return
        arrived = [_fetch_one(item, waiting / str(number)) for number, item in enumerate(downloads)]
        with published(folder) as whole:
            for each in arrived:
                shutil.copytree(each, whole, dirs_exist_ok=True)
        shutil.rmtree(waiting)


def _fetch_one(item: Download, folder: Path) -> Path:
    # A mirror of the same file may name it otherwise, so it is unpacked as the original would be.
    originals = [(item.url, item)]
    originals += [(each, item) if isinstance(each, str) else (each.url, each) for each in item.mirrors]
    by_address = {
        Address(mirrored(url), each.checksum if isinstance(each.checksum, str) else None): each
        for url, each in originals
    }

    def install(file: Path, address: Address) -> None:
        try:
            with published(folder) as unpacked:
                _install(by_address[address], file, unpacked)
        except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError) as error:
            raise ValueError(f"the archive is damaged: {error}") from error

    return download(list(by_address), folder, install)


def _install(item: Download, file: Path, folder: Path) -> None:
    name = item.url.partition("?")[0].rpartition("/")[2]
    folder.mkdir()
    if isinstance(item.checksum, str):
        _unpack(file, name, folder)
        return
    unchecked = folder.with_name("unchecked")
    unchecked.mkdir()
    _unpack(file, name, unchecked)
    for member, checksum in item.checksum.items():
        if (path := next(unchecked.rglob(member), None)) is None:
            raise ValueError(f"the archive holds no {member}")
        check_file(path, checksum)
        path.rename(folder / path.name)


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
