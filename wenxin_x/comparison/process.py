"""Starts a side's process and listens to it. See `worker` for the other end."""

import json
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import IO, Any

from wenxin_x.errors import ConfigError

MARK = b"wenxin-x-compare "  # starts each of a worker's messages; Python's start-up may print other lines
_LOG_BYTES = 4000


class SideFailedError(Exception):
    def __init__(self, cause: str, log: str) -> None:
        super().__init__(cause)
        self.cause, self.log = cause, log


class Worker:
    def __init__(self, python: str, process: "subprocess.Popen[bytes]", log: IO[bytes]) -> None:
        self._python, self._process, self._log = python, process, log
        self._greeted = False

    def run(self, job: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        """Yield the job's messages. Raises ConfigError if the back end cannot be used at all."""
        assert self._process.stdin, "it is a pipe"
        if not self._greeted:
            self._check_version(self._next_message())
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(job).encode() + b"\n")
            self._process.stdin.flush()
        while message := self._next_message():
            match message["kind"]:
                case "refused":
                    raise ConfigError(f"In {self._python}: {message['cause']}")
                case "failed":
                    raise SideFailedError(message["cause"], self._end_of_log())
                case "done":
                    return
            yield message
        raise SideFailedError(_describe_exit(self._process.wait()), self._end_of_log())

    def _next_message(self) -> dict[str, Any] | None:
        for line in self._process.stdout or ():
            if MARK in line and line.endswith(b"\n"):
                message: dict[str, Any] = json.loads(line.partition(MARK)[2])
                return message
        return None

    def _check_version(self, greeting: dict[str, Any] | None) -> None:
        ours = version("wenxin-x")
        if greeting is None:
            self._process.wait()
            cause = f"cannot run wenxin-x ({self._end_of_log().rpartition(chr(10))[2] or 'it said nothing'})"
        elif greeting["version"] != ours:
            cause = f"has wenxin-x {greeting['version']}"
        else:
            self._greeted = True
            return
        raise ConfigError(
            f"{self._python} {cause}.\n"
            f"Fix: install wenxin-x {ours} and the back end's extra in that environment."
        )

    def _end_of_log(self) -> str:
        self._log.seek(max(0, self._log.seek(0, 2) - _LOG_BYTES))
        return self._log.read().decode(errors="backslashreplace").strip()


def _describe_exit(status: int) -> str:
    if status >= 0:
        return f"Its process ended with status {status}."
    hint = " The usual cause is too little memory; --accumulate needs less." if status == -9 else ""
    return f"Its process was ended by signal {-status} ({signal.strsignal(-status)}).{hint}"


@contextmanager
def start_worker(python: str, backend: str) -> Iterator[Worker]:
    # -P keeps a folder such as ./paddle from standing in for the package. Some frameworks print megabytes,
    # so the log is a file, which cannot fill up and block them as a pipe would.
    command = [python, "-P", "-X", "faulthandler", "-m", "wenxin_x.comparison.worker"]
    with tempfile.TemporaryFile("a+b") as log:
        try:
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
        except OSError as error:
            raise ConfigError(
                f"{python} cannot be started for {backend} ({error}).\nFix: name a working Python."
            ) from error
        with suppress(BrokenPipeError), process:
            try:
                yield Worker(python, process, log)
            finally:
                process.kill()
                process.wait()
