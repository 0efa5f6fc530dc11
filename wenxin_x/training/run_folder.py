"""A run folder, and the claim that one process has on it."""

import itertools
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from datasets_cache.locks import Lock, lock
from datasets_cache.publishing import published, remove_leftovers
from wenxin_x._support.files import read_json, require_free_folder, write_json
from wenxin_x.errors import ConfigError, cause_of
from wenxin_x.training.checkpoints import TrainingState, newest_checkpoint
from wenxin_x.training.settings import TrainSettings

FORMAT_VERSION = 1
LOCK_FILE = ".lock"
# These decide when things are written or how memory is used, so a resumed run may change them.
FREE_SETTINGS = ("save_every", "accumulate", "recompute", "shard")


@dataclass(frozen=True, slots=True)
class Run:
    """A finished run. `metrics` is the content of its metrics.json."""

    path: Path
    metrics: dict[str, Any]


def check_available(path: Path | None, *, resume: bool) -> None:
    """Refuse a folder that this run may not write to. It changes nothing, so it can come before slow work."""
    if path is None:
        if resume:
            raise ConfigError(
                "--resume needs to know which run to continue.\nFix: name its folder with --output."
            )
        return
    if (path / LOCK_FILE).exists():
        with locked(path):
            pass
    _check_contents(path, resume=resume)


def _check_contents(path: Path, *, resume: bool) -> None:
    if (path / "run.json").exists():
        if not resume:
            raise ConfigError(
                f"{path} already holds a run.\nFix: choose another --output, or add --resume to continue it."
            )
    elif resume:
        raise ConfigError(f"{path} holds no run to resume.\nFix: check --output, or leave out --resume.")
    else:
        require_free_folder(path, but=LOCK_FILE)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    try:
        claim = FileLock(path / LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise ConfigError(
            f"{path} is held by another run that is still going.\nFix: choose another --output, or wait."
        ) from None
    with claim:
        yield


def is_held(path: Path) -> bool:
    """Whether a process is at work in the folder. Asking needs no write access."""
    try:
        with (path / LOCK_FILE).open("rb") as file:
            return lock(file.fileno(), shared=True) is Lock.BUSY
    except OSError:
        return False


def new_numbered_folder(task: str) -> Path:
    stem = re.sub(r"[^\w.-]", "_", task)
    for number in itertools.count(1):
        path = Path("runs", f"{stem}-{number}")
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            continue
        return path
    raise AssertionError("the count is endless")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.model, self.checkpoints = path, path / "model", path / "checkpoints"
        self._steps, self._failure = path / "steps.jsonl", path / ".failure"

    @contextmanager
    def claim(self, description: Mapping[str, Any], *, resume: bool) -> Iterator[None]:
        """Hold the folder, and record `description` in it or check that a resumed run's is the same."""
        self.path.mkdir(parents=True, exist_ok=True)
        with locked(self.path):
            if resume:
                _check_contents(self.path, resume=True)
                _check_unchanged(self.path, self.description(), description)
                remove_leftovers(self.path)
            else:
                self._make_room()
                write_json(self.path / "run.json", {"format_version": FORMAT_VERSION, **description})
            yield

    def _make_room(self) -> None:
        _check_contents(self.path, resume=False)

    def description(self) -> dict[str, Any]:
        return read_json(self.path / "run.json", newest_version=FORMAT_VERSION)

    def newest_state(self) -> TrainingState | None:
        return newest_checkpoint(self.checkpoints)

    def keep_steps(self, last: int) -> None:
        """Cut the log back to where a checkpoint stands. A kill may have left half a line."""

        def kept(line: bytes) -> bool:
            whole = re.fullmatch(rb'{"step": (\d+),.*}\s+', line)
            return whole is not None and int(whole[1]) <= last

        with self._steps.open("a+b") as log:
            log.seek(0)
            log.truncate(sum(map(len, itertools.takewhile(kept, log))))

    def sync_steps(self) -> None:
        """Put the log on disk, so that a power cut leaves no checkpoint ahead of it."""
        with self._steps.open("ab") as log:
            os.fsync(log.fileno())

    def log_step(self, step: int, loss: float, learning_rate: float) -> None:
        with self._steps.open("a", encoding="utf-8") as log:
            log.write(json.dumps({"step": step, "loss": loss, "learning_rate": learning_rate}) + "\n")

    def last_step(self) -> int:
        with suppress(OSError), self._steps.open("rb") as log:
            log.seek(max(log.seek(0, os.SEEK_END) - 512, 0))
            return max(map(int, re.findall(rb'"step": (\d+),', log.read())), default=0)
        return 0

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        """Keep the cause, by which a run that failed is told from one that was killed."""
        self._failure.unlink(missing_ok=True)
        try:
            yield
        except Exception as error:
            with suppress(OSError), published(self._failure) as partial:  # the disk may be full
                partial.write_text(cause_of(error), "utf-8", "backslashreplace")
            raise

    def failure(self) -> str | None:
        return self._failure.read_text("utf-8", "replace") if self._failure.is_file() else None

    def finished(self) -> dict[str, Any] | None:
        path = self.path / "metrics.json"
        return read_json(path, newest_version=FORMAT_VERSION) if path.exists() else None

    def finish(self, metrics: Mapping[str, Any]) -> dict[str, Any]:
        content = {"format_version": FORMAT_VERSION, **metrics}
        write_json(self.path / "metrics.json", content)
        return content


def _check_unchanged(path: Path, stored: Mapping[str, Any], description: Mapping[str, Any]) -> None:
    settings = json.loads(json.dumps(description["settings"]))
    earlier = {each.name: each.default for each in fields(TrainSettings)} | stored["settings"]
    changes = [
        f"{name} was {earlier.get(name)!r} and is now {settings.get(name)!r}"
        for name in earlier | settings
        if name not in FREE_SETTINGS and earlier.get(name) != settings.get(name)
    ]
    if stored["data"]["key"] != description["data"]["key"]:
        changes.append(
            f"the data or its preprocessing changed (the run used cache entry {stored['data']['key']})"
        )
    if changes:
        raise ConfigError(
            f"{path} cannot be resumed: {'; '.join(changes)}.\n"
            "Fix: repeat the run's own data and settings (see its run.json), or start a new run."
        )
