"""Runs our functions in other processes: for a framework that cannot load beside another, and for workers.

A call, the messages that it sends on the way, and its result or error all travel as JSON.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any, Self

from datasets_cache import CacheError
from wenxin_x.errors import ConfigError, DataError, TrainingError, WenxinXError

PLAIN_FAULTS = (ConfigError, DataError, TrainingError, WenxinXError, CacheError, OSError)
_MARK = b"wenxin-x-message "  # Python's start-up may print other lines
_LOG_BYTES = 4000
_SECONDS_TO_END = 10

_to_parent: Any = None  # in a process that serves a `Helper`


def fault_to_json(error: Exception) -> list[Any]:
    name = next(kind.__name__ for kind in PLAIN_FAULTS if isinstance(error, kind))
    if isinstance(error, OSError) and error.errno:  # its number tells a full disk from a wrong path
        return [name, error.errno, error.strerror, error.filename and str(error.filename)]
    return [name, str(error)]


def fault_from_json(stored: list[Any]) -> Exception:
    name, *arguments = stored
    return next(kind for kind in PLAIN_FAULTS if kind.__name__ == name)(*arguments)


def encode_call(function: Callable[..., Any] | str, arguments: Mapping[str, Any]) -> bytes:
    """`function` is defined at the top of a module, or named as "module:function"."""
    name = function if isinstance(function, str) else f"{function.__module__}:{function.__name__}"
    return json.dumps([name, arguments]).encode() + b"\n"


def perform(call: bytes) -> tuple[str, Any]:
    """Return how the call ended: "done" and its result, a user's "fault", or "crashed" and a traceback."""
    try:
        name, arguments = json.loads(call)
        module, _, function = name.partition(":")
        return "done", getattr(import_module(module), function)(**arguments)
    except PLAIN_FAULTS as error:
        return "fault", fault_to_json(error)
    except Exception as error:
        return "crashed", [f"{type(error).__name__}: {error}", traceback.format_exc()]


class ProcessError(Exception):
    """The other process crashed or died. `log` is the end of what it printed."""

    def __init__(self, cause: str, log: str) -> None:
        super().__init__(cause)
        self.cause, self.log = cause, log


class Process:
    """A Python module, run as a program until the `with` block ends."""

    def __init__(self, module: str, *arguments: str, python: str = sys.executable, **options: Any) -> None:
        # Some frameworks print megabytes. A file cannot fill up and block them, as a pipe would.
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        # -P keeps a user's folder such as ./paddle from standing in for the package.
        command = [python, "-P", "-X", "faulthandler", "-m", module, *arguments]
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": self._log, "stderr": self._log}
        try:
            self.popen = subprocess.Popen(command, **streams | options)
        except OSError as error:
            self._log.close()
            raise ConfigError(
                f"{python} cannot be started ({error}).\nFix: name a working Python."
            ) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._log, suppress(BrokenPipeError), self.popen:
            # Asked first, so that a launcher collects its own children.
            self.popen.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.popen.wait(_SECONDS_TO_END)
            self.popen.kill()
            self.popen.wait()

    def end_of_log(self) -> str:
        self._log.seek(max(0, self._log.seek(0, 2) - _LOG_BYTES))
        return self._log.read().decode(errors="backslashreplace").strip()


class Helper(Process):
    """A process that performs one call after another."""

    result: Any = None  # of the latest call

    def __init__(self, **options: Any) -> None:
        super().__init__(__name__, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)

    def messages(self, function: Callable[..., Any] | str, **arguments: Any) -> Iterator[Any]:
        """Yield what the function gives to `send`. A user's fault is raised as it was."""
        assert self.popen.stdin, "it is a pipe"
        with suppress(BrokenPipeError):
            self.popen.stdin.write(encode_call(function, arguments))
            self.popen.stdin.flush()
        for line in self.popen.stdout or ():
            match json.loads(line.partition(_MARK)[2]) if _MARK in line and line.endswith(b"\n") else None:
                case ["message", value]:
                    yield value
                case ["done", result]:
                    self.result = result
                    return
                case ["fault", fault]:
                    raise fault_from_json(fault)
                case ["crashed", [cause, trace]]:
                    raise ProcessError(cause, f"{self.end_of_log()}\n{trace}".strip()[-_LOG_BYTES:])
        raise ProcessError(_describe_exit(self.popen.wait()), self.end_of_log())

    def call(self, function: Callable[..., Any] | str, **arguments: Any) -> Any:
        for _ in self.messages(function, **arguments):
            pass
        return self.result


def call_apart(function: Callable[..., Any], **arguments: Any) -> Any:
    try:
        with Helper() as helper:
            return helper.call(function, **arguments)
    except ProcessError as error:
        raise ConfigError(
            f"A process for {function.__name__} failed: {error.cause}\n{error.log}\n"
            "Fix: check the free memory and disk, and run `wenxin-x doctor`."
        ) from error


def _describe_exit(status: int) -> str:
    if status >= 0:
        return f"Its process ended with status {status}."
    hint = " The usual cause is too little memory." if status == -signal.SIGKILL else ""
    return f"Its process ended by signal {-status} ({signal.strsignal(-status)}).{hint}"


def send(value: Any, kind: str = "message") -> None:
    _to_parent.write(_MARK + json.dumps([kind, value]).encode() + b"\n")
    _to_parent.flush()


def _serve() -> None:
    global _to_parent
    # Keep standard output for messages, whatever a framework prints.
    _to_parent = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    for call in sys.stdin.buffer:
        how, value = perform(call)
        send(value, how)


if __name__ == "__main__":
    import_module(__spec__.name)._serve()  # the copy of this module that the called functions import
