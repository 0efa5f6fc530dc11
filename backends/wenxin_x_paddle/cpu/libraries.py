"""The native libraries inside Paddle's wheel: oneDNN's matrix products, and OpenMP's threads.

Paddle itself multiplies with a 2019 MKL, which is slower, and much slower on processors not made by Intel.
Everything here is None on a build that lacks it.
"""

import ctypes
import sys
from collections.abc import Callable
from ctypes import c_char, c_float, c_int64, c_uint, c_void_p
from typing import Any

import llvmlite.binding
import paddle

from wenxin_x.runtime.kernels.threads import use_openmp, use_team

_Region = ctypes.CFUNCTYPE(None, c_void_p)
# Looking a name up here searches Paddle's own libraries, in the order in which Paddle links them.
_PADDLE = ctypes.CDLL(paddle.base.libpaddle.__file__) if sys.platform == "linux" else None
_GEMM = [c_char, c_char, c_int64, c_int64, c_int64, c_float]
_GEMM += [c_void_p, c_int64, c_void_p, c_int64, c_float, c_void_p, c_int64]


def _function(name: str, parameters: list[Any]) -> Any:
    function = getattr(_PADDLE, name, None)
    if function is not None:
        function.argtypes = parameters
    return function


float32_gemm = _function("dnnl_sgemm", _GEMM)
bfloat16_gemm = _function("dnnl_gemm_bf16bf16f32", _GEMM)
_parallel = _function("GOMP_parallel", [_Region, c_void_p, c_uint, c_uint])


def team_size() -> int:
    return 1 if _parallel is None else int(openmp.omp_get_max_threads())


def openmp_team(work: Callable[[int, int], None]) -> None:
    members = team_size()
    if members == 1:
        work(0, 1)
        return
    outcomes: list[BaseException | None] = []

    def region(_: object) -> None:
        nonlocal members
        try:
            members = openmp.omp_get_num_threads()
            work(openmp.omp_get_thread_num(), members)
            outcomes.append(None)
        except BaseException as error:  # nothing can be raised through C
            outcomes.append(error)

    _parallel(_Region(region), None, 0, 0)
    for outcome in outcomes:
        if outcome is not None:
            raise outcome
    if len(outcomes) < members:  # Ctrl-C came just before a member's `try`
        raise KeyboardInterrupt


has_openmp = _parallel is not None
if has_openmp:
    openmp = ctypes.PyDLL(paddle.base.libpaddle.__file__)  # these calls keep the interpreter's lock
    use_team(openmp_team)
    use_openmp(ctypes.cast(_parallel, c_void_p).value or 0, team_size)
    for _name in ("GOMP_parallel", "omp_get_thread_num", "omp_get_num_threads"):
        llvmlite.binding.add_symbol(_name, ctypes.cast(getattr(openmp, _name), c_void_p).value)
if float32_gemm is not None:
    llvmlite.binding.add_symbol("dnnl_sgemm", ctypes.cast(float32_gemm, c_void_p).value)
