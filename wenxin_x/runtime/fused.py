"""A fused kernel is used only after it has agreed with its plain form, on this device and in this process.

An operation of `Ops` needs only a check in `doctor/operations.py`: `doctor/start.py` runs it at every start
on a card, and switches off the override that fails it. A kernel outside `Ops` uses these functions itself.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x.errors import WenxinXWarning


def relative_error(found: NDArray[Any], expected: NDArray[Any]) -> float:
    if found.shape != expected.shape:
        raise ValueError(f"the result has the shape {found.shape}, not {expected.shape}")
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def measured(measure: Callable[[], float], tolerance: float) -> tuple[float, str | None]:
    """Return the relative error that `measure` finds, and what is wrong, if anything is."""
    try:
        error = measure()
    except Exception as fault:  # frameworks raise every kind
        return np.nan, f"{type(fault).__name__}: {str(fault).strip()}"
    passed = error <= tolerance  # not so for a NaN
    return error, None if passed else f"the relative error is {error:.1e}, and the limit {tolerance:.0e}"


def warn_switched_off(kernel: str, problem: str) -> None:
    warnings.warn(
        f"{kernel} disagrees with its plain form on this device ({problem}), so it is switched off. "
        "The plain form is slower.\nFix: run `wenxin-x doctor --json`, and report its output.",
        WenxinXWarning,
        stacklevel=3,
    )
