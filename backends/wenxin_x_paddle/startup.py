"""Settings that Paddle reads once, at import. Whatever the user has set is left alone."""

import os
import sys
from importlib import import_module
from pathlib import Path

from wenxin_x._host import no_chatter, usable_cores


def import_paddle() -> None:
    if "paddle" not in sys.modules:
        # Paddle would use one thread.
        os.environ.setdefault("OMP_NUM_THREADS", str(usable_cores()))
        if _is_amd_with_avx2():
            # The bundled MKL would take its slowest path on any processor not made by Intel.
            os.environ.setdefault("MKL_DEBUG_CPU_TYPE", "5")
        os.environ.setdefault("GLOG_minloglevel", "2")
    with no_chatter():
        import_module("paddle")


def _is_amd_with_avx2() -> bool:
    description = Path("/proc/cpuinfo")
    words = description.read_text().split() if description.exists() else []
    return "AuthenticAMD" in words and "avx2" in words
