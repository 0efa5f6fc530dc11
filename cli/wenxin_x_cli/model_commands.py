"""train, evaluate and predict."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from wenxin_x_cli.options import (
    BackendOptions,
    DataOptions,
    Encoding,
    LoadOptions,
    SourceOptions,
    Text,
    TextPair,
    TrainOptions,
)
from wenxin_x_cli.output import Outcome, command, table

Model = Annotated[str, typer.Argument(help="A run folder, or a fine-tuned Hugging Face folder or id.")]


@command
def train(
    data: DataOptions,
    settings: TrainOptions,
    runtime: BackendOptions,
    output: Annotated[Path | None, typer.Option(help="The run folder.", show_default="runs/TASK-N")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in --output.")] = False,
) -> Outcome:
    """Train, evaluate, and keep the best model."""
    import wenxin_x

    options = {**data.given(), **settings.given(), **runtime.given()}
    if settings.class_weights not in (None, "balanced"):
        options["class_weights"] = _pairs("--class-weights", options["class_weights"])
    run = wenxin_x.train(output=output, resume=resume, **options)
    speed = run.metrics["train"]
    lines = [f"Trained {speed['steps']:,} steps at {speed['examples_per_second']:,.1f} examples a second."]
    if "dev" in run.metrics:
        lines.append(
            _scores(f"Best model, on {run.metrics['data']}", run.metrics["dev"], run.metrics["notes"])
        )
    return Outcome({"path": str(run.path), **run.metrics}, "\n".join([*lines, f"Run folder: {run.path}"]))


@command
def evaluate(
    model: Model,
    source: SourceOptions,
    loading: LoadOptions,
    split: Annotated[str | None, typer.Option(help="The split to score.", show_default="dev")] = None,
    label_map: Annotated[
        str | None, typer.Option(help="The data's label for each of the model's: LABEL_0=bad,LABEL_1=good.")
    ] = None,
) -> Outcome:
    """Score a model on labelled data; by default, on the dev split of its run."""
    import wenxin_x

    mapping = _pairs("--label-map", label_map) if label_map else None
    result = wenxin_x.load(model, **loading.given()).evaluate(
        split=split, label_map=mapping, **source.given()
    )
    title = f"{result.examples:,} examples of {result.data}"
    if result.dropped:
        title += f" ({result.dropped:,} more were dropped)"
    return Outcome(result.to_json(), _scores(title, result.metrics, result.notes))


@command
def predict(
    model: Model,
    source: Annotated[
        Path, typer.Option("--input", help="The task's own layout, a table, or a text a line.")
    ],
    output: Annotated[Path, typer.Option(help="A new file; it gets one JSON line for each input.")],
    loading: LoadOptions,
    encoding: Encoding = None,
    text: Text = None,
    text_pair: TextPair = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing output file.")] = False,
) -> Outcome:
    """Stream predictions to a file, in input order."""
    import wenxin_x

    counts = wenxin_x.load(model, **loading.given()).predict_file(
        source, output, encoding=encoding, text=text, text_pair=text_pair, overwrite=overwrite
    )
    flagged = ", ".join(f"{counts[kind]:,} {kind}" for kind in ("empty", "truncated") if counts[kind])
    summary = f"Wrote {counts['examples']:,} predictions to {output}" + (
        f" (inputs: {flagged})." if flagged else "."
    )
    return Outcome({**counts, "output": str(output)}, summary)


def _scores(title: str, metrics: Mapping[str, float], notes: list[str]) -> str:
    rows = [(name, f"{value:.4f}") for name, value in metrics.items()]
    return "\n".join([f"{title}:", table(("metric", "value"), rows), *notes])


def _pairs(option: str, value: str) -> dict[str, str]:
    from wenxin_x import ConfigError

    pairs = [item.partition("=") for item in value.split(",")]
    if not all(equals for _, equals, _ in pairs):
        raise ConfigError(f"{option} is {value!r}.\nFix: give NAME=VALUE pairs, separated by commas.")
    return {name: setting for name, _, setting in pairs}
