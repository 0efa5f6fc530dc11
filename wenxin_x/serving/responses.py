"""JSON as the server sends it."""

from collections.abc import Mapping
from typing import Any

from starlette.responses import Response

from wenxin_x._support.files import strict_json
from wenxin_x.serving.refusals import Refusal


def json_response(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    # A file's name may hold half a surrogate pair, and Python spells one out just as JSON does.
    body = strict_json(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
    return Response(
        body, status, {"X-Content-Type-Options": "nosniff", **(headers or {})}, "application/json"
    )


def refused(refusal: Refusal) -> Response:
    return json_response(refusal.to_json(), refusal.status, refusal.headers)


def event(value: Any) -> str:
    """A server-sent event. It is ASCII, because some clients also end a line at U+2028 or U+0085."""
    return f"data: {strict_json(value, separators=(',', ':'))}\n\n"
