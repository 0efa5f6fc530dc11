"""Settings that Paddle reads once, at import. Whatever the user has set is left alone."""

import ctypes
import io
import os
import platform
import sys
import warnings
from contextlib import redirect_stderr
from importlib import import_module
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def import_paddle() -> None:
    if "paddle" not in sys.modules:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        # Paddle would use one thread.
        os.environ.setdefault("OMP_NUM_THREADS", str(cores or 1))
        if _is_amd_with_avx2():
            # The bundled MKL would take its slowest path on any processor not made by Intel.
            os.environ.setdefault("MKL_DEBUG_CPU_TYPE", "5")
        os.environ.setdefault("GLOG_minloglevel", "2")
    # Paddle prints advice about compilers and threads that does not apply here.
    with warnings.catch_warnings(), redirect_stderr(io.StringIO()):
        warnings.simplefilter("ignore")
        import_module("paddle")


def keep_freed_memory() -> None:
    """Stop glibc from returning large blocks to the system, which would fault each in again every step."""
    if platform.libc_ver()[0] == "glibc" and not any(name.startswith("MALLOC_") for name in os.environ):
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def _is_amd_with_avx2() -> bool:
    description = Path("/proc/cpuinfo")
    words = description.read_text().split() if description.exists() else []
    return "AuthenticAMD" in words and "avx2" in words
