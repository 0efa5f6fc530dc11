"""Lets Ctrl-C and SIGTERM wait until the current step is whole."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from wenxin_x.runtime.team import launched_workers


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Yield an event that the first signal sets. A second signal acts as it normally would.

    Not in a worker, though: Paddle's launcher sends three at once, and kills a worker that lingers.
    """
    requested = threading.Event()
    # Python lets only the main thread handle signals.
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    usual = {number: signal.getsignal(number) or signal.SIG_DFL for number in numbers}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def request(*_: object) -> None:
        requested.set()
        if launched_workers() == 1:
            restore()

    for number in numbers:
        signal.signal(number, request)
    try:
        yield requested
    finally:
        restore()


@contextmanager
def orderly_end() -> Iterator[None]:
    """Let SIGTERM unwind the stack, so that unfinished files are removed. A second one ends it at once."""

    def end(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        raise SystemExit(128 + number)

    # A worker may be waiting for the others in native code, where Python's handlers never run.
    if threading.current_thread() is not threading.main_thread() or launched_workers() > 1:
        yield
        return
    usual = signal.signal(signal.SIGTERM, end)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, usual or signal.SIG_DFL)
