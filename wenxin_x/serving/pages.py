"""`/`, where a person tries the model, and `/docs`. Each is one document, which may load nothing."""

import base64
import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse

from wenxin_x.data.formats.options import usual_names
from wenxin_x.reports.language import LANGUAGES
from wenxin_x.reports.page import page_templates
from wenxin_x.serving.desk import Desk
from wenxin_x.serving.service import Service

_HEADERS = {"X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY", "Vary": "Accept-Language"}


def _first_name(service: Service, role: str) -> str:
    return next(iter(usual_names(service.saved.task.family, role)), role)


def _second_text(service: Service) -> str | None:
    """Return "needed", "optional" or None."""
    paired, family = service.saved.paired, service.saved.family
    if paired or 1 not in family.texts:
        return "needed"
    return "optional" if paired is None and (2 in family.texts or family.with_second_text) else None


def example_input(service: Service) -> Any:
    if _second_text(service) != "needed":
        return "Ann lives in Oslo."
    return ["Ann lives in Oslo.", "Where does Ann live?"]


def add_pages(desk: Desk, schema: dict[str, Any], *, has_key: bool) -> None:
    service = desk.service
    script = (files(__package__) / "templates" / "try.js").read_text("utf-8")
    values = {
        "name": None if has_key else service.name,
        "has_key": has_key,
        "service": service,
        "names": [_first_name(service, role) for role in ("text", "text_pair")],
        "second": _second_text(service) if service.predicts else None,
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    pages = {language: _rendered("try.html", language, values) for language in LANGUAGES}
    described = {
        "routes": list(_routes(schema)),
        "limits": desk.limits,
        "has_key": has_key,
        "schema": json.dumps(schema, indent=2),
    }
    manual = _rendered("docs.html", "en", described)

    @desk.app.get("/", include_in_schema=False)
    async def page(request: Request) -> Response:
        wishes = f"{request.query_params.get('lang', '')},{request.headers.get('accept-language', '')}"
        named = re.findall(r"(?:^|,)\s*([a-z]+)", wishes.lower())
        return HTMLResponse(pages[next(filter(pages.__contains__, named), "en")], headers=_HEADERS)

    @desk.app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return HTMLResponse(manual, headers=_HEADERS)


def _rendered(template: str, language: str, values: Mapping[str, Any]) -> bytes:
    page = page_templates(language, "wenxin_x.serving").get_template(template).render(values)
    return page.encode(errors="backslashreplace")


def _routes(schema: dict[str, Any]) -> Iterator[dict[str, Any]]:
    def fields(part: dict[str, Any]) -> list[tuple[str, str, bool, str]]:
        if "$ref" not in part.get("schema", {}):
            return []
        body = schema["components"]["schemas"][_type(part["schema"])]
        return [
            (name, _type(field), name in body.get("required", ()), field.get("description", ""))
            for name, field in body["properties"].items()
        ]

    for path, operations in schema["paths"].items():
        for method, operation in operations.items():
            asked, answer = (
                each.get("content", {}).get("application/json", {})
                for each in (operation.get("requestBody", {}), operation["responses"]["200"])
            )
            yield {
                "title": f"{method.upper()} {path}",
                "description": operation["description"],
                "example": json.dumps(asked["example"]) if asked else None,
                "tables": {"Request": fields(asked), "Answer": fields(answer)},
            }


def _type(field: dict[str, Any]) -> str:
    if "anyOf" in field:
        return " or ".join(_type(each) for each in field["anyOf"] if each.get("type") != "null")
    if "enum" in field or "const" in field:
        return " or ".join(map(json.dumps, field.get("enum") or [field["const"]]))
    if field.get("items"):
        return f"array of {_type(field['items'])}"
    return str(field.get("type") or field["$ref"].rpartition("/")[2])
