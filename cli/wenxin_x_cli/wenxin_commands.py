"""The `--param_path` forms of train and predict, and convert."""

import dataclasses
import inspect
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from wenxin_x_cli.output import Outcome, command, table
from wenxin_x_cli.sweep_tables import sweep_summary

Plugins = Annotated[
    list[Path] | None,
    typer.Option(
        help="A Python file that registers classes for a config or its model.", rich_help_panel="Wenxin"
    ),
]


def load_classes(plugins: list[Path] | None) -> None:
    if plugins:
        from wenxin_x.wenxin.registry import load_plugins

        load_plugins(plugins)


@dataclasses.dataclass(frozen=True, kw_only=True)
class WenxinOptions:
    param_path: Annotated[
        str | None,
        typer.Option(
            "--param_path",
            "--param-path",
            help="Run this Wenxin JSON config; other options override it.",
            rich_help_panel="Wenxin",
        ),
    ] = None
    plugin: Plugins = None


def require(needed: Mapping[str, object]) -> None:
    """Check a command that was given no config."""
    from wenxin_x import ConfigError

    for name, value in needed.items():
        if value is None:
            raise ConfigError(f"Missing {name}.\nFix: give it, or run a Wenxin config with --param_path.")


def train_config(wenxin: WenxinOptions, options: Mapping[str, Any]) -> Outcome:
    from wenxin_x.wenxin import train
    from wenxin_x.wenxin.check_config import Overrides

    assert wenxin.param_path is not None
    given = _overrides(options, [field.name for field in dataclasses.fields(Overrides)])
    run = train(wenxin.param_path, plugins=wenxin.plugin or (), **given)
    if "runs" in run.metrics:
        return Outcome({"path": str(run.path), **run.metrics}, sweep_summary(run.metrics))
    speed = run.metrics["train"]
    lines = [
        f"Trained {speed['steps']:,} steps at {speed['examples_per_second']:,.1f} examples a second.",
        *(
            scores(f"Last model, on {name}_reader", run.metrics[name])
            for name in ("dev", "test")
            if name in run.metrics
        ),
        f"Inference model: {run.metrics['inference_model']}",
    ]
    return Outcome({"path": str(run.path), **run.metrics}, "\n".join(lines))


def predict_config(wenxin: WenxinOptions, options: Mapping[str, Any]) -> Outcome:
    from wenxin_x.wenxin import predict

    assert wenxin.param_path is not None
    given = _overrides(options, list(inspect.signature(predict).parameters)[2:])
    result = predict(wenxin.param_path, plugins=wenxin.plugin or (), **given)
    count = result["examples"]
    return Outcome(result, f"Wrote {count:,} prediction{'s' * (count != 1)} to {result['output']}.")


@command
def convert(
    model: Annotated[Path, typer.Argument(help="A checkpoint or inference model of Wenxin or Senta.")],
    param_path: Annotated[
        str, typer.Option("--param_path", "--param-path", help="The config that trained it.")
    ],
    output: Annotated[Path, typer.Option(help="A new folder.")],
    encoding: Annotated[str, typer.Option(help="Of the config's data files.")] = "utf-8",
    plugin: Plugins = None,
) -> Outcome:
    """Turn a model that Wenxin or Senta saved into a folder to evaluate and export."""
    from wenxin_x.wenxin import convert_model

    done = convert_model(model, param_path, output=output, plugins=plugin or (), encoding=encoding)
    unused = ", ".join(done["unused"]) or "none"
    return Outcome(
        done, f"Took {done['weights']} weights. Unused weights: {unused}.\nSaved to {done['path']}"
    )


def scores(title: str, metrics: Mapping[str, float], notes: Sequence[str] = ()) -> str:
    rows = [(name, f"{value:.4f}") for name, value in metrics.items()]
    return "\n".join([f"{title}:", table(("metric", "value"), rows), *notes])


def _overrides(options: Mapping[str, Any], possible: Sequence[str]) -> dict[str, Any]:
    from wenxin_x import ConfigError

    given = {name: value for name, value in options.items() if value is not None}
    if refused := [name for name in given if name not in possible]:
        raise ConfigError(
            f"{_flags(refused)} cannot be used with --param_path.\n"
            f"Fix: leave it out. The config decides all but {_flags(possible)}."
        )
    return given


def _flags(names: Iterable[str]) -> str:
    return ", ".join(f"--{name.replace('_', '-')}" for name in names)
