"""Whether a card computes at all. One that the wheel has no code for may return zeros, and no error."""

from collections.abc import Callable

import numpy as np

from wenxin_x.errors import ConfigError
from wenxin_x.networks import Ops, Param, Tensor
from wenxin_x.networks.params import constant
from wenxin_x.runtime.backend import Backend, CudaBackend
from wenxin_x.runtime.cards import visible_cards

_ONES = Param("ones", (8, 8), constant(1))


def _wrong_answer(ops: Ops) -> str | None:
    """The three reach the framework's own kernels, cuBLAS and cuDNN."""
    ones = ops.read(_ONES)
    questions: list[tuple[str, Callable[[], Tensor], float]] = [
        ("1 + 1", lambda: ones + 1.0, 2),
        ("a sum of eight ones", lambda: ops.matmul(ones, ones), 8),
        ("a softmax of eight ones", lambda: ops.softmax(ones), 0.125),
    ]
    for question, compute, right in questions:
        found = ops.to_numpy(compute())
        if (wrong := found[~np.isclose(found, right, rtol=1e-3)]).size:
            return f"{question} gives {wrong[0]:g}"
    return None


def check_arithmetic(backend: Backend) -> None:
    if backend.device == "cpu":
        return
    try:
        problem = backend.session([_ONES], {_ONES.name: np.ones(_ONES.shape, np.float32)}).run(_wrong_answer)
    except Exception as error:  # frameworks raise every kind
        problem = f"{type(error).__name__}: {str(error).strip()}"
    if problem is None:
        return
    fix = "install the framework's build for this device and its driver, or use --device cpu."
    if isinstance(backend, CudaBackend):
        fix = backend.wheel.remedy(visible_cards())
    raise ConfigError(
        f"The {backend.device} cannot do basic arithmetic ({problem}). Unless another program has taken its "
        f"memory, the installed wheel has no code for it, or lacks a library such as cuDNN.\nFix: {fix}"
    )
