"""MindSpore works in its own process, since it cannot share Paddle's."""

import importlib.util
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from wenxin_x.errors import ConfigError, WenxinXError


@contextmanager
def run_mindspore(arguments: list[str | Path], fault: Callable[[str], WenxinXError]) -> Iterator[IO[bytes]]:
    """Run the helper and yield its output. If it fails, raise `fault` of its cause."""
    if importlib.util.find_spec("mindspore") is None:
        raise ConfigError(
            "MindRecord files need MindSpore, which is not installed.\n"
            'Fix: install the extra; in a checkout of wenxin-x, run pip install ".[mindspore]".'
        )
    # -P: a user's own datasets.py or the like, in the working folder, must not be imported.
    command = [sys.executable, "-P", "-m", "wenxin_x_mindspore.records", *arguments]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        assert process.stdout
        try:
            yield process.stdout
            process.communicate()
        finally:
            process.kill()  # the caller may have stopped early
        if process.returncode < 0:
            raise fault(f"MindSpore was ended by signal {-process.returncode}")
        if process.returncode:
            log.seek(0)
            raise fault(log.read().decode(errors="replace").strip().rpartition("\n")[2])
