"""The one function that downloads a file: with retries, resume, mirrors, checksums and a progress bar."""

import base64
import glob
import hashlib
import json
import logging
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from datasets_cache import Store
from datasets_cache.locks import build_lock
from datasets_cache.publishing import NO_ROOM, publish
from wenxin_x._support.version import VERSION
from wenxin_x.errors import ConfigError

logger = logging.getLogger("wenxin_x")

ALGORITHMS = {64: "sha256", 32: "md5"}  # by the length of the digest
_TIMEOUT_SECONDS = 8
_PAUSES_SECONDS = (0.5, 1.0)  # before each further try, counted from the last one that got somewhere
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_PIECE_BYTES = 1 << 20
_WEB_PAGE = "a web page came in place of the file, as from a proxy that wants a login"


class Address(NamedTuple):
    url: str
    checksum: str | None = None  # without one, only what the server says of the file can be checked


class TransferError(Exception):
    """No address gave the file. The caller knows what it was for, and so words the fix."""


def downloads_folder() -> Path:
    return Path(Store().root) / "downloads-v1"


def mirrored(url: str) -> str:
    """WENXIN_X_MIRROR names a server or a folder that has https://HOST/PATH at HOST/PATH."""
    mirror = os.environ.get("WENXIN_X_MIRROR", "")
    if not mirror or not url.startswith("https://"):
        return url
    if "://" not in mirror:
        if not (folder := Path(mirror).expanduser()).is_dir():
            raise ConfigError(
                f"WENXIN_X_MIRROR is {mirror!r}, which is neither an address nor a folder.\n"
                "Fix: give a folder that exists, or an address that starts with http:// or https://."
            )
        mirror = folder.resolve().as_uri()
    return f"{mirror.rstrip('/')}/{url.removeprefix('https://')}"


def check_file(path: Path, published: str) -> None:
    with path.open("rb") as file:
        found = hashlib.file_digest(file, ALGORITHMS[len(published)]).hexdigest()
    if found != published.lower():
        with path.open("rb") as file:
            if file.read(256).lstrip().lower().startswith((b"<!doctype html", b"<html")):
                raise ValueError(_WEB_PAGE)
        raise ValueError(f"its checksum is {found}, not the published {published}")


