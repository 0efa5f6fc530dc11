"""What the back ends share: choosing a device, starting a framework, and work done on the host."""

import ctypes
import io
import os
import platform
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from functools import cache
from pathlib import Path

from wenxin_x._support.suggest import unknown_name
from wenxin_x.errors import ConfigError

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def choose_device(framework: str, wanted: str, accelerators: Mapping[str, Callable[[], bool]]) -> str:
    """Resolve a device name. `accelerators` tells whether each is present, the preferred one first."""
    names = ("auto", "cpu", *accelerators)
    if wanted not in names:
        raise unknown_name("device", wanted, names)
    if wanted == "auto":
        return next((name for name, present in accelerators.items() if present()), "cpu")
    if wanted != "cpu" and not accelerators[wanted]():
        raise ConfigError(
            f"The device is {wanted}, but this {framework} finds none.\n"
            f"Fix: install {framework}'s {wanted} build on a machine that has one, or use --device cpu."
        )
    return wanted


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def processor_traits() -> frozenset[str]:
    """The processor's maker and instruction sets, as Linux names them; none on another system."""
    description = Path("/proc/cpuinfo")
    return frozenset(description.read_text().split() if description.exists() else ())


def has_bfloat16_instructions() -> bool:
    """Other processors emulate them, which is slower than float32."""
    return not processor_traits().isdisjoint({"avx512_bf16", "amx_bf16"})


def usual_threads() -> int:
    """OMP_NUM_THREADS, or else every usable core."""
    wanted = os.environ.get("OMP_NUM_THREADS", "").split(",")[0]  # OpenMP allows a list
    return int(wanted) if wanted.isdecimal() and int(wanted) else usable_cores()


def refuse_beside(module: str, backend: str) -> None:
    """Paddle and MindSpore each bundle a different oneDNN under one library name."""
    if module in sys.modules:
        raise ConfigError(
            f"The {backend} back end cannot load, because this process has already imported {module}.\n"
            "Fix: start a new Python process for each of the two, as wenxin_x.compare does."
        )


@contextmanager
def no_chatter() -> Iterator[None]:
    """Drop the advice that a framework prints as it starts."""
    with warnings.catch_warnings(), redirect_stderr(io.StringIO()):
        warnings.simplefilter("ignore")
        yield


def fast_cpu_operations() -> bool:
    """Off, a back end computes with its framework's own operations alone."""
    return os.environ.get("WENXIN_X_FAST_CPU", "").lower() not in ("0", "false", "no", "off")


def keep_freed_memory() -> None:
    """Stop glibc from returning large blocks to the system, which would fault each in again every step.

    This lasts for the whole process, so only training and our own commands ask for it.
    """
    if platform.libc_ver()[0] == "glibc" and not any(name.startswith("MALLOC_") for name in os.environ):
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
