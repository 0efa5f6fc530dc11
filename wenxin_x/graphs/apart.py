"""Calls a function in a new process, for a framework that cannot load beside this process's own."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from wenxin_x.errors import ConfigError, WenxinXError


def call_apart(function: Callable[..., Any], **arguments: Any) -> Any:
    """`function` is defined at the top of a module. Its arguments and its result are JSON."""
    with tempfile.TemporaryDirectory() as folder:
        reply = Path(folder, "reply.json")
        # -P keeps a folder such as ./paddle from standing in for the package.
        command = [sys.executable, "-P", "-m", __name__, function.__module__, function.__name__, str(reply)]
        done = subprocess.run(command, input=json.dumps(arguments).encode(), capture_output=True, check=False)
        if not reply.exists():
            last_words = "\n".join(done.stderr.decode(errors="backslashreplace").strip().splitlines()[-12:])
            raise ConfigError(
                f"A process for {function.__name__} ended with status {done.returncode}:\n{last_words}\n"
                "Fix: check the free memory and disk, and run `wenxin-x doctor`."
            )
        outcome = json.loads(reply.read_bytes())
    if "error" in outcome:
        raise ConfigError(outcome["error"])
    return outcome["result"]


def _serve(module: str, function: str, reply: str) -> None:
    try:
        outcome = {"result": getattr(import_module(module), function)(**json.load(sys.stdin.buffer))}
    except WenxinXError as error:
        outcome = {"error": str(error)}
    Path(reply).write_bytes(json.dumps(outcome).encode())


if __name__ == "__main__":
    _serve(*sys.argv[1:])