@contextmanager
def one_at_a_time(target: Path) -> Iterator[None]:
    """Workers that start together all want the same file; one fetches it, and the rest wait."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with build_lock(
        target.with_name(f".{target.name}.lock"),
        on_wait=lambda: logger.info("Waiting for another process to download %s", target.name),
    ):
        yield


def download(
    addresses: Sequence[Address], target: Path, install: Callable[[Path, Address], None] | None = None
) -> Path:
    """Make `target` from the first address that gives a whole, verified file, unless it exists.

    `install` makes it from that file in place of a rename, and may refuse the file with a ValueError.
    What arrived of an unfinished file is kept, and the next call continues from there.
    """
    if target.exists():
        return target
    from http.client import HTTPException

    faults = []
    with one_at_a_time(target):
        if target.exists():
            return target
        for address in addresses:
            logger.info("Downloading %s", address.url)
            part = _Part(address, target)
            try:
                part.complete()
                if install:
                    install(part.path, address)
                else:
                    publish(part.path, target)
            except (OSError, HTTPException, ValueError) as error:
                if getattr(error, "errno", None) in NO_ROOM:
                    raise TransferError(f"{address.url}: there is no room in {target.parent}") from error
                if isinstance(error, ValueError):
                    part.discard()
                faults.append(f"{address.url}: {_cause(error)}")
                continue
            for leftover in target.parent.glob(f".{glob.escape(target.name)}.{'?' * 12}.part*"):
                leftover.unlink()
            return target
    raise TransferError("; ".join(faults))


def _cause(error: Exception) -> str:
    from urllib.error import HTTPError

    if isinstance(error, HTTPError):
        return f"HTTP {error.code} {error.reason}"
    return str(getattr(error, "reason", None) or error).partition("\n")[0].rstrip(".")


class _Part:
    """What has arrived of a file. Addresses with one checksum share it, so a mirror continues it."""

    def __init__(self, address: Address, target: Path) -> None:
        identity = hashlib.sha256((address.checksum or address.url).encode()).hexdigest()[:12]
        self.path = target.with_name(f".{target.name}.{identity}.part")
        # What the server said of a file with no published checksum, when it sent the first byte.
        self._notes = target.with_name(f"{self.path.name}-notes")
        self._address, self._answered = address, False

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
        self._notes.unlink(missing_ok=True)

    def complete(self) -> None:
        """A file that was pieced together and is wrong gets one more chance, from its first byte."""
        for last_chance in (False, True):
            resumed = self._receive_with_retries()
            try:
                if checksum := self._address.checksum or self._noted("md5"):
                    check_file(self.path, checksum)
                return
            except ValueError:
                if last_chance or not resumed:
                    raise
                self.discard()

    def _noted(self, key: str) -> str | None:
        with suppress(OSError, ValueError, KeyError, TypeError):
            return str(json.loads(self._notes.read_bytes())[key] or "") or None
        return None

    def _receive_with_retries(self) -> bool:
        from http.client import HTTPException

        pauses, furthest = iter(_PAUSES_SECONDS), self.size
        while True:
            try:
                return self._receive()
            except (OSError, HTTPException) as error:
                if self.size > furthest:
                    pauses, furthest = iter(_PAUSES_SECONDS), self.size
                if not self._may_pass(error) or (pause := next(pauses, None)) is None:
                    raise
                logger.info("Trying again from byte %d: %s.", self.size, _cause(error))
                time.sleep(pause)

    def _may_pass(self, error: Exception) -> bool:
        from http.client import HTTPException
        from socket import EAI_AGAIN
        from urllib.error import HTTPError

        if isinstance(error, HTTPError):
            return error.code in _PASSING_STATUSES
        fault = getattr(error, "reason", error)
        if getattr(fault, "errno", None) in NO_ROOM:
            return False
        # A host that has been silent from the start is blocked, and its mirrors should not wait.
        return (
            self._answered
            or isinstance(fault, ConnectionError | HTTPException)
            or getattr(fault, "errno", None) == EAI_AGAIN
        )

    def _receive(self) -> bool:
        """Ask for the rest of the file. Return whether earlier bytes were kept."""
        from urllib.error import HTTPError

        # Pieces of a file with no checksum may be joined only if the server vouches that it is unchanged.
        version = None if self._address.checksum else self._noted("version")
        start = self.size if self._address.checksum or version else 0
        asked = {"Range": f"bytes={start}-", "If-Range": version} if start else {}
        try:
            response = _connect(self._address.url, {name: value for name, value in asked.items() if value})
        except HTTPError as error:
            error.close()
            if error.code != 416 or not start:
                raise
            if error.headers.get("Content-Range") == f"bytes */{start}":
                return True  # nothing was left to send
            self.discard()
            return self._receive()
        with response:
            self._answered = True
            if response.status == 206:
                total = self._total_of_range(response.headers.get("Content-Range", ""), start)
            else:  # it sends the whole file
                length = response.headers.get("Content-Length", "")
                start, total = 0, int(length) if length.isdecimal() else None
                self._begin(response.headers)
            with self.path.open("ab") as file, _bar(self._address.url, start, total) as advance:
                while piece := response.read1(_PIECE_BYTES):
                    advance(file.write(piece))
        if total is not None and self.size < total:
            raise ConnectionError(f"the connection closed after {self.size:,} of {total:,} bytes")
        return start > 0

    def _total_of_range(self, sent: str, start: int) -> int | None:
        found = re.fullmatch(rf"bytes {start}-\d+/(\d+|\*)", sent)
        if not found:
            self.discard()
            raise ConnectionError(f"the server sent {sent!r} when asked for the bytes from {start}")
        return None if found[1] == "*" else int(found[1])

    def _begin(self, headers: Any) -> None:
        self.discard()
        if self._address.checksum:
            return
        if headers.get_content_type() == "text/html":
            raise ValueError(_WEB_PAGE)
        md5 = ""
        with suppress(ValueError):
            md5 = base64.b64decode(headers.get("Content-MD5", "")).hex()
        tag = headers.get("ETag", "")
        version = headers.get("Last-Modified") if not tag or tag.startswith("W/") else tag
        self._notes.write_text(json.dumps({"version": version, "md5": md5 if len(md5) == 32 else None}))


def _connect(url: str, headers: dict[str, str]) -> Any:
    """A socket's timeout covers neither name lookup nor trying address after address; this deadline does."""
    from urllib.request import Request, build_opener

    request = Request(url, headers={"User-Agent": f"wenxin-x/{VERSION}", **headers})
    answer: Future[Any] = Future()

    def ask() -> None:
        try:
            answer.set_result(build_opener().open(request, timeout=_TIMEOUT_SECONDS))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    try:
        return answer.result(_TIMEOUT_SECONDS)
    except TimeoutError:
        raise TimeoutError(f"no answer within {_TIMEOUT_SECONDS} seconds") from None


@contextmanager
def _bar(url: str, start: int, total: int | None) -> Iterator[Callable[[int], None]]:
    """On standard error, and only if that is a terminal."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=20),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task(re.split("[/=]", url)[-1], completed=start, total=total)
        yield lambda count: bar.advance(task, count)
