"""Holds signals back while oneDNN multiplies.

For a long product its generated code points the stack at a heap buffer. A signal handler that ran then, for
Ctrl-C say, would write its frame over whatever lies before that buffer.
"""

import ctypes
import signal
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from wenxin_x_paddle.cpu import libraries

_SignalSet = ctypes.c_uint64 * 16
_FAULTS = ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT", "SIGTRAP")  # these cannot wait
_this_thread = threading.local()


@cache
def _library_and_signals() -> tuple[ctypes.PyDLL, Any]:
    """The C library's own call, because Python's takes fifty times as long."""
    library, held = ctypes.PyDLL(None), _SignalSet()
    library.sigfillset(held)
    for name in _FAULTS:
        library.sigdelset(held, getattr(signal, name))
    return library, held


def without_signals(function: Callable[..., Any], *arguments: Any) -> Any:
    """Signals that come meanwhile are handled afterwards. OpenMP's other threads never need any."""
    (library, held), before = _library_and_signals(), _SignalSet()
    library.pthread_sigmask(signal.SIG_BLOCK, None, before)
    try:
        library.pthread_sigmask(signal.SIG_BLOCK, held, None)
        members = libraries.team_size()
        if members > getattr(_this_thread, "members", 1):
            libraries.openmp_team(lambda *_: library.pthread_sigmask(signal.SIG_BLOCK, held, None))
            _this_thread.members = members
        return function(*arguments)
    finally:
        library.pthread_sigmask(signal.SIG_SETMASK, before, None)
