"""The main program of a worker that `launch` started."""

import logging
import os
import shutil
import threading
import time
import warnings
from pathlib import Path
from typing import Any

from wenxin_x._support.processes import perform
from wenxin_x.errors import WenxinXWarning
from wenxin_x.runtime.team import launched_rank
from wenxin_x.runtime.workers.channel import Channel

_POLL_SECONDS = 0.2


class _Relay(logging.Handler):
    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel = channel

    def emit(self, record: logging.LogRecord) -> None:
        self._channel.send("log", record.levelno, record.getMessage())

    def show_warning(self, message: Any, category: type[Warning], *_: Any, **__: Any) -> None:
        if issubclass(category, WenxinXWarning):
            self._channel.send("warning", str(message))


def _end_with_parent(channel: Channel) -> None:
    """The launcher gives each worker a session of its own, so nothing else would stop an orphan."""
    try:
        while channel.call.exists() and channel.is_alive("parent"):
            time.sleep(_POLL_SECONDS)
        shutil.rmtree(channel.folder, ignore_errors=True)
    finally:
        os._exit(1)


def serve(folder: str) -> None:
    channel = Channel.to_parent = Channel(Path(folder))
    rank = launched_rank()
    watcher = threading.Thread(target=_end_with_parent, args=[channel], daemon=True)
    watcher.start()
    with channel.life(rank):
        channel.send("started", rank, os.getpid())
        if rank == 0:
            relay, logger = _Relay(channel), logging.getLogger("wenxin_x")
            logger.addHandler(relay)
            logger.setLevel(logging.INFO)
            warnings.showwarning = relay.show_warning
        try:
            how, value = perform(channel.call.read_bytes())
        except KeyboardInterrupt:
            how, value = "stopped", None
        channel.send("ended", rank, how, None if how == "done" and rank else value)
        # Leaving would break the connections of a worker that is still saving. The parent ends us all.
        watcher.join()
