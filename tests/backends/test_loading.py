"""A back end starts quietly, and one that cannot start says why."""

import subprocess
import sys

import pytest

from wenxin_x import ConfigError
from wenxin_x.runtime.backend import open_backend
from wenxin_x.runtime.host import choose_device


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)


@pytest.mark.parametrize("name", ["paddle", "mindspore", "torch"])
def test_a_missing_framework_names_its_extra(name):
    result = python(
        f"import sys; sys.modules[{name!r}] = None\n"
        f"from wenxin_x.runtime.backend import open_backend; open_backend({name!r})"
    )
    assert f"ConfigError: The {name} back end cannot load" in result.stderr
    assert f"[{name}]" in result.stderr.splitlines()[-1]


def test_an_unknown_back_end_lists_the_known_ones():
    with pytest.raises(ConfigError, match=r"(?s)Did you mean 'mindspore'.*mindspore, paddle, torch"):
        open_backend("MindSpor")


@pytest.mark.parametrize(
    ("wanted", "present", "chosen"),
    [
        ("auto", "", "cpu"),
        ("auto", "gpu", "gpu"),
        ("auto", "gpu ascend", "ascend"),
        ("gpu", "gpu ascend", "gpu"),
        ("cpu", "gpu", "cpu"),
    ],
)
def test_auto_takes_the_first_accelerator_present(wanted, present, chosen):
    accelerators = {"ascend": lambda: "ascend" in present, "gpu": lambda: "gpu" in present}
    assert choose_device("Some", wanted, accelerators) == chosen


@pytest.mark.backend
def test_a_device_that_is_unknown_or_absent_is_refused(backend, backend_name):
    with pytest.raises(ConfigError, match=r"(?s)device 'cuda'.*Fix: use one of auto, cpu.*gpu"):
        open_backend(backend_name, "cuda")
    for absent in {"gpu", "ascend"} - {backend.device}:
        with pytest.raises(ConfigError, match=rf"(?s){absent}.*Fix: .*cpu"):
            open_backend(backend_name, absent)


@pytest.mark.backend
def test_starting_and_training_print_nothing(backend_name):
    result = python(f"""
import numpy as np
from wenxin_x.runtime.backend import AdamW, open_backend
from wenxin_x.networks.params import Param, constant
param = Param("weight", (2, 2), constant(1))
for _ in range(2):
    session = open_backend({backend_name!r}).session([param], {{"weight": param.initial_value(0)}})
    session.start_training(AdamW())
    session.backward(lambda ops: ops.total(ops.read(param) + ops.from_numpy(np.ones(2))), None)
    session.update(0.1)
""")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.paddle
def test_mindspore_after_paddle_is_refused_with_the_reason():
    open_backend("paddle")
    with pytest.raises(ConfigError, match=r"(?s)already imported paddle.*new Python process"):
        open_backend("mindspore")
