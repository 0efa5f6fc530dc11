"""What is printed after several runs: each setting's mean and spread, the failures and the winner."""

from collections.abc import Mapping
from typing import Any

from wenxin_x_cli.output import table


def sweep_summary(summary: Mapping[str, Any]) -> str:
    settings, best = summary["settings"], summary["best"]
    axes = list(settings[0]["settings"])
    metrics = list(dict.fromkeys(name for each in settings for name in each["metrics"]))
    rows = [
        [
            *each["settings"].values(),
            f"{len(each['runs']) - each['unfinished']} of {len(each['runs'])}",
            *(_score(each, name) for name in metrics),
        ]
        for each in settings
    ]
    title = "Dev scores" if metrics else "No run has dev scores"
    if any(each["spread"] for each in settings):
        title += ", as mean ± standard deviation"
    lines = [f"{title}:", table([*axes, "finished", *metrics], rows)]
    lines += [
        f"Run {run['number']} failed: {run['error']}" for run in summary["runs"] if run["state"] == "failed"
    ]
    if not best:
        return "\n".join([*lines, "There is no winner: no setting has dev scores from all of its runs."])
    chosen = "".join(f"{name} {value}, " for name, value in best["settings"].items())
    score = f"{summary['metric']} {_score(best, summary['metric'])}"
    return "\n".join([*lines, f"Best: {chosen}{score}", f"Its best run: {best['path']}"])


def folds_summary(summary: Mapping[str, Any]) -> str:
    runs = summary["runs"]
    rows = [
        [name, f"{mean:.4f}", f"{summary['spread'][name]:.4f}", *(f"{run['dev'][name]:.4f}" for run in runs)]
        for name, mean in summary["mean"].items()
    ]
    return "\n".join(
        [
            f"Scores on the {len(runs)} held-out folds. The spread is their standard deviation.",
            table(["metric", "mean", "spread", *(f"fold {run['fold']}" for run in runs)], rows),
            f"Run folders: {runs[0]['path']} to {runs[-1]['path']}",
        ]
    )


def _score(setting: Mapping[str, Any], name: str) -> str:
    if name not in setting["metrics"]:
        return "-"
    spread = f" ± {setting['spread'][name]:.4f}" if name in setting["spread"] else ""
    return f"{setting['metrics'][name]:.4f}{spread}"
