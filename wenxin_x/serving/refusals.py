"""How a request is turned down, and how a fault is logged without the text that caused it."""

import logging
import traceback
from typing import Any

from wenxin_x.errors import DataError, WenxinXError

logger = logging.getLogger("wenxin_x")

_KINDS = {401: "authentication_error", 429: "rate_limit_error"}


class Refusal(Exception):
    """An HTTP error. Every route gives it in OpenAI's shape, so that clients need to know only one."""

    def __init__(self, status: int, code: str, message: str, *, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    def to_json(self) -> dict[str, Any]:
        kind = _KINDS.get(self.status, "server_error" if self.status >= 500 else "invalid_request_error")
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}

    @property
    def headers(self) -> dict[str, str]:
        if self.status == 401:
            return {"WWW-Authenticate": "Bearer"}
        return {"Retry-After": "1"} if self.status in (429, 503) else {}


def bad_request(message: str, param: str | None = None) -> Refusal:
    return Refusal(400, "invalid_request", message, param=param)


def refusal_for(error: BaseException, *, reading: bool = False) -> Refusal:
    """While a request is being read, even a `ConfigError` is about something that it asked for."""
    if isinstance(error, KeyboardInterrupt | SystemExit):
        raise error
    if isinstance(error, Refusal):
        return error
    if isinstance(error, WenxinXError if reading else DataError):
        return bad_request(str(error))
    log_fault(error)
    refusal = server_fault(error)
    refusal.__cause__ = error
    return refusal


def server_fault(error: BaseException) -> Refusal:
    unknown = f"The server failed on this request ({type(error).__name__}).\nFix: its log says where."
    return Refusal(500, "server_error", str(error) if isinstance(error, WenxinXError) else unknown)


def log_fault(error: BaseException) -> None:
    frames = "".join(traceback.format_tb(error.__traceback__))
    logger.error("%s%s. Its message is left out, because it may quote a text.", frames, type(error).__name__)
