"""One back end's self-test. It has a process to itself, and sends each finding as it comes."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

from wenxin_x._support.processes import send
from wenxin_x.doctor.checks import CHECKS, TOLERANCES, Subject
from wenxin_x.doctor.collective import collective_problem
from wenxin_x.errors import ConfigError
from wenxin_x.networks import Ops
from wenxin_x.runtime.arithmetic import check_arithmetic
from wenxin_x.runtime.backend import Backend, CudaBackend, DistributedBackend, open_backend
from wenxin_x.runtime.cards import visible_cards
from wenxin_x.runtime.fused import measured


def _hardware(ops: Ops) -> str | None:
    """The operations for a card can say which it is."""
    return str(ops.hardware()) if hasattr(ops, "hardware") else None


def run_check(name: str, subject: Subject) -> dict[str, Any]:
    tolerance = TOLERANCES[subject.precision]
    error, problem = measured(partial(CHECKS[name], subject), tolerance)
    return {"error": error if math.isfinite(error) else None, "tolerance": tolerance, "problem": problem}


def findings(backend: Backend) -> Iterator[dict[str, Any]]:
    """Each check is announced before it runs, so that a crash can be put down to it."""
    check_arithmetic(backend)
    hardware = Subject(backend, "fp32").probe().run(_hardware)
    yield {"about": {"version": backend.version, "device": backend.device, "hardware": hardware}}
    if isinstance(backend, CudaBackend) and (cards := visible_cards()):
        complaint = backend.wheel.complaint(cards)
        yield {"wheel": {"cuda": backend.wheel.build.cuda, "covers": not complaint, "advice": complaint}}
    for precision in TOLERANCES:
        subject = Subject(backend, precision)
        try:
            subject.probe()
        except ConfigError:  # not offered on this device
            continue
        for name in CHECKS:
            yield {"check": {"name": name, "precision": precision}}
            yield {"result": run_check(name, subject)}


def self_test(name: str, device: str, workers: int | None) -> None:
    try:
        for finding in findings(backend := open_backend(name, device)):
            send(finding)
        workers = workers or (len(visible_cards()) if backend.device == "gpu" else 1)
        if workers > 1 and isinstance(backend, DistributedBackend):
            problem = collective_problem(name, backend.device, workers)
            send({"collective": {"workers": workers, "problem": problem}})
    except ConfigError as error:
        absent = isinstance(error.__cause__, ModuleNotFoundError) and error.__cause__.name == name
        send({"absent" if absent else "refused": str(error)})
