"""compare."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wenxin_x_cli.options import DataOptions, RecipeOptions, _Options
from wenxin_x_cli.output import Outcome, command, table

if TYPE_CHECKING:
    from wenxin_x.comparison.result import Comparison


def _option(text: str, default: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Comparison", show_default=default)


@dataclass(frozen=True, kw_only=True)
class CompareOptions(_Options):
    backends: Annotated[
        str | None,
        _option("Two or more of NAME:DEVICE@PYTHON; only NAME is needed.", "paddle,mindspore"),
    ] = None
    device: Annotated[str | None, _option("For back ends that name none.", "auto")] = None
    output: Annotated[Path | None, _option("A new folder for the results.", "runs/compare-TASK-N")] = None
    seeds: Annotated[int | None, _option("Train this often, for the score's mean and spread.", "1")] = None
    tolerance: Annotated[float | None, _option("For layer outputs, first loss and gradients.", "1e-4")] = None
    update_tolerance: Annotated[float | None, _option("For updated weights, in learning rates.", "1e-3")] = (
        None
    )
    loss_tolerance: Annotated[float | None, _option("For the loss of every step.", "1e-3")] = None
    metric_tolerance: Annotated[float | None, _option("For the dev metric and the dev loss.", "0.01")] = None


@command
def compare(data: DataOptions, settings: RecipeOptions, options: CompareOptions) -> Outcome:
    """Train on several back ends, with dropout off, and find the first place where they differ."""
    import wenxin_x
    from wenxin_x.comparison.result import PAGE

    found = wenxin_x.compare(**data.given(), **settings.parsed(), **options.given())
    errors = [f"{side['name']}: {side['error']}" for side in found.results["backends"] if side["error"]]
    notice = ["The data is a generated sample, not real data."] if found.results["generated_sample"] else []
    ending = "\n".join([*notice, found.verdict, f"Page: {found.path / PAGE}"])
    text = "\n\n".join([_checks(found), _backends(found), *errors, ending])
    return Outcome({"path": str(found.path), **found.results}, text, status=0 if found.agree else 1)


def _checks(found: "Comparison") -> str:
    from wenxin_x.comparison.result import TITLES
    from wenxin_x.reports.page import tiny

    rows = [
        (
            TITLES[check["check"]],
            check["backend"],
            check["result"],
            tiny(check["largest"] and check["largest"]["difference"]),
            tiny(check["tolerance"]),
            check["first"]["place"] if check["first"] else "",
        )
        for check in found.results["checks"]
    ]
    return table(("check", "back end", "result", "largest", "tolerance", "first beyond it"), rows)


def _backends(found: "Comparison") -> str:
    from wenxin_x.reports.page import ABSENT, count, score

    rows = []
    for side in found.results["backends"]:
        speed, memory, spread = (
            side["examples_per_second"],
            side["peak_memory_bytes"],
            side["score_deviation"],
        )
        rows.append(
            (
                side["name"],
                side["version"] or ABSENT,
                side["device"],
                count(len(side["losses"])),
                f"{speed:,.1f}" if speed else ABSENT,
                count(memory and memory / 1e6),
                score(side["mean_score"])
                + ("" if spread is None else f" +/- {score(spread)} ({len(side['scores'])} seeds)"),
            )
        )
    metric = found.results["settings"]["metric"]
    return table(("back end", "version", "device", "steps", "examples/s", "peak MB", f"dev {metric}"), rows)
