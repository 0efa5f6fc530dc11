"""Starts the workers, shows what the leader reports, and leaves no process behind."""

import logging
import math
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from wenxin_x._support.processes import Process, encode_call, fault_from_json
from wenxin_x.errors import TrainingError, WenxinXWarning
from wenxin_x.runtime.backend import open_backend
from wenxin_x.runtime.interrupts import stop_requests
from wenxin_x.runtime.progress import Display, on_console
from wenxin_x.runtime.workers.channel import Channel
from wenxin_x.runtime.workers.joining import distributed

logger = logging.getLogger("wenxin_x")

_POLL_SECONDS = 0.05
_LOG_LINES = 20
_SCRIPT = """import sys
sys.path[:] = {path!a}
from wenxin_x.runtime.workers.serving import serve
serve({folder!a})
"""


class OutOfTimeError(TrainingError):
    """The workers had not ended within the time that `launch` was given."""


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Only its owner can read it, which matters: the launcher writes the environment into its logs."""
    with TemporaryDirectory(prefix="wenxin-x-workers-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def launch(
    function: Callable[..., Any],
    arguments: Mapping[str, Any],
    *,
    workers: int,
    backend: str,
    device: str,
    folder: Path | None = None,
    answer: Callable[..., Any] | None = None,
    seconds: float = math.inf,
) -> Any:
    """Call the top-level `function(**arguments)` in each worker, and return the leader's result.

    The function calls `join_team`. Its errors, notes and Ctrl-C act as they would here, and `answer` serves
    its `Channel.ask`. `folder` is a `scratch_folder` with files for the workers, who remove it if this
    process is killed.
    """
    framework = distributed(open_backend(backend, device))
    with nullcontext(folder) if folder else scratch_folder() as scratch:
        channel, script = Channel(scratch), scratch / "worker.py"
        command, environment = framework.launcher(workers, script, channel.folder)
        channel.call.write_bytes(encode_call(function, arguments))
        script.write_text(_SCRIPT.format(path=list(map(str, sys.path)), folder=str(scratch)), "ascii")
        with (
            channel.life("parent"),
            channel.listening(),
            # In a session of its own: on Ctrl-C the launcher would give a save only 30 seconds.
            _Watch(channel, Process(*command, env=environment, start_new_session=True), workers) as watch,
        ):
            return watch.result(answer, seconds)


class _Watch(ExitStack):
    def __init__(self, channel: Channel, launcher: Process, workers: int) -> None:
        super().__init__()
        self._channel, self._launcher, self._workers = channel, launcher, workers
        self._processes: dict[int, int] = {}  # by rank
        self._ends: dict[int, tuple[str, Any]] = {}
        self._display: Display | None = None
        self.callback(self._end_all)

    def result(self, answer: Callable[..., Any] | None, seconds: float) -> Any:
        stop, passed_on = self.enter_context(stop_requests()), False
        deadline = time.monotonic() + seconds
        while True:
            # Looked at first, so that whatever a dead process sent is read before its death is judged.
            dead = [rank for rank in self._processes if not self._channel.is_alive(rank)]
            launcher_ended = self._launcher.popen.poll() is not None
            self._read_events(answer)
            if passed_on and (0 in dead or 0 not in self._processes):
                raise KeyboardInterrupt  # before the first step, when there is nothing to save
            self._raise_any_failure(dead, launcher_ended=launcher_ended)
            if len(self._ends) == self._workers:
                return self._ends[0][1]
            if time.monotonic() > deadline:
                raise OutOfTimeError(f"The {self._workers} workers did not finish in {seconds:g} seconds.")
            if stop.is_set() and not passed_on:
                self._signal(0, signal.SIGTERM)  # the leader tells the others
                passed_on = True
            self._channel.wait(_POLL_SECONDS)

    def _read_events(self, answer: Callable[..., Any] | None) -> None:
        for event in self._channel.receive():
            match event:
                case ["started", rank, process]:
                    self._processes[rank] = process
                case ["ended", rank, how, value]:
                    self._ends[rank] = how, value
                case ["question", *values] if answer:
                    self._channel.reply(answer(*values))
                case ["log", level, message]:
                    logger.log(level, "%s", message)
                case ["warning", message]:
                    warnings.warn(message, WenxinXWarning, stacklevel=1)
                case ["progress", *status]:
                    self._display = self._display or self.enter_context(on_console())
                    self._display(*status)

    def _raise_any_failure(self, dead: list[int], *, launcher_ended: bool) -> None:
        if self._ends.get(0, ("",))[0] == "stopped":  # the leader has saved
            raise KeyboardInterrupt
        for how, value in self._ends.values():
            if how == "fault":
                raise fault_from_json(value)
        crashed = [rank for rank, (how, _) in self._ends.items() if how == "crashed"]
        if crashed and not dead:
            # A death breaks the others' connections a moment before it can be seen.
            time.sleep(4 * _POLL_SECONDS)
            dead = [rank for rank in self._processes if not self._channel.is_alive(rank)]
        if dead:
            what = f"Worker {dead[0]} died without an error of its own; it may have been killed for memory."
            raise _failure(what, self._log(f"workerlog.{dead[0]}"))
        if crashed:
            raise _failure(f"Worker {crashed[0]} failed.", self._ends[crashed[0]][1][1])
        if launcher_ended:
            raise _failure("The launcher ended before its workers did.", self._launcher.end_of_log())

    def _log(self, name: str) -> str:
        path = self._channel.folder / name
        lines = path.read_text(errors="replace").splitlines() if path.exists() else []
        return "\n".join(lines[-_LOG_LINES:])

    def _signal(self, rank: int, number: int) -> None:
        # Only while its lock is held is the process id surely still the worker's.
        if rank in self._processes and self._channel.is_alive(rank):
            with suppress(ProcessLookupError):
                os.kill(self._processes[rank], number)

    def _end_all(self) -> None:
        for rank in self._processes:
            self._signal(rank, signal.SIGKILL)
        self._launcher.__exit__()  # it ends any worker too young to be known here
        while any(map(self._channel.is_alive, self._processes)):
            time.sleep(_POLL_SECONDS)


def _failure(what: str, output: str) -> TrainingError:
    shown = f" Its last output:\n{output.rstrip()}\n" if output.strip() else "\n"
    return TrainingError(
        f"{what}{shown}Fix: remove the cause and run again; --resume continues a training run."
    )
