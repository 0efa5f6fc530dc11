"""distill."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from wenxin_x_cli.options import BackendOptions, DataOptions, TrainOptions, pairs
from wenxin_x_cli.output import Outcome, command, table
from wenxin_x_cli.wenxin_commands import Plugins, load_classes


def _teaching(text: str, default: str | bool = False, *names: str) -> Any:
    return typer.Option(*names, help=text, show_default=default, rich_help_panel="Distillation")


def _unlabelled(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, show_default=False, rich_help_panel="Reading --unlabelled")


@dataclass(frozen=True, kw_only=True)
class _StudentData(DataOptions):
    task: Annotated[
        str | None,
        typer.Option(
            help="A built-in set or a family.", show_default="the teacher's", rich_help_panel="Data"
        ),
    ] = None  # type: ignore[assignment]


@dataclass(frozen=True, kw_only=True)
class _DistillOptions(BackendOptions):
    unlabelled: Annotated[Path | None, _teaching("More text, in any format that predict reads.")] = None
    augment: Annotated[int | None, _teaching("Variants of each row for the teacher to label.", "0")] = None
    temperature: Annotated[
        float | None, _teaching("Softens probabilities.", "4; 2 for multilabel and tagging")
    ] = None
    soft_weight: Annotated[float | None, _teaching("The soft targets' share of the loss.", "0.9")] = None
    label_map: Annotated[
        str | None, _teaching("The data's label for each of the teacher's: LABEL_0=bad,LABEL_1=good.")
    ] = None
    teacher_precision: Annotated[str | None, _teaching("As predict's --precision.", "fp32")] = None
    unlabelled_text: Annotated[str | None, _unlabelled("The column that holds the text.")] = None
    unlabelled_text_pair: Annotated[str | None, _unlabelled("The column that holds the second text.")] = None
    unlabelled_encoding: Annotated[str | None, _unlabelled("Its encoding, if not that of the data.")] = None
    unlabelled_header: Annotated[
        bool | None,
        _unlabelled("Whether the first row names the columns.", "--unlabelled-header/--unlabelled-no-header"),
    ] = None
    unlabelled_delimiter: Annotated[str | None, _unlabelled("What separates the columns.")] = None
    unlabelled_sheet: Annotated[str | None, _unlabelled("A workbook's sheet, by name or number.")] = None


@command
def distill(
    teacher: Annotated[str, typer.Argument(help="A run folder, an export, or a model's folder or id.")],
    teaching: _DistillOptions,
    data: _StudentData,
    settings: TrainOptions,
    output: Annotated[Path | None, typer.Option(help="The run folder.", show_default="runs/TASK-N")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in --output.")] = False,
    plugin: Plugins = None,
) -> Outcome:
    """Train a smaller model on a teacher's outputs: --model, or the teacher with fewer --layers."""
    import wenxin_x

    load_classes(plugin)
    options = {**teaching.given(), **data.given(), **settings.parsed()}
    if teaching.label_map:
        options["label_map"] = pairs("--label-map", teaching.label_map)
    run = wenxin_x.distill(teacher, output=output, resume=resume, **options)
    found = run.metrics["distillation"]
    taught = sum(counts["used"] for kind, counts in found["rows"].items() if kind != "labelled")
    lines = [
        f"Trained {run.metrics['train']['steps']:,} steps on {found['rows']['labelled']:,} labelled and "
        f"{taught:,} model-labelled rows.",
        _side_by_side(found["teacher"], found["student"]),
        f"Scored on {run.metrics['data']}."
        if "dev" in run.metrics
        else "Nothing was scored, because there is no labelled dev split.",
        f"Run folder: {run.path}",
    ]
    return Outcome({"path": str(run.path), **run.metrics}, "\n".join(lines))


def _side_by_side(teacher: Mapping[str, Any], student: Mapping[str, Any]) -> str:
    scores = ((name, value, student["metrics"][name]) for name, value in teacher["metrics"].items())
    rows = [[name, f"{theirs:.4f}", f"{own:.4f}", f"{own - theirs:+.4f}"] for name, theirs, own in scores]
    for name, form in (("parameters", ",.0f"), ("megabytes", ",.1f"), ("examples_per_second", ",.1f")):
        if (theirs := teacher[name]) and (own := student[name]):
            shown, ratio = name.replace("_per_", " a "), float(f"{own / theirs:.3g}")
            rows.append([shown, format(theirs, form), format(own, form), f"x {ratio:,g}"])
    return table(["", "TEACHER", "STUDENT", "CHANGE"], rows)
