"""report.html, from what a finished run's folder holds."""

import json
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from wenxin_x.data.audit import SHARES_OF_EXAMPLES
from wenxin_x.data.splits import TaskData
from wenxin_x.families.base import family_named
from wenxin_x.families.mistakes import MOST_ITEMS
from wenxin_x.reports.charts import Chart, Point, Series, window_for, windows
from wenxin_x.reports.confusion import Confusion
from wenxin_x.reports.drawing import direction, drawn_lines
from wenxin_x.reports.language import Language
from wenxin_x.reports.page import write_page

PAGE = "report.html"
_DROPPED_SHOWN = 10


def write_run_page(
    folder: Path,
    data: TaskData,
    metrics: Mapping[str, Any],
    findings: Mapping[str, Any] | None,
    audit: Mapping[str, Any] | None,
    say: Language,
) -> None:
    run = json.loads((folder / "run.json").read_bytes())
    metric = run["settings"]["metric"]
    split = "test" if "test" in metrics and "dev" not in metrics else "dev"
    scores = dict(metrics.get(split, {}))
    # The loss has a chart of its own, and the baseline has none to compare.
    headline = next(iter(scores), None) if metric == "loss" or metric not in scores else metric
    baseline = dict(findings["baseline"]["metrics"]) if findings and findings["baseline"] else {}
    if findings and "errors" in findings:
        scores |= findings["errors"]["model"]
        baseline |= findings["errors"]["baseline"]
    charts = [_loss_chart(folder / "steps.jsonl", metrics, say)]
    if headline:
        level = (say("baseline"), baseline[headline]) if headline in baseline else None
        series = [Series(f"{say(split)} {headline}", _evaluations(metrics, headline), "marked")]
        charts.append(
            Chart(f"{say(split).capitalize()} {headline}", series, x_label=say("step"), level=level)
        )
    entity_labels = findings and findings.get("entity_labels")
    write_page(
        folder / PAGE,
        "run.html",
        say,
        audit=audit,
        shares_of_examples=SHARES_OF_EXAMPLES,
        name=folder.resolve().name,
        run=run,
        data=data,
        metrics=metrics,
        headline=headline,
        scores=scores,
        baseline=baseline,
        charts=charts,
        split=split,
        findings=findings,
        most_items=MOST_ITEMS,
        wording=findings and family_named(data.task.family).findings(data, None).wording,
        confusion=Confusion(findings, data.task.label_meanings) if findings and findings["labels"] else None,
        entity_types=Confusion({"labels": entity_labels, "confusion": ()}, {}) if entity_labels else None,
        drawn_lines=drawn_lines,
        direction=direction,
        scatter=_scatter(findings["points"], say) if findings and "points" in findings else None,
        dropped={name: list(islice(split.dropped(), _DROPPED_SHOWN)) for name, split in data.splits.items()},
    )


def _evaluations(metrics: Mapping[str, Any], name: str) -> list[Point]:
    evaluations = metrics.get("evaluations", ())
    return [(each["step"], each["metrics"][name]) for each in evaluations if name in each.get("metrics", ())]


def _loss_chart(log: Path, metrics: Mapping[str, Any], say: Language) -> Chart:
    size = window_for(metrics["train"]["steps"])
    with log.open("rb") as lines:
        points = windows((json.loads(line)["loss"] for line in lines), size)
    series = [Series(say("train" if size == 1 else "train, mean of {} steps").format(f"{size:,}"), points)]
    if dev := _evaluations(metrics, "loss"):
        series.append(Series(say("dev" if "dev" in metrics else "test"), dev, "marked"))
    return Chart(say("Loss"), series, x_label=say("step"))


def _scatter(points: list[Point], say: Language) -> Chart:
    ends = [end(expected for expected, _ in points) for end in (min, max)]
    series = [
        Series(say("{} dev examples").format(f"{len(points):,}"), points, "dots"),
        Series(say("no error"), [(end, end) for end in ends], "guide"),
    ]
    return Chart(say("Predicted against expected"), series, x_label=say("expected"), counted=False)
