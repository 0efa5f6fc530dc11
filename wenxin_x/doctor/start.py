"""The checks that every start on a card makes, so that no wrong number is silent.

They are the self-test's own. Where one fails, the back end's overrides of `Ops` are put back to their plain
forms, one at a time, until it passes. If none helps, the run stops.
"""

import inspect
import logging
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import MethodType
from typing import Any, TypeAlias

from numpy.typing import NDArray

from wenxin_x.doctor.checks import CHECKS, PREDICTION_CHECKS, TOLERANCES, Subject
from wenxin_x.errors import ConfigError, WenxinXWarning
from wenxin_x.networks import Ops, Param, Tensor, Weights
from wenxin_x.runtime.arithmetic import check_arithmetic
from wenxin_x.runtime.backend import Backend, Execution, Int8Backend, Session
from wenxin_x.runtime.fused import measured, warn_switched_off
from wenxin_x.runtime.precision import Precision

logger = logging.getLogger("wenxin_x")

Kernel: TypeAlias = tuple[str, ...]  # methods of `Ops` that are switched off together

_ATTENTION = ("attention", "memory", "extend_memory", "select_memory")  # which share a memory's arrangement
_SWITCH = "WENXIN_X_START_CHECKS"
_verdicts: dict[tuple[object, ...], tuple[Kernel, ...]] = {}


def start_session(
    backend: Backend, params: Sequence[Param], weights: Mapping[str, Weights], execution: Execution
) -> Session:
    """Return a configured session that uses only kernels which have passed their checks."""
    precision = execution.precision
    in_int8 = int8_backend(backend) if precision == "int8" else None
    if in_int8 and execution.predicting:
        session = in_int8.int8_session(params, weights, fine=execution.fine)
    else:
        failing = _failing_kernels(backend, precision, execution.predicting)
        session = (
            in_int8.int8_base_session(params, weights, execution.frozen)
            if in_int8
            else backend.session(params, weights)
        )
        session.configure(execution)
        _switch_off(session, failing)
    if precision != "fp32" and precision not in backend.fast_precisions():
        effect = "it saves memory but may be" if in_int8 else "it is"
        warnings.warn(
            f"This {backend.device} has no instructions for {precision}, so {effect} slower here than fp32.\n"
            "Fix: use --precision auto, which picks the fastest.",
            WenxinXWarning,
            stacklevel=2,
        )
    return session


def int8_backend(backend: Backend) -> Int8Backend:
    """Return the same back end, unless it cannot multiply in int8 here."""
    if not isinstance(backend, Int8Backend):
        raise ConfigError(
            "This back end cannot compute in int8; only Paddle can, on a CPU.\n"
            "Fix: use --backend paddle --device cpu, or leave out --precision."
        )
    backend.check_int8()
    return backend


def fastest_precision(backend: Backend, *, predicting: bool = False) -> Precision:
    """What `auto` stands for. It is never int8, nor fp16, whose range is too narrow for models such as T5."""
    fast = backend.fast_precisions()
    if "bf16" in fast:
        try:
            _failing_kernels(backend, "bf16", predicting)
        except _WrongResultError as error:
            warnings.warn(f"Taking fp32. {error}", WenxinXWarning, stacklevel=2)
        else:
            return "bf16"
    elif "fp16" in fast and not predicting:
        logger.info("This card has no bf16. --precision fp16 is faster than fp32, but overflows in T5.")
    return "fp32"


def _layer_norm(ops: Ops, x: Tensor, scale: Tensor, bias: Tensor, epsilon: float) -> Tensor:
    centred = x - ops.row_sums(x) * (1 / x.shape[1])
    return Ops.rms_norm(ops, centred, scale, epsilon) + bias


_PLAIN: dict[str, Callable[..., Any]] = {
    name: method
    for name, method in inspect.getmembers(Ops, inspect.isfunction)
    if not name.startswith("_") and name not in Ops.__abstractmethods__
} | {"layer_norm": _layer_norm}


def _overridden(ops: Ops) -> list[Kernel]:
    names = [name for name, plain in _PLAIN.items() if getattr(type(ops), name) is not plain]
    return list(dict.fromkeys(_ATTENTION if name in _ATTENTION else (name,) for name in names))


def _switch_off(session: Session, kernels: Sequence[Kernel]) -> None:
    """Call it after `configure`, which may make new operations."""

    def to_plain(ops: Ops) -> None:
        for kernel in kernels:
            for name in kernel:
                setattr(ops, name, MethodType(_PLAIN[name], ops))

    if kernels:
        session.run(to_plain)


@dataclass(frozen=True)
class _Without(Subject):
    off: tuple[Kernel, ...] = ()

    def start(self, inputs: Sequence[NDArray[Any]]) -> tuple[Session, list[Param]]:
        session, params = super().start(inputs)
        _switch_off(session, self.off)
        return session, params


class _WrongResultError(ConfigError):
    """A check failed, and no plain form mends it."""


def _failing_kernels(backend: Backend, precision: Precision, predicting: bool) -> Sequence[Kernel]:
    """Check the device, once in a process, and return what a session on it must switch off."""
    if backend.device == "cpu":
        return ()
    check_arithmetic(backend)
    if os.environ.get(_SWITCH) == "0":
        warnings.warn(f"{_SWITCH} is 0, so the card's results are unchecked.", WenxinXWarning, stacklevel=2)
        return ()
    key = type(backend), backend.device, precision, predicting
    if key not in _verdicts:
        _verdicts[key] = _examine(_Without(backend, precision, predicting))
    return _verdicts[key]


def _examine(subject: _Without) -> tuple[Kernel, ...]:
    kernels = subject.probe().run(_overridden)  # which also refuses a precision that the device lacks
    # A card may multiply float32 as TF32, which keeps as many bits as fp16.
    tolerance = max(TOLERANCES[subject.precision], TOLERANCES["fp16"])
    for name, check in (PREDICTION_CHECKS if subject.predicting else CHECKS).items():
        if (problem := measured(partial(check, subject), tolerance)[1]) is None:
            continue
        trials = (replace(subject, off=(*subject.off, each)) for each in kernels if each not in subject.off)
        mended = next((each for each in trials if measured(partial(check, each), tolerance)[1] is None), None)
        if mended is None:
            other = "--device cpu" if subject.precision == "fp32" else "--precision fp32"
            raise _WrongResultError(
                f"The {subject.backend.device} fails the check of {name} in {subject.precision} ({problem}), "
                f"also with plain operations, so its results cannot be trusted.\nFix: use {other}, and "
                f"report the output of `wenxin-x doctor --json`. {_SWITCH}=0 runs without these checks."
            )
        subject = mended
        warn_switched_off(f"The {subject.off[-1][0]} kernel in {subject.precision}", problem)
    return subject.off
