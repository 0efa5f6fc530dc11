"""Settings that Paddle reads once, at import. Whatever the user has set is left alone."""

import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from importlib.metadata import distributions

from wenxin_x.runtime.host import no_chatter, processor_traits, usable_cores

chose_threads = False  # rather than the user
_eager_modes: set[object] = set()


def least_log_level() -> str:
    """A GPU build reports a card that it has no code for, or the wrong cuDNN, as a mere warning: level 1."""
    for_cards = any(distributions(name="paddlepaddle-gpu")) and os.environ.get("CUDA_VISIBLE_DEVICES") != ""
    return "1" if for_cards else "2"


def import_paddle() -> None:
    global chose_threads
    if "paddle" not in sys.modules:
        import_module("zlib")  # Paddle 2.6 exports a copy of its own, which would crash Python's gzip
        if chose_threads := "OMP_NUM_THREADS" not in os.environ:
            # Paddle would use one thread. Under a launcher, the machine's workers share its cores.
            workers = int(os.environ.get("PADDLE_LOCAL_SIZE") or 1)
            os.environ["OMP_NUM_THREADS"] = str(max(1, usable_cores() // workers))
        if {"AuthenticAMD", "avx2"} <= processor_traits():
            # The bundled MKL would take its slowest path on any processor not made by Intel.
            os.environ.setdefault("MKL_DEBUG_CPU_TYPE", "5")
        os.environ.setdefault("GLOG_minloglevel", least_log_level())
    with no_chatter():
        paddle = import_module("paddle")
    # Paddle holds its eager mode open in the importing thread's own storage. If that thread ended, as a
    # server's may, the whole process would fall back to static graphs.
    _eager_modes.add(getattr(paddle.base.framework.global_var, "_functional_dygraph_context_manager", None))
    # Paddle has taken SIGTERM behind Python's back, and would report it as a crash.
    with suppress(ValueError):  # only the main thread may take it back
        signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM) or signal.SIG_DFL)
