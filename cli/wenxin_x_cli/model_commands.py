"""train, evaluate and predict."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from wenxin_x_cli.options import (
    BackendOptions,
    DataOptions,
    LabelMap,
    LoadOptions,
    ReadingOptions,
    SourceOptions,
    Task,
    TrainOptions,
    pairs,
)
from wenxin_x_cli.output import Outcome, command, flagged
from wenxin_x_cli.score_tables import against_tables, class_table, metric_table, threshold_table
from wenxin_x_cli.sweep_tables import folds_summary
from wenxin_x_cli.wenxin_commands import (
    Plugins,
    WenxinOptions,
    load_classes,
    predict_config,
    require,
    scores,
    train_config,
)

_MODEL_HELP = "A run folder, an export, or the folder or id of a fine-tuned, chat or sentence model."
Model = Annotated[str, typer.Argument(help=_MODEL_HELP)]


@dataclass(frozen=True, kw_only=True)
class _DataOrConfig(DataOptions):
    task: Task = None  # type: ignore[assignment]  # a Wenxin config takes its place


@command
def train(
    data: _DataOrConfig,
    settings: TrainOptions,
    runtime: BackendOptions,
    wenxin: WenxinOptions,
    output: Annotated[Path | None, typer.Option(help="The run folder.", show_default="runs/TASK-N")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in --output.")] = False,
    folds: Annotated[
        int | None, typer.Option(help="Cross-validate with this many folds.", show_default=False)
    ] = None,
) -> Outcome:
    """Train, evaluate, and keep the best model."""
    import wenxin_x

    options = {**data.given(), **settings.parsed(), **runtime.given()}
    if wenxin.param_path:
        return train_config(wenxin, {**options, "output": output, "resume": resume or None, "folds": folds})
    require({"option '--task'": data.task})
    if wenxin.plugin:
        raise wenxin_x.ConfigError(
            "--plugin is for Wenxin configs.\nFix: leave it out, or give --param_path."
        )
    run = wenxin_x.train(output=output, resume=resume, folds=folds, **options)
    if folds:
        return Outcome({"path": str(run.path), **run.metrics}, folds_summary(run.metrics))
    speed = run.metrics["train"]
    lines = [f"Trained {speed['steps']:,} steps at {speed['examples_per_second']:,.1f} examples a second."]
    if "before" in run.metrics:
        lines.append(scores("Before training", run.metrics["before"], []))
    if "dev" in run.metrics:
        lines.append(
            scores(f"Best model, on {run.metrics['data']}", run.metrics["dev"], run.metrics["notes"])
        )
    else:
        lines.append(
            "Nothing was scored, because there is no labelled dev split. To score the model, run "
            f"`wenxin-x evaluate {run.path} --data FILE` on rows that it has not seen."
        )
    return Outcome({"path": str(run.path), **run.metrics}, "\n".join([*lines, f"Run folder: {run.path}"]))


@command
def evaluate(
    model: Model,
    source: SourceOptions,
    loading: LoadOptions,
    split: Annotated[str | None, typer.Option(help="The split to score.", show_default="dev")] = None,
    label_map: LabelMap = None,
    against: Annotated[
        str | None, typer.Option(help="An older model, to score on the same rows and compare.", metavar="OLD")
    ] = None,
    query_prompt: Annotated[
        str | None, typer.Option(help="Text put before each query in embedding; else the model's.")
    ] = None,
    document_prompt: Annotated[
        str | None, typer.Option(help="Text put before each answer and negative in embedding.")
    ] = None,
    plugin: Plugins = None,
) -> Outcome:
    """Score a model on labelled data; by default, on the dev split of its run."""
    import wenxin_x

    load_classes(plugin)
    mapping = pairs("--label-map", label_map) if label_map else None
    running = loading.given()
    new = wenxin_x.load(model, **running)
    running.pop("precision", None)  # the old model's stays fp32
    result = new.evaluate(
        against=wenxin_x.load(against, **running) if against else None,
        split=split,
        label_map=mapping,
        query_prompt=query_prompt,
        document_prompt=document_prompt,
        **source.given(),
    )
    title = f"{result.examples:,} examples of {result.data}"
    if result.dropped:
        title += f" ({result.dropped:,} more were dropped)"
    sections = [metric_table(title, result), class_table(result), threshold_table(result)]
    sections += against_tables(result)
    return Outcome(result.to_json(), "\n\n".join(filter(None, sections)))


@command
def predict(
    *,
    model: Annotated[str | None, typer.Argument(help=_MODEL_HELP, show_default=False)] = None,
    source: Annotated[
        Path | None, typer.Option("--input", help="The task's own layout, a table, or a text a line.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(help="A new file; it gets one line or row for each input.")
    ] = None,
    format: Annotated[
        str | None,
        typer.Option(
            help="jsonl, csv, tsv, xlsx or parquet.", show_default="the ending of --output, or jsonl"
        ),
    ] = None,
    top_k: Annotated[
        int | None, typer.Option(help="Write only this many of the highest scores.", show_default=False)
    ] = None,
    loading: LoadOptions,
    wenxin: WenxinOptions,
    step: Annotated[
        str | None, typer.Option("--model", help="Replaces inference_model_path.", rich_help_panel="Wenxin")
    ] = None,
    reading: ReadingOptions,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing output file.")] = False,
) -> Outcome:
    """Stream predictions to a file, in input order."""
    import wenxin_x

    if wenxin.param_path:
        given = {"model": step or model, "output": output, "input": source, "format": format, "top_k": top_k}
        return predict_config(wenxin, {**given, **loading.given(), **reading.given()})
    model = model or step
    load_classes(wenxin.plugin)
    require({"argument 'MODEL'": model, "option '--input'": source, "option '--output'": output})
    assert model is not None
    assert source is not None
    assert output is not None
    counts = wenxin_x.load(model, top_k=top_k, **loading.given()).predict_file(
        source, output, format=format, overwrite=overwrite, **reading.given()
    )
    predictions = f"{counts['examples']:,} prediction{'s' * (counts['examples'] != 1)}"
    summary = f"Wrote {predictions} to {output}{flagged(counts, 'inputs')}."
    return Outcome({**counts, "output": str(output)}, summary)
