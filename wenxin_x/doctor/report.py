"""Gathers the versions, and each back end's self-test from its process."""

import logging
import os
import platform
from dataclasses import asdict, dataclass, field
from importlib.metadata import PackageNotFoundError, version
from types import SimpleNamespace
from typing import Any

from wenxin_x._support.checks import check_whole_numbers
from wenxin_x._support.processes import Helper, ProcessError
from wenxin_x._support.registry import offered
from wenxin_x._support.suggest import unknown_name
from wenxin_x.errors import ConfigError
from wenxin_x.runtime.cards import Card, driver_problem, visible_cards
from wenxin_x.runtime.host import usable_cores

logger = logging.getLogger("wenxin_x")

_DEVICES = ("auto", "cpu", "gpu", "ascend")
_PADDLES = ("paddlepaddle", "paddlepaddle-gpu")
_PACKAGES = ("wenxin-x", "numpy", "numba", "pyarrow", "protobuf", "tokenizers", "transformers", *_PADDLES)
_SELF_TEST = "wenxin_x.doctor.selftest:self_test"
_LAST_LINES = 12


@dataclass
class Check:
    name: str
    precision: str
    error: float | None = None
    tolerance: float | None = None
    problem: str | None = "the process ended during this check"  # None once it has passed


@dataclass
class Coverage:
    """Whether a framework's wheel can use this machine's cards."""

    cuda: str | None
    covers: bool
    advice: str | None


@dataclass
class Collective:
    workers: int
    problem: str | None


@dataclass
class BackendReport:
    name: str
    installed: bool = True
    version: str | None = None
    device: str | None = None
    hardware: str | None = None
    problem: str | None = None  # why it could not start or finish
    checks: list[Check] = field(default_factory=list)
    wheel: Coverage | None = None  # where there is a card
    collective: Collective | None = None  # where there are several, or workers were asked for

    @property
    def passed(self) -> bool:
        return all(part is None or part.problem is None for part in (self, self.collective, *self.checks))


@dataclass(frozen=True)
class Report:
    python: str
    system: str
    cores: int
    packages: dict[str, str]
    problems: list[str]  # of the environment as a whole
    backends: list[BackendReport]
    cards: list[Card]
    driver_problem: str | None  # no failure, since the CPU may be all that is wanted

    @property
    def passed(self) -> bool:
        return not self.problems and all(backend.passed for backend in self.backends)

    def to_json(self) -> dict[str, Any]:
        backends = [{"passed": backend.passed, **asdict(backend)} for backend in self.backends]
        return {"passed": self.passed, **asdict(self), "backends": backends}


def examine(backend: str | None = None, device: str = "auto", workers: int | None = None) -> Report:
    """Test the named back end, which must be installed, or else every installed one.

    `workers` take part in the all-reduce; by default there is one for each card.
    """
    check_whole_numbers(SimpleNamespace(workers=workers), "workers")
    known = sorted(offered("wenxin_x.backends").names)
    if backend is not None and backend not in known:
        raise unknown_name("back end", backend, known)
    if device not in _DEVICES:
        raise unknown_name("device", device, _DEVICES)
    packages, problems = _versions(), []
    if all(name in packages for name in _PADDLES):
        problems.append(
            "paddlepaddle and paddlepaddle-gpu are both installed, and they overwrite each other's files.\n"
            "Fix: uninstall both, then install one."
        )
    names = [backend] if backend else known
    backends = [_self_test(name, device, workers, asked=bool(backend)) for name in names]
    machine = platform.python_version(), platform.platform(), usable_cores()
    return Report(*machine, packages, problems, backends, visible_cards(), driver_problem())


def _versions() -> dict[str, str]:
    found = {}
    for name in _PACKAGES:
        try:
            found[name] = version(name)
        except PackageNotFoundError:
            continue
    return found


def _self_test(name: str, device: str, workers: int | None, *, asked: bool) -> BackendReport:
    logger.info("Checking %s.", name)
    findings, failure = [], None
    # With TF32, a card's float32 products would be too rough to tell a fault from rounding.
    with Helper(env=os.environ | {"NVIDIA_TF32_OVERRIDE": "0"}) as helper:
        try:
            for finding in helper.messages(_SELF_TEST, name=name, device=device, workers=workers):
                findings.append(finding)
        except (ProcessError, OSError) as error:
            failure = "\n".join([str(error), *helper.end_of_log().splitlines()[-_LAST_LINES:]])
    report = BackendReport(name)
    for finding in findings:
        match finding:
            case {"absent": advice} if asked:
                raise ConfigError(advice)
            case {"absent": _}:
                report.installed = False
            case {"refused": problem}:
                report.problem = problem
            case {"about": about}:
                report = BackendReport(name, **about)
            case {"wheel": wheel}:
                report.wheel = Coverage(**wheel)
            case {"collective": collective}:
                report.collective = Collective(**collective)
            case {"check": check}:
                report.checks.append(Check(**check))
            case {"result": result}:
                vars(report.checks[-1]).update(result)
    report.problem = failure or report.problem
    return report
