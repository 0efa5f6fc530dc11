"""What every request passes first: readiness, the key and the limits. It also sees a client leave."""

import asyncio
import hmac
from contextlib import suppress
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wenxin_x.serving.callers import Client
from wenxin_x.serving.metrics import Metrics
from wenxin_x.serving.refusals import Refusal, log_fault
from wenxin_x.serving.responses import json_response, refused
from wenxin_x.serving.settings import KEY_VARIABLE, Limits

OPEN_PATHS = ("/", "/docs", "/openapi.json", "/health")  # they need no key, and name no model or label
_COUNTED = {*OPEN_PATHS, "/metrics", "/predict", "/search", "/v1/embeddings", "/v1/chat/completions"}
_BODY_SECONDS, _DRAIN_SECONDS = 60, 5
_LEFT = 499  # as nginx has it


class Gate:
    def __init__(self, limits: Limits, key: str | None, metrics: Metrics) -> None:
        self.app: ASGIApp | None = None  # set once the model has warmed up
        self.answered = 0
        self._limits, self._key, self._metrics, self._accepted = limits, key, metrics, 0
        metrics.queued.set_function(lambda: self._accepted)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange, started = _Exchange(receive, send), perf_counter()
        try:
            await self._pass(scope, exchange)
        except Refusal as refusal:
            await exchange.refuse(refusal, scope)
        except Exception as error:  # else uvicorn would log its message
            log_fault(error)
        finally:
            route = scope["path"] if scope["path"] in _COUNTED else "other"
            self._metrics.requests.labels(route, exchange.status).inc()
            self._metrics.seconds.labels(route).observe(perf_counter() - started)
            self.answered += scope["method"] == "POST" and exchange.status == 200

    async def _pass(self, scope: Scope, exchange: "_Exchange") -> None:
        headers, queues = dict(scope["headers"]), scope["method"] == "POST"
        if scope["path"] not in OPEN_PATHS:
            self._check_key(headers.get(b"authorization", b""))
        if self.app is None:
            raise Refusal(503, "starting", "The model is loading.\nFix: wait until /health answers 200.")
        self._limits.check_body(int(headers.get(b"content-length", 0)))
        if queues:
            self._limits.check_queue(self._accepted)
        if not await exchange.read_body(self._limits):
            return
        # Only now does it take a place, or clients that send slowly could hold them all.
        if queues:
            self._limits.check_queue(self._accepted)
        self._accepted += queues
        try:
            await exchange.answer(self.app, scope)
        finally:
            self._accepted -= queues

    def _check_key(self, header: bytes) -> None:
        scheme, _, given = header.partition(b" ")
        if self._key is None or (
            scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), self._key.encode())
        ):
            return
        raise Refusal(
            401,
            "invalid_api_key",
            f"The key is {'wrong' if given else 'missing'}.\n"
            f"Fix: send the server's {KEY_VARIABLE} in the header `Authorization: Bearer KEY`.",
        )


class _Exchange:
    """One request and its answer."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self._body: list[bytes] = []
        self._more_body, self._begun_with = True, _LEFT
        self.status = _LEFT  # until the answer is whole

    async def _next_part(self) -> bytes | None:
        message = await self._receive()
        self._more_body = message.get("more_body", False)
        return message.get("body", b"") if message["type"] == "http.request" else None

    async def read_body(self, limits: Limits) -> bool:
        """Return False if the client leaves. A chunked body has no length, so the bytes are counted."""
        body = bytearray()
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                while self._more_body:
                    if (part := await self._next_part()) is None:
                        return False
                    body += part
                    limits.check_body(len(body))
        except TimeoutError:
            message = f"The body did not come within {_BODY_SECONDS} seconds.\nFix: send it again."
            raise Refusal(408, "body_timeout", message) from None
        self._body.append(bytes(body))
        return True

    async def answer(self, app: ASGIApp, scope: Scope) -> None:
        """Run the route until it ends or its client leaves. Either way, no work for it goes on."""
        client = scope["wenxin_x.client"] = Client()
        route = asyncio.ensure_future(app(scope, self._repeat_body, self._pass_on))
        leaving = asyncio.ensure_future(self._receive())
        try:
            await asyncio.wait([route, leaving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            client.left = True
            leaving.cancel()
            route.cancel()
        with suppress(asyncio.CancelledError):
            await route

    async def _repeat_body(self) -> Message:
        if not self._body:
            await asyncio.Future()  # `answer` is the one that watches the connection
        return {"type": "http.request", "body": self._body.pop(), "more_body": False}

    async def _pass_on(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._begun_with = message["status"]
        elif not message.get("more_body"):
            self.status = self._begun_with
        await self._send(message)

    async def refuse(self, refusal: Refusal, scope: Scope) -> None:
        """Answer at once, and then let the client finish sending.

        Many read nothing before they have, and would report a closed connection in place of the cause.
        """
        response, self.status = refused(refusal), refusal.status
        if scope["path"] == "/health" and refusal.status == 503:
            response = json_response({"status": "starting"}, 503, refusal.headers)
        await self._send(
            {"type": "http.response.start", "status": self.status, "headers": response.raw_headers}
        )
        await self._send({"type": "http.response.body", "body": response.body, "more_body": True})
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                while self._more_body:
                    await self._next_part()
        await self._send({"type": "http.response.body", "body": b""})
