"""The runs of a sweep, and what their scores say of each setting."""

import json
import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

# "running" on disk, with nobody holding the lock, means that the process died in that run.
State = Literal["waiting", "running", "interrupted", "failed", "pruned", "finished"]
Kind = Literal["sweep", "folds", "search"]

_INTERNAL = ("recipe", "earlier_run", "curve", "died_at", "resamples", "finalist")
_OF_A_SEARCH = ("curve", "seconds", "died_at", "resamples", "finalist")


def merit(metric: str | None, scores: Mapping[str, Any]) -> float:
    """Return a number that is higher for a better model."""
    score = scores[metric or ""]
    return -math.inf if score is None else float(score) * (-1 if metric == "loss" else 1)


@dataclass(kw_only=True)
class Trial:
    """One run. Trials with equal `settings` are averaged."""

    number: int
    path: str  # its run folder
    settings: dict[str, Any]
    fold: int | None = None
    # Digests of all else that decides its result, under names that a user would recognise.
    recipe: dict[str, str] = field(default_factory=dict)
    state: State = "waiting"
    error: str | None = None
    metric: str | None = None  # the one that the run goes by
    dev: dict[str, float | None] = field(default_factory=dict)
    test: dict[str, float | None] = field(default_factory=dict)
    earlier_run: str | None = None  # a digest of the run.json that was in its folder before it began
    # The rest are a search's. At each evaluation: the share of the steps, and the metric's and loss's `merit`
    curve: list[list[float]] = field(default_factory=list)
    seconds: float = 0.0
    died_at: list[int] = field(default_factory=list)  # the step, each time that the process died in it
    resamples: dict[str, list[float]] = field(default_factory=dict)  # a metric, on each resample of dev
    finalist: bool = False  # it is being, or has been, trained again to its end

    def stored(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value or name not in _OF_A_SEARCH}

    def to_json(self) -> dict[str, Any]:
        shown = {name: value for name, value in self.stored().items() if name not in _INTERNAL}
        return shown | {"metrics": self.dev}


def summarise(trials: Sequence[Trial]) -> dict[str, Any]:
    """Return the runs, each setting's mean and spread, and the best setting.

    Only dev scores choose. A setting with an unfinished run cannot win, since its mean is over other folds.
    """
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(json.dumps(trial.settings, sort_keys=True), []).append(trial)
    metric = next((trial.metric for trial in trials if trial.metric), None)
    settings = [_setting(group) for group in groups.values()]
    best = None
    if rivals := [each for each in settings if metric in each["metrics"] and not each["unfinished"]]:
        winner = max(rivals, key=lambda each: merit(metric, each["metrics"]))
        own = (trial for trial in trials if trial.number in winner["runs"])
        best = winner | {"path": max(own, key=lambda trial: merit(metric, trial.dev)).path}
    return {"runs": [each.to_json() for each in trials], "settings": settings, "metric": metric, "best": best}


def _setting(group: Sequence[Trial]) -> dict[str, Any]:
    finished = [trial for trial in group if trial.state == "finished"]
    dev, test = _columns([each.dev for each in finished]), _columns([each.test for each in finished])
    return {
        "settings": group[0].settings,
        "runs": [trial.number for trial in group],
        "unfinished": len(group) - len(finished),
        "metrics": {name: statistics.fmean(values) for name, values in dev.items()},
        "spread": {name: statistics.stdev(values) for name, values in dev.items() if len(values) > 1},
        "test": {name: statistics.fmean(values) for name, values in test.items()},
    }


def _columns(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[float]]:
    """Return the metrics that are a number in every row."""
    columns: dict[str, list[Any]] = {name: [row.get(name) for row in rows] for each in rows for name in each}
    return {
        name: all_ for name, all_ in columns.items() if None not in all_ and all(map(math.isfinite, all_))
    }
