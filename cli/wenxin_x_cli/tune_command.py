"""tune and runs."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from wenxin_x_cli.options import BackendOptions, DataOptions, TrainOptions
from wenxin_x_cli.output import Outcome, command, table
from wenxin_x_cli.wenxin_commands import scores


def _search(text: str, default: str | bool = False, **more: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Search", show_default=default, **more)


@command
def tune(
    data: DataOptions,
    settings: TrainOptions,
    runtime: BackendOptions,
    trials: Annotated[int | None, _search("The most trials; 12, unless --minutes is given.")] = None,
    minutes: Annotated[float | None, _search("The most minutes, for all trials together.")] = None,
    space: Annotated[
        list[str] | None,
        _search(
            "What to vary, such as learning_rate=1e-5..1e-3 or batch_size=16,32. Repeat it for each setting.",
            "ranges that suit the model",
            metavar="NAME=VALUES",
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option(help="The search's folder.", show_default="runs/TASK-N")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the search in --output.")] = False,
) -> Outcome:
    """Search for the settings with the best dev score."""
    import wenxin_x

    options = {**data.given(), **settings.parsed(), **runtime.given()}
    result = wenxin_x.tune(
        trials=trials, minutes=minutes, space=space, output=output, resume=resume, **options
    )
    best = result["best"]
    winning = {name: None if value is False else _typed(value) for name, value in best["settings"].items()}
    result["command"] = _train_command({**options, **settings.given(), **winning})
    sections = [
        _trials_table(result),
        f"Best: trial {best['number']}, in {best['path']}\n{_verdict(result)}",
        result["test"] and scores("Its scores on the test split, which played no part", result["test"]),
        f"To train it again:\n{result['command']}",
    ]
    return Outcome(result, "\n\n".join(filter(None, sections)))


def _typed(value: Any) -> Any:
    """Return a setting as one would type it."""
    if isinstance(value, dict):
        return ",".join(f"{name}={each}" for name, each in value.items())
    return ",".join(map(str, value)) if isinstance(value, list) else value


def _train_command(options: Mapping[str, Any]) -> str:
    words = ["wenxin-x", "train"]
    for name, given in sorted(options.items(), key=lambda item: item[0] != "task"):
        flag = name.replace("_", "-")
        for value in given if isinstance(given, list) else [given]:
            if isinstance(value, bool):
                words.append(f"--{flag}" if value else f"--no-{flag}")
            elif value is not None:
                words += [f"--{flag}", _quoted(str(value))]
    return " ".join(words)


def _quoted(word: str) -> str:
    """A terminal would obey a control character, so a word that has one takes the shells' form $'...'."""
    from wenxin_x.errors import printable

    if printable(word) == word and not any("\ud800" <= each <= "\udfff" for each in word):
        return shlex.quote(word)
    escaped = (
        each
        if each.isprintable() and each not in "\\'"
        else "".join(f"\\x{byte:02x}" for byte in each.encode(errors="surrogateescape"))
        for each in word
    )
    return f"$'{''.join(escaped)}'"


def _trials_table(result: Mapping[str, Any]) -> str:
    names, metric = list(result["space"]), result["metric"]
    rows = [
        [
            trial["number"],
            *("-" if trial["settings"][name] is None else _typed(trial["settings"][name]) for name in names),
            _number(trial["metrics"].get(metric)),
            trial["state"],
            f"{trial.get('seconds', 0):,.1f}",
        ]
        for trial in result["trials"]
    ]
    # A lone run's fix does not apply, since the search went on.
    causes = {each["number"]: each["error"].split("\nFix:")[0] for each in result["trials"] if each["error"]}
    failures = [f"Trial {number} failed: {cause}" for number, cause in causes.items()]
    return "\n".join([table(["trial", *names, f"dev {metric}", "state", "seconds"], rows), *failures])


def _verdict(result: Mapping[str, Any]) -> str:
    gain = result["gain"]
    if not result["best"]["number"]:
        return "No trial beat the default recipe."
    if not gain:
        return "It could not be compared with the default recipe, so its gain may be noise."
    lead = f"Against the default recipe, its dev {gain['metric']} is {gain['difference']:+.4f}."
    if gain["difference"] <= 0:  # it won by the loss, or by a metric of the user's
        return f"{lead} So it is no better by that measure."
    noise = f"the noise of the dev split (±{gain['noise']:.4f})"
    if gain["within_noise"]:
        return f"{lead} That is within {noise}, so it may be no better."
    return f"{lead} That is beyond {noise}."


def _number(score: float | None) -> str:
    return "-" if score is None else f"{score:.4f}"


@command
def runs(
    folder: Annotated[Path, typer.Argument(help="A folder of runs, or one run or search.")] = Path("runs"),
) -> Outcome:
    """List a folder's runs, finished or not."""
    import wenxin_x

    result = wenxin_x.runs(folder)
    if not result["runs"]:
        return Outcome(result, f"There is no run in {folder}.")
    listing = table(
        ["run", "task", "model", "state", "score", "settings"], list(map(_run_row, result["runs"]))
    )
    errors = [f"{run['path']}: {run['error']}" for run in result["runs"] if run["error"]]
    return Outcome(result, "\n\n".join(filter(None, [listing, "\n".join(errors)])))


def _run_row(run: Mapping[str, Any]) -> list[str]:
    metric, state = run["metric"], run["state"]
    shown = [
        f"{split} {metric} {run[key][metric]:.4f}"
        for split, key in (("dev", "metrics"), ("test", "test"))
        if metric in run[key]
    ]
    if run["steps"] and state in ("running", "interrupted", "failed", "pruned"):
        state += f" at step {run['steps']:,}"
    settings = {
        name: value for name, value in run["settings"].items() if not (value is None or value is False)
    }
    return [
        run["path"] + ("" if run["kind"] == "run" else f" ({run['kind']})"),
        run["task"] or "-",
        run["model"] or "-",
        state,
        ", ".join(shown) or "-",
        " ".join(f"{name}={_typed(value)}" for name, value in settings.items()),
    ]
