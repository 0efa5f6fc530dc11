"""calibrate."""

from typing import TYPE_CHECKING, Annotated

import typer

from wenxin_x_cli.options import LabelMap, LoadOptions, SourceOptions, pairs
from wenxin_x_cli.output import Outcome, command
from wenxin_x_cli.score_tables import label_table
from wenxin_x_cli.wenxin_commands import Plugins, load_classes

if TYPE_CHECKING:
    from wenxin_x import Calibration


@command
def calibrate(
    run: Annotated[str, typer.Argument(help="A run folder, its model folder, or an export.")],
    source: SourceOptions,
    loading: LoadOptions,
    accuracy: Annotated[
        float, typer.Option(help="The share of confident answers that must be right.")
    ] = 0.95,
    confidence: Annotated[float, typer.Option(help="The probability with which that promise holds.")] = 0.99,
    split: Annotated[str | None, typer.Option(help="The split to fit on.", show_default="dev")] = None,
    label_map: LabelMap = None,
    plugin: Plugins = None,
) -> Outcome:
    """Find the score above which a model can be trusted; predictions then gain `confident`."""
    import wenxin_x
    from wenxin_x.improve.calibration import report_of

    load_classes(plugin)
    found = wenxin_x.calibrate(
        run,
        accuracy=accuracy,
        confidence=confidence,
        split=split,
        label_map=pairs("--label-map", label_map) if label_map else None,
        **loading.given(),
        **source.given(),
    )
    report = report_of(run)
    lines = [
        f"Fitted on {found.examples:,} examples of {found.data}. The temperature is {found.temperature:.3g}.",
        _promise(found),
        _thresholds(found),
        f"Report: {report}",
    ]
    return Outcome({**found.to_json(), "report": str(report)}, "\n".join(filter(None, lines)))


def _promise(found: "Calibration") -> str:
    if found.accuracy is None:
        return "There is no threshold, so no prediction is confident."
    where = "With these thresholds" if found.labels else f"From a score of {found.threshold:.6g}"
    return (
        f"{where}, {found.coverage:.1%} of the {found.counted:,} {found.noun} are confident, and their "
        f"{found.measure} is {found.accuracy:.4f}.\nOn new rows like these it is at least {found.target:g}, "
        f"with confidence {found.confidence:g}."
    )


def _thresholds(found: "Calibration") -> str:
    def shown(value: float | None) -> str:
        return "-" if value is None else f"{value:.4f}"

    thresholds = found.thresholds(list(found.labels))
    cells = {
        label: [f"{each['counted']:,}", *map(shown, (thresholds[label], each["coverage"], each["accuracy"]))]
        for label, each in found.labels.items()
    }
    sizes = {label: each["counted"] for label, each in found.labels.items()}
    return label_table(["label", "predicted", "threshold", "coverage", "precision"], cells, sizes)
