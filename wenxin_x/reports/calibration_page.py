"""A calibration's part of report.html; or, for a model that has no report, a page of its own."""

import re
from pathlib import Path
from typing import Any

from wenxin_x.model_io.calibration import Calibration
from wenxin_x.model_io.history import run_folder_of
from wenxin_x.reports.charts import Chart, Series
from wenxin_x.reports.language import LANGUAGES, Language
from wenxin_x.reports.page import page_templates, save_page, write_page
from wenxin_x.reports.run_page import PAGE

_OWN_PAGE = "calibration.html"
_SECTION = re.compile(r'<section id="calibration">.*?</section>\n?', re.DOTALL)
_MOST_LABELS = 200


def report_path(model: Path) -> Path:
    run = run_folder_of(model)
    return run / PAGE if run and (run / PAGE).is_file() else model / _OWN_PAGE


def write_calibration_report(model: Path, calibration: Calibration) -> None:
    """The rest of a run's report cannot be made again without its data, so the section is put into it."""
    path = report_path(model)
    if path.name == _OWN_PAGE:
        write_page(
            path, "calibration_page.html", name=model.resolve().name, **_values(calibration, Language())
        )
        return
    page = _SECTION.sub("", path.read_text("utf-8"))
    say = Language(next((name for name, tag in LANGUAGES.items() if f'<html lang="{tag}">' in page), "en"))
    place = page.rindex("<h2>")  # that of the settings, which stay last
    section = page_templates(say.name).get_template("calibration.html").render(_values(calibration, say))
    save_page(path, f"{page[:place]}{section.strip()}\n{page[place:]}")


def _values(found: Calibration, say: Language) -> dict[str, Any]:
    rights, bounds = (
        [(each["coverage"], each[key]) for each in found.curve] for key in ("accuracy", "lower_bound")
    )
    # With few rows the bound starts near zero, and would flatten all that matters.
    floor = min([found.target, *(accuracy for _, accuracy in rights)]) - 0.1
    curves = [
        Series(say(found.measure), rights),
        Series(say("lower bound"), [point for point in bounds if point[1] >= floor], "dashed"),
    ]
    if found.accuracy is not None:
        curves.append(Series(say("chosen"), [(found.coverage, found.accuracy)], "dots"))
    bins = [
        Series(
            say(name),
            [(each["score"], each["accuracy"]) for each in found.reliability[key]["bins"]],
            "marked",
            [
                f"{each['score']:.2f}: {each['accuracy']:.2f} ({each['count']:,})"
                for each in found.reliability[key]["bins"]
            ],
        )
        for name, key in (("before the temperature", "before"), ("after the temperature", "after"))
    ]
    charts = [
        Chart(
            say("Accuracy against coverage"),
            curves,
            x_label=say("coverage"),
            level=(say("target"), found.target),
            counted=False,
        ),
        Chart(
            say("Reliability"),
            [*bins, Series(say("ideal"), [(0, 0), (1, 1)], "guide")],
            x_label=say("score"),
            counted=False,
        ),
    ]
    commonest = sorted(found.labels, key=lambda label: -found.labels[label]["counted"])[:_MOST_LABELS]
    return {"calibration": found, "charts": charts, "labels": commonest}
