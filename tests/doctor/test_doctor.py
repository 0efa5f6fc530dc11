"""`wenxin-x doctor` passes a sound back end, and names what is wrong with a faulty one."""

import json
import math
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.support import cli
from wenxin_x.doctor.checks import CHECKS, Subject
from wenxin_x.doctor.selftest import run_check
from wenxin_x.runtime.backend import open_backend

FAULTY = """
import os, signal, sys
import wenxin_x.doctor.checks as checks
from wenxin_x.runtime.backend import open_backend

def with_a_rough_gelu(device):
    backend = open_backend({name!r}, device)
    kind = type(checks.Subject(backend, "fp32").start([checks.np.zeros(1)])[0].run(lambda ops: ops))
    apply = kind.apply
    kind.apply = lambda ops, function, x: apply(ops, "relu" if "gelu" in function else function, x)
    kind.rms_norm = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    return backend
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put modules and package records on the path of this process and its children."""
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, [str(tmp_path), os.getenv("PYTHONPATH")])))

    def add(files):
        for name, text in files.items():
            path = Path(tmp_path, name)
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        monkeypatch.syspath_prepend(tmp_path)

    return add


def record(name):
    return {f"{name.replace('-', '_')}-1.0.dist-info/METADATA": f"Name: {name}\nVersion: 1.0\n"}


def absent(*names):
    return {f"{name}.py": f"raise ModuleNotFoundError('no {name}', name='{name}')" for name in names}


@pytest.mark.backend
def test_a_sound_back_end_passes_every_check(backend_name):
    result = cli("doctor", "--backend", backend_name, "--device", "cpu", "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["passed"]) == (0, True), report
    assert report["packages"]["numpy"] == np.__version__
    (backend,) = report["backends"]
    assert (backend["name"], backend["device"]) == (backend_name, "cpu")
    assert [check["name"] for check in backend["checks"] if check["precision"] == "fp32"] == list(CHECKS)
    assert all(check["error"] <= check["tolerance"] for check in backend["checks"])


@pytest.mark.backend
def test_a_wrong_value_and_a_crash_are_each_put_down_to_their_check(backend_name, install):
    entry = "[wenxin_x.backends]\nfaulty = faulty:with_a_rough_gelu\n"
    install({"faulty.py": FAULTY.format(name=backend_name), "faulty-1.0.dist-info/entry_points.txt": entry})
    install(record("faulty"))
    result = cli("doctor", "--backend", "faulty", "--device", "cpu")
    assert result.exit_code == 1
    failed = [line.split(": ")[:2] for line in result.stdout.splitlines() if line.startswith("FAILED")]
    assert [(place, cause[:18]) for place, cause in failed] == [
        ("FAILED faulty, gelu in fp32", "the relative error"),
        ("FAILED faulty, gelu_tanh in fp32", "the relative error"),
        ("FAILED faulty, rms norm in fp32", "the process ended "),
        ("FAILED faulty", "Its process ended "),
    ]
    assert "6 of 9" in result.stdout
    assert "Every check passed" not in result.stdout


def blind_to(ops, x):
    """The same values, with no gradient."""
    return x * 0.0 + ops.from_numpy(ops.to_numpy(x))


def from_own_generator(plain, ops, x, rate):
    ops.random = np.random.default_rng()
    return plain(ops, x, rate)


@pytest.mark.backend
@pytest.mark.parametrize(
    ("check", "method", "fault", "words"),
    [
        (
            "layer norm",
            "layer_norm",
            lambda f, ops, x, s, b, e: f(ops, x, blind_to(ops, s), b, e),
            "error is",
        ),
        ("causal attention", "attention", lambda f, *a, **k: f(*a, **k | {"causal": False}), "error is"),
        ("attention dropout", "attention", lambda f, *a, **k: f(*a, **k | {"dropout": 0.5}), "0.25 dropped"),
        ("dropout", "dropout", from_own_generator, "not a function of the seed"),
        ("linear", "linear", lambda f, *a: f(*a) * math.nan, "error is nan"),
        ("max pool", "largest", lambda *_: 1 / 0, "ZeroDivisionError"),
    ],
    ids=["gradient", "mask", "rate", "seed", "nan", "exception"],
)
def test_planted_faults_fail(backend_name, monkeypatch, check, method, fault, words):
    subject = Subject(open_backend(backend_name), "fp32")
    kind = subject.start([np.zeros(1)])[0].run(type)
    plain = getattr(kind, method)
    monkeypatch.setattr(kind, method, lambda *arguments, **named: fault(plain, *arguments, **named))
    result = run_check(check, subject)
    assert words in result["problem"]
    json.dumps(result, allow_nan=False)


@pytest.mark.backend
def test_an_optimiser_that_forgets_to_clip_fails(backend_name, monkeypatch):
    subject = Subject(open_backend(backend_name), "fp32")
    kind = type(subject.start([np.zeros(1)])[0])
    start = kind.start_training
    monkeypatch.setattr(
        kind, "start_training", lambda self, given: start(self, replace(given, clip_norm=math.inf))
    )
    assert "relative error" in run_check("clipping and AdamW", subject)["problem"]


def test_no_framework_is_no_fault_unless_one_is_asked_for(install):
    install(absent("paddle", "mindspore", "torch"))
    result = cli("doctor")
    assert (result.exit_code, result.stdout.count("not installed")) == (0, 3)
    assert "No back end is installed" in result.stdout
    result = cli("doctor", "--backend", "torch")
    assert result.exit_code == 2
    assert '".[torch]"' in result.stderr


def test_a_broken_installation_fails(install):
    install({"paddle.py": "raise ImportError('libcudnn.so.8 is missing')"})
    install(record("paddlepaddle") | record("paddlepaddle-gpu"))
    result = cli("doctor", "--backend", "paddle")
    assert result.exit_code == 1
    assert "libcudnn.so.8 is missing" in result.stdout
    assert "both installed" in result.stdout


@pytest.mark.parametrize("option", ["--backend", "--device"])
def test_an_unknown_name_is_refused(option):
    result = cli("doctor", option, "abacus")
    assert result.exit_code == 2
    assert "'abacus'" in result.stderr
