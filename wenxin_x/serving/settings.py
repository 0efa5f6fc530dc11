"""What a server accepts, from whom, and where it listens. Nothing here needs the extra `serve`."""

import errno
import ipaddress
import os
import re
import socket
import warnings
from dataclasses import dataclass, fields
from typing import Any

from wenxin_x.data.arguments import check_count
from wenxin_x.errors import ConfigError, WenxinXWarning
from wenxin_x.serving.refusals import Refusal

KEY_VARIABLE = "WENXIN_X_API_KEY"
BACKLOG = 2048


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    max_body_bytes: int = 2**20
    max_inputs: int = 1024  # in one request
    max_queue: int = 256  # requests that were accepted and are not answered yet

    def __post_init__(self) -> None:
        for field in fields(self):
            check_count(field.name, getattr(self, field.name))

    def check_body(self, size: int) -> None:
        if size > self.max_body_bytes:
            raise Refusal(
                413,
                "body_too_large",
                f"The body has more than {self.max_body_bytes:,} bytes.\n"
                "Fix: send fewer or shorter texts, or raise the server's --max-body-bytes.",
            )

    def check_inputs(self, count: int, param: str) -> None:
        if count > self.max_inputs:
            raise Refusal(
                413,
                "too_many_inputs",
                f"{param}: {count:,} are given, and a request may have {self.max_inputs:,}.\n"
                "Fix: send fewer at once, or raise the server's --max-inputs.",
                param=param,
            )

    def check_queue(self, accepted: int) -> None:
        if accepted >= self.max_queue:
            raise Refusal(
                429,
                "queue_full",
                f"The queue is full: its limit is {self.max_queue:,}.\n"
                "Fix: try again in a moment, or raise the server's --max-queue.",
            )


def api_key() -> str | None:
    """Secrets that are read from a file often end with a line break, which no header can hold."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not re.fullmatch("[ -~]*", key):
        raise ConfigError(
            f"{KEY_VARIABLE} holds characters that clients cannot send in a header.\n"
            "Fix: use only ASCII letters, digits and punctuation."
        )
    return key or None


def listen(host: str, port: int, *, has_key: bool) -> socket.socket:
    """Done before the model loads, so that a port in use is reported at once."""
    if isinstance(port, bool) or not isinstance(port, int) or not 0 <= port < 2**16:
        raise ConfigError(f"port is {port!r}.\nFix: use a number from 1 to 65535, or 0 for any free port.")
    try:
        # Of a name's addresses, the IPv4 one is the one that every client tries.
        *kind, _, address = min(socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM))
    except (OSError, UnicodeError) as error:
        raise ConfigError(
            f"host is {host!r}, which names no address ({error}).\n"
            "Fix: use 127.0.0.1 for this machine alone, or 0.0.0.0 for all its networks."
        ) from None
    if not (has_key or ipaddress.ip_address(address[0]).is_loopback):
        warnings.warn(
            f"{host} can be reached from other machines, and the server asks for no key.\n"
            f"Fix: set {KEY_VARIABLE}, or leave out --host.",
            WenxinXWarning,
            stacklevel=3,
        )
    try:
        return _bound(kind, address)
    except OSError as error:
        fix = {
            errno.EADDRINUSE: "stop the program that has this port, or choose another --port",
            errno.EACCES: "choose a --port above 1023",
        }.get(error.errno or 0, "give --host an address of this machine")
        raise ConfigError(f"Cannot listen on {host}, port {port} ({error.strerror}).\nFix: {fix}.") from None


def _bound(kind: list[Any], address: Any) -> socket.socket:
    # Unlike `socket.create_server`, this names the protocol. Else asyncio would not set TCP_NODELAY, and
    # each answer would wait 40 ms between its headers and its body.
    listener = socket.socket(*kind)
    try:
        if os.name == "posix":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen(BACKLOG)
    except OSError:
        listener.close()
        raise
    return listener


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
