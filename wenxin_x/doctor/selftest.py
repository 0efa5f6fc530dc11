"""One back end's self-test. It has a process to itself, and sends each finding as it comes."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from wenxin_x._support.processes import send
from wenxin_x.doctor.checks import CHECKS, TOLERANCES, Subject
from wenxin_x.errors import ConfigError
from wenxin_x.networks import Ops
from wenxin_x.runtime.backend import Backend, open_backend


def _hardware(ops: Ops) -> str | None:
    """The operations for a card can say which it is."""
    return str(ops.hardware()) if hasattr(ops, "hardware") else None


def run_check(name: str, subject: Subject) -> dict[str, Any]:
    tolerance, error, problem = TOLERANCES[subject.precision], math.nan, None
    try:
        error = CHECKS[name](subject)
    except Exception as fault:  # frameworks raise every kind
        problem = f"{type(fault).__name__}: {str(fault).strip()}"
    if problem is None and not error <= tolerance:
        problem = f"the relative error is {error:.1e}, and the limit {tolerance:.0e}"
    return {"error": error if math.isfinite(error) else None, "tolerance": tolerance, "problem": problem}


def findings(backend: Backend) -> Iterator[dict[str, Any]]:
    """Each check is announced before it runs, so that a crash can be put down to it."""
    probe = [np.zeros(1)]
    hardware = Subject(backend, "fp32").start(probe)[0].run(_hardware)
    yield {"about": {"version": backend.version, "device": backend.device, "hardware": hardware}}
    for precision in TOLERANCES:
        subject = Subject(backend, precision)
        try:
            subject.start(probe)
        except ConfigError:  # not offered on this device
            continue
        for name in CHECKS:
            yield {"check": {"name": name, "precision": precision}}
            yield {"result": run_check(name, subject)}


def self_test(name: str, device: str) -> None:
    try:
        for finding in findings(open_backend(name, device)):
            send(finding)
    except ConfigError as error:
        absent = isinstance(error.__cause__, ModuleNotFoundError) and error.__cause__.name == name
        send({"absent" if absent else "refused": str(error)})
