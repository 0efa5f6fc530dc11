"""A server's life: listen, load, warm up, answer, and finish what was accepted.

The model stays in the calling thread, where it was loaded. A second thread would get a second team of
OpenMP's threads, and a framework's settings, such as its device, may belong to a thread.
"""

import asyncio
import logging
import socket
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any

import uvicorn

from wenxin_x.runtime.interrupts import stop_requests
from wenxin_x.serving.gate import Gate
from wenxin_x.serving.metrics import Metrics
from wenxin_x.serving.refusals import log_fault
from wenxin_x.serving.routes import make_app
from wenxin_x.serving.scheduler import Scheduler
from wenxin_x.serving.service import Service
from wenxin_x.serving.settings import BACKLOG, Limits, url_of

logger = logging.getLogger("wenxin_x")

_POLL_SECONDS = 0.05
_PATIENCE_SECONDS = 10  # at the end, for clients that neither finish sending nor read their answers
_KEEP_ALIVE_SECONDS = 75  # longer than clients and proxies keep a connection, so that they close it first


class _Http(uvicorn.Server):
    def __init__(self, gate: Gate) -> None:
        quiet: dict[str, Any] = {"log_config": None, "log_level": "critical", "access_log": False}
        # Unlike httptools, which uvicorn would prefer, h11 limits the size of a request's headers.
        plain: dict[str, Any] = {"http": "h11", "lifespan": "off", "ws": "none", "proxy_headers": False}
        super().__init__(
            uvicorn.Config(gate, backlog=BACKLOG, timeout_keep_alive=_KEEP_ALIVE_SECONDS, **quiet, **plain)
        )
        self.stops: list[threading.Event] = []

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().set_exception_handler(_log_loop_fault)
        await super().startup(sockets)

    async def on_tick(self, counter: int) -> bool:
        if any(stop.is_set() for stop in self.stops):
            self.should_exit = True
            logger.info("Finishing the requests that were accepted. A second signal ends them.")
        return await super().on_tick(counter)


def _log_loop_fault(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """asyncio's own handler would print the bytes that the HTTP parser failed on."""
    if error := context.get("exception"):
        log_fault(error)


def run_server(
    listener: socket.socket,
    open_service: Callable[[Callable[[], None]], Service],
    limits: Limits,
    key: str | None,
    stop: threading.Event | None,
) -> int:
    """Return how many requests were answered. `open_service` is given what to call before each batch."""
    metrics, url = Metrics(), url_of(listener)
    scheduler, gate = Scheduler(metrics), Gate(limits, key, metrics)
    http = _Http(gate)
    thread = threading.Thread(target=http.run, args=[[listener]], name="wenxin-x-http", daemon=True)
    thread.start()
    try:
        service = open_service(scheduler.check_wanted)
        service.warm_up()
        app = make_app(service, scheduler, limits, metrics, has_key=key is not None)
        with stop_requests() as signalled, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # one may quote a text
            http.stops, gate.app = [signalled, stop or signalled], app
            logger.info("Serving %s at %s", service.name, url)
            needed = time.monotonic()
            while thread.is_alive() and time.monotonic() - needed < _PATIENCE_SECONDS:
                if scheduler.turn(_POLL_SECONDS) or not http.should_exit:
                    needed = time.monotonic()
    finally:
        http.should_exit = http.force_exit = True
        thread.join(1)
    return gate.answered
