import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="session")
def installed_examples(tmp_path_factory):
    sources = shutil.copytree(EXAMPLES, tmp_path_factory.mktemp("sources") / "examples")
    target = tmp_path_factory.mktemp("site")
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-build-isolation"]
    subprocess.run(
        [*install, "--target", target, *(p.parent for p in sources.glob("*/pyproject.toml"))], check=True
    )
    return target


@pytest.fixture
def plug_ins(installed_examples, monkeypatch):
    monkeypatch.syspath_prepend(installed_examples)
    monkeypatch.setenv("PYTHONPATH", str(installed_examples), prepend=os.pathsep)
