"""comparison.html, from the content of comparison.json."""

from collections.abc import Mapping, Sequence
from typing import Any

from wenxin_x.comparison.result import PAGE, TITLES, Comparison
from wenxin_x.reports.charts import Chart, Series, window_for, windows
from wenxin_x.reports.page import tiny, write_page

_ORDERS = {
    "layers": "layers, in the order of the forward pass",
    "gradients": "weights, from the last layer to the first",
    "weights": "weights, from the first layer to the last",
}


def write_comparison_page(comparison: Comparison) -> None:
    results = comparison.results
    by_check = {name: [check for check in results["checks"] if check["check"] == name] for name in TITLES}
    write_page(
        comparison.path / PAGE,
        "comparison.html",
        results=results,
        verdict=comparison.verdict,
        titles=TITLES,
        curves=_curves(results, by_check["loss_curve"][0]["tolerance"]),
        places=[(name, _places_chart(name, by_check[name]), by_check[name]) for name in _ORDERS],
    )


def _curves(results: Mapping[str, Any], tolerance: float) -> list[Chart]:
    # The reference goes last, so that each other side has the same colour in every chart.
    *others, reference = sorted(results["backends"], key=lambda side: side["name"] == results["reference"])
    size, metric = (
        window_for(max(len(side["losses"]) for side in results["backends"])),
        results["settings"]["metric"],
    )
    losses = [Series(side["name"], windows(side["losses"], size)) for side in others]
    # Dashed, since it hides the others wherever they agree.
    losses.append(Series(reference["name"], windows(reference["losses"], size), "dashed"))
    differences = []
    for side in others:
        pairs = zip(reference["losses"], side["losses"], strict=False)
        gaps = (abs(ours - theirs) / max(1, abs(ours)) for ours, theirs in pairs)
        differences.append(Series(side["name"], windows(gaps, size, keep="max"), "dots"))
    charts = [
        Chart("Loss" if size == 1 else f"Loss, mean of {size:,} steps", losses, x_label="step"),
        Chart(
            "Difference in loss",
            differences,
            x_label="step",
            level=("tolerance", tolerance),
            logarithmic=True,
        ),
    ]
    if len(reference["evaluations"]) > 1:
        scores = [
            Series(
                side["name"],
                [
                    (at["step"], at["metrics"][metric])
                    for at in side["evaluations"]
                    if metric in at["metrics"]
                ],
                "dashed" if side is reference else "marked",
            )
            for side in [*others, reference]
        ]
        charts.append(Chart(f"Dev {metric}", scores, x_label="step"))
    return charts


def _places_chart(name: str, checks: Sequence[Mapping[str, Any]]) -> Chart:
    series = []
    for check in checks:
        measured = [(at, gap) for at, gap in enumerate(check["places"], 1) if gap["difference"] is not None]
        points = [(at, gap["difference"]) for at, gap in measured]
        hints = [f"{gap['place']}: {tiny(gap['difference'])}" for _, gap in measured]
        series.append(Series(check["backend"], points, "dots", hints))
    level = "tolerance", checks[0]["tolerance"]
    return Chart("Difference", series, x_label=_ORDERS[name], level=level, logarithmic=True, width=1080)
