import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from datasets_cache import Ragged, Store

PRELUDE = """
import logging, os, sys
import numpy as np
from datasets_cache import CacheError, Store
logging.basicConfig(level="INFO", stream=sys.stdout, format="%(message)s")
"""


@pytest.fixture
def prepare():
    """Get or build a small entry in the test's cache."""

    def fill(writer):
        writer.append("rows", {"ids": Ragged.from_lists([[1, 2], [3]]), "label": np.array([7, 8])})
        (writer.files / "vocab.txt").write_text("好\n差\n", encoding="utf-8")

    def get_or_build(name="toy", **recipe):
        return Store().get_or_build(name, recipe, fill, origin="reviews[bold].tsv")

    return get_or_build


@pytest.fixture
def spawn():
    """Start Python code in a new process, with pipes to talk to it."""
    processes = []

    def start(code, **environment):
        process = subprocess.Popen(
            [sys.executable, "-u", "-c", PRELUDE + textwrap.dedent(code)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **environment},
        )
        processes.append(process)
        return process

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def run(spawn):
    """Run Python code in a new process to its end, and return what it printed."""

    def finish(code, **environment):
        process = spawn(code, **environment)
        output, _ = process.communicate(timeout=100)
        assert process.returncode == 0, output
        return output

    return finish
