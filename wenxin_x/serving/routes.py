"""The application: our own routes, with OpenAI's and the pages."""

from dataclasses import asdict
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException

from wenxin_x._support.version import VERSION
from wenxin_x.serving.desk import SCHEMAS, Desk
from wenxin_x.serving.gate import OPEN_PATHS
from wenxin_x.serving.metrics import Metrics
from wenxin_x.serving.openai_routes import add_openai_routes
from wenxin_x.serving.pages import add_pages, example_input
from wenxin_x.serving.refusals import Refusal, bad_request, server_fault
from wenxin_x.serving.responses import json_response, refused
from wenxin_x.serving.scheduler import Scheduler
from wenxin_x.serving.schemas import (
    Predictions,
    PredictRequest,
    SearchRequest,
    SearchResults,
    read_json,
    validated,
)
from wenxin_x.serving.service import Service
from wenxin_x.serving.settings import Limits

MOST_HITS = 1000  # that a request may ask for a query, unless the server's own top_k is higher


def make_app(
    service: Service, scheduler: Scheduler, limits: Limits, metrics: Metrics, *, has_key: bool
) -> FastAPI:
    app = FastAPI(
        title="wenxin-x",
        version=VERSION,
        docs_url=None,  # FastAPI's own pages load their scripts from the network
        redoc_url=None,
        redirect_slashes=False,
        # It would give OpenTelemetry the messages of exceptions, which may quote a text.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    for kind in (Refusal, HTTPException, Exception):
        app.add_exception_handler(kind, _as_refusal)
    desk = Desk(app=app, service=service, scheduler=scheduler, limits=limits)
    _add_predict(desk)
    _add_search(desk)
    add_openai_routes(desk)

    @app.api_route("/health", methods=["HEAD"], include_in_schema=False)
    @app.get("/health")
    async def health() -> Response:
        """200 once the model has warmed up, and 503 until then."""
        named = {} if has_key else {"model": service.name}
        task = service.saved.task.family
        return json_response({"status": "ready", **named, "task": task, "limits": asdict(limits)})

    @app.get("/metrics", name="metrics", response_class=Response)
    async def measure() -> Response:
        """Counts and times, for Prometheus."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    add_pages(desk, _schema(desk, has_key=has_key), has_key=has_key)
    return app


def _add_predict(desk: Desk) -> None:
    service, lacking = desk.service, None
    if not service.predicts:
        lacking = "This model has no head for a task.\nFix: use /v1/embeddings, or serve a fine-tuned run."
    example = {"inputs": [example_input(service)]}

    @desk.post("/predict", PredictRequest, Predictions, example, lacking)
    async def predict(request: Request) -> Response:
        """What `wenxin-x predict` answers."""
        asked = validated(PredictRequest, read_json(await request.body()), example)
        desk.limits.check_inputs(len(asked.inputs), "inputs")
        client = desk.submit(request, partial(service.predict, asked.inputs, asked.text, asked.text_pair))
        return json_response({"predictions": (await client.hear()).answers})


def _add_search(desk: Desk) -> None:
    service, lacking = desk.service, None
    if not service.searches:
        lacking = "The server has no corpus.\nFix: start it with --corpus FILE."
    example = {"query": "My card has not come.", "top_k": 3}

    @desk.post("/search", SearchRequest, SearchResults, example, lacking)
    async def search(request: Request) -> Response:
        """What `wenxin-x search` finds in the server's corpus."""
        asked = validated(SearchRequest, read_json(await request.body()), example)
        if (asked.query is None) == (asked.queries is None):
            raise bad_request("A search needs one query or several.\nFix: give either query or queries.")
        if asked.top_k and asked.top_k > (most := max(MOST_HITS, service.ranking.top_k)):
            raise bad_request(f"top_k is above {most:,}.\nFix: ask for fewer hits.", "top_k")
        queries = [asked.query] if asked.queries is None else asked.queries
        desk.limits.check_inputs(len(queries), "queries")
        results = (await desk.submit(request, partial(service.search, queries, asked.top_k)).hear()).answers
        return json_response(results[0] if asked.queries is None else {"results": results})


def _schema(desk: Desk, *, has_key: bool) -> dict[str, Any]:
    """Complete the one that FastAPI keeps, and serves as /openapi.json."""
    schema = desk.app.openapi()
    _, bodies = models_json_schema([(body, "validation") for body in desk.bodies], ref_template=SCHEMAS)
    schema["components"]["schemas"] |= bodies["$defs"]
    if has_key:
        schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for path, operations in schema["paths"].items():
            for operation in operations.values():
                operation["security"] = [] if path in OPEN_PATHS else [{"key": []}]
    desk.app.openapi = lambda: schema  # type: ignore[method-assign]
    return schema


async def _as_refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = f"{error.detail}.\nFix: use one of the routes that /docs lists, with its method."
        body = Refusal(error.status_code, "unknown_route", message).to_json()
        return json_response(body, error.status_code, error.headers)
    return refused(error if isinstance(error, Refusal) else server_fault(error))
