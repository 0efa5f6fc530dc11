"""Writes one self-contained HTML file. Every value is escaped, and the page may load and run nothing."""

import math
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datasets_cache.publishing import published
from wenxin_x.reports.language import Language

if TYPE_CHECKING:
    from jinja2 import Environment

ABSENT = "-"


def count(value: float | None) -> str:
    return ABSENT if value is None else f"{value:,.0f}"


def score(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return ABSENT
    return f"{value:,.4f}" if abs(value) < 10 else f"{value:,.2f}"


def tiny(value: float | None) -> str:
    """For differences, where the exponent is what matters."""
    return ABSENT if value is None else f"{value:.1e}" if value else "0"


@cache  # compiling the templates takes longer than filling them
def page_templates(name: str, *packages: str) -> "Environment":
    """Return the templates in a language: ours, and those of other `packages`, which may extend them."""
    from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup

    language = Language(name)

    def worded(text: str, *values: object) -> str:
        """`text` is a template's own, and may hold tags. The values are escaped."""
        return Markup(language(text)).format(*values)

    templates = Environment(
        loader=ChoiceLoader([PackageLoader(each) for each in (*packages, "wenxin_x.reports")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(whole=count, score=score, tiny=tiny, translated=language.finished)
    templates.globals.update(_=worded, language_tag=language.tag)
    return templates


def write_page(path: Path, template: str, language: Language | None = None, /, **values: Any) -> None:
    save_page(path, page_templates(language.name if language else "en").get_template(template).render(values))


def save_page(path: Path, page: str) -> None:
    with published(path) as partial:
        # A file's name may hold bytes that are not text.
        partial.write_text(page, encoding="utf-8", errors="backslashreplace")
