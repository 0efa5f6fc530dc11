"""Starting, watching and disturbing runs and their processes."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support import read_lines
from wenxin_x.training.stepper import Stepper

COMMAND = [sys.executable, "-m", "wenxin_x_cli"]
_PATIENCE = 240  # seconds before a hang counts as one


@contextmanager
def running(*arguments, log, **options):
    """Start a process whose output goes to `log`, and never leave it running."""
    with log.open("wb") as output:
        process = subprocess.Popen(list(map(str, arguments)), stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.terminate()  # a launcher then ends its workers
        with suppress(subprocess.TimeoutExpired):
            process.wait(40)
        process.kill()
        process.wait()


def finished(process):
    return process.wait(_PATIENCE)


def wait_until(condition, process=None):
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        assert process is None or process.poll() is None, "the process ended first"
        time.sleep(0.02)


def _state_and_parent(process):
    try:
        state, parent = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[:2]
    except OSError:
        return "X", 0
    return state, int(parent)


def children(process):
    numbers = (int(path.name) for path in Path("/proc").iterdir() if path.name.isdecimal())
    return sorted(number for number in numbers if _state_and_parent(number)[1] == process)


def launcher_and_workers(process):
    [launcher] = children(process.pid)
    return [launcher, *children(launcher)]


def alive(processes):
    return [process for process in processes if _state_and_parent(process)[0] not in "XZ"]


def kill(process):
    os.kill(process, signal.SIGKILL)


def losses(run):
    return [line["loss"] for line in read_lines(Path(run, "steps.jsonl"))]


def after_step(monkeypatch, wanted, action):
    """Call `action(stepper)` once that step's update is made."""
    update = Stepper._update

    def update_then_act(self, step, rate):
        update(self, step, rate)
        if step == wanted:
            action(self)

    monkeypatch.setattr(Stepper, "_update", update_then_act)
