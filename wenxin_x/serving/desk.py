"""What the routes share: handing work to the model's thread, and describing themselves for `/docs`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from fastapi import FastAPI, Request
from pydantic import BaseModel

from wenxin_x.serving.callers import Client
from wenxin_x.serving.refusals import Refusal
from wenxin_x.serving.scheduler import Reading, Scheduler
from wenxin_x.serving.schemas import Failure
from wenxin_x.serving.service import Service
from wenxin_x.serving.settings import Limits

SCHEMAS = "#/components/schemas/{model}"


@dataclass(frozen=True, kw_only=True)
class Desk:
    app: FastAPI
    service: Service
    scheduler: Scheduler
    limits: Limits
    bodies: list[type[BaseModel]] = field(default_factory=list)

    def submit(self, request: Request, read: Reading) -> Client:
        client: Client = request.scope["wenxin_x.client"]
        self.scheduler.submit(client, read)
        return client

    def post(
        self, path: str, body: type[BaseModel], answer: type[BaseModel], example: Any, lacking: str | None
    ) -> Callable[[Callable[..., Any]], None]:
        """Add a route. If the model cannot serve it, `lacking` says why, and that is its answer.

        Routes read their own bodies, whatever the content type, with a stricter parser than FastAPI's.
        """

        async def missing() -> None:
            raise Refusal(404, "not_served", lacking or "")

        def add(route: Callable[..., Any]) -> None:
            if lacking:
                self.app.post(path, include_in_schema=False)(missing)
                return
            self.bodies.append(body)
            content = {"schema": {"$ref": SCHEMAS.format(model=body.__name__)}, "example": example}
            self.app.post(
                path,
                response_model=answer,
                responses={"default": {"model": Failure, "description": "The request was refused."}},
                openapi_extra={"requestBody": {"required": True, "content": {"application/json": content}}},
            )(route)

        return add
