"""`wenxin_x.runs`: what became of each run under a folder. It only reads, and no damage stops it."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any, TypeAlias

from wenxin_x._support.files import read_json
from wenxin_x.errors import ConfigError, WenxinXError, cause_of
from wenxin_x.improve.sweep import FORMAT_VERSION, STATE_FILE, read_trials
from wenxin_x.model_io.folder import read_evaluation
from wenxin_x.training.run_folder import FREE_SETTINGS, RunFolder, is_held
from wenxin_x.training.settings import TrainSettings

Row: TypeAlias = dict[str, Any]

# What a run of an earlier release had, for the settings that came later.
_DEFAULTS = {each.name: each.default for each in fields(TrainSettings) if each.default is not MISSING}
_NOT_COMPARED = ("model", "metric", "network", *FREE_SETTINGS)
_WENXIN_MARKS = ("save_checkpoints", "save_inference_model")
_RUN_MARKS = ("run.json", "steps.jsonl", *_WENXIN_MARKS)


def runs(folder: str | os.PathLike[str] = "runs") -> dict[str, list[Row]]:
    """Return `runs`: a row for each run, sweep, cross-validation and search in `folder`, at any depth.

    A row has `path`, `kind`, `task`, `model`, `state`, `metric`, the dev `metrics`, `test`, `steps`, `error`,
    `part_of`, and those `settings` that differ among the runs.
    """
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise ConfigError(f"There is no folder {root}.\nFix: name the folder that holds your runs.")
    found = list(_folders(root))
    singles = {path: _run(path) for path in found if _holds(path, *_RUN_MARKS)}
    groups = [_group(path, singles) for path in found if _holds(path, STATE_FILE)]
    _keep_differences([row for row in singles.values() if row["settings"]])
    return {"runs": sorted([*groups, *singles.values()], key=lambda row: _in_natural_order(row["path"]))}


def _holds(folder: Path, *names: str) -> bool:
    return any(os.path.lexists(folder / name) for name in names)


def _folders(root: Path) -> Iterator[Path]:
    """A link may lead to a run, but is not searched, since it may also lead back here."""
    seen: set[str] = set()
    for place, inner, _ in os.walk(root, followlinks=True):
        folder, real = Path(place), os.path.realpath(place)
        is_group = _holds(folder, STATE_FILE)
        is_leaf = _holds(folder, *_RUN_MARKS) or (folder.is_symlink() and folder != root and not is_group)
        hidden = (".", "replaced") if is_group else "."
        inner[:] = [] if is_leaf or real in seen else [name for name in inner if not name.startswith(hidden)]
        if real not in seen:
            seen.add(real)
            yield folder


def _row(path: Path, kind: str, state: str) -> Row:
    unknown = dict.fromkeys(("task", "model", "metric", "steps", "error", "part_of"))
    return {
        "path": str(path),
        "kind": kind,
        "state": state,
        **unknown,
        "settings": {},
        "metrics": {},
        "test": {},
    }


@contextmanager
def _noting_damage(row: Row) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # any field may be missing, or hold anything
        row |= {"state": "damaged", "error": cause_of(error)}


def _numbers(scores: Mapping[str, Any]) -> dict[str, float]:
    return {name: value for name, value in scores.items() if isinstance(value, int | float)}


def _run(path: Path) -> Row:
    row, folder = _row(path, "run", "interrupted"), RunFolder(path)
    if _holds(path, *_WENXIN_MARKS) and not _holds(path, "run.json"):
        # The first release logged only the steps, and the original toolkit not even those.
        steps = folder.last_step()
        closed = _holds(path, f"save_inference_model/inference_step_{steps + 1}")
        state = "unknown" if not steps else "finished" if closed else "interrupted"
        return row | {"task": "wenxin", "state": state, "steps": steps or None}
    with _noting_damage(row):
        going, description = is_held(path), folder.description()
        settings = description["settings"]
        row |= {
            "task": str(description["task"]),
            "model": str(settings["model"]),
            "steps": folder.last_step(),
        }
        row["settings"] = _DEFAULTS | settings
        if (ended := folder.finished()) is not None:
            row |= {"metrics": _numbers(ended.get("dev", {})), "test": _numbers(ended.get("test", {}))}
            row |= {"state": "finished", "steps": int(ended["train"]["steps"])}
        else:
            error = None if going else folder.failure()
            row |= {"state": "running" if going else "failed" if error else "interrupted", "error": error}
            with suppress(WenxinXError, OSError, KeyError):  # it may have saved no model yet
                row["metrics"] = _numbers(read_evaluation(folder.model)["metrics"])
        scores = row["metrics"] or row["test"]
        row["metric"] = settings["metric"] if settings["metric"] in scores else next(iter(scores), None)
    return row


def _group(path: Path, singles: dict[Path, Row]) -> Row:
    """Also tell its runs what only it knows, and add those that have no folder."""
    row = _row(path, "sweep", "interrupted")
    with _noting_damage(row):
        going = is_held(path)
        stored, trials = read_json(path / STATE_FILE, newest_version=FORMAT_VERSION), read_trials(path)
        row["kind"] = kind = str(stored.get("kind", "sweep"))
        for trial in trials:
            # By name, since the folder may have been moved. A Wenxin config's runs lie beside it.
            place = (path.parent if kind == "sweep" else path) / Path(trial.path).name
            if place not in singles and _holds(place, "run.json"):
                singles[place] = _run(place)
            elif place not in singles and trial.state in ("waiting", "failed"):
                singles[place] = _row(place, "run", trial.state)
            if member := singles.get(place):
                member["part_of"] = str(path)
                row |= {name: row[name] or member[name] for name in ("task", "model")}
                if trial.state in ("waiting", "failed", "pruned") and member["state"] != "damaged":
                    member |= {"state": trial.state, "error": trial.error and str(trial.error)}
                member["test"] = member["test"] or _numbers(trial.test)
        states = [trial.state for trial in trials]
        if going:
            row["state"] = "running"
        elif stored.get("ended") or (kind != "search" and set(states) == {"finished"}):
            row["state"] = "finished"
        elif set(states) == {"failed"} or (kind != "search" and set(states) == {"failed", "finished"}):
            row |= {"state": "failed", "error": f"{states.count('failed')} of {len(states)} runs failed."}
        if best := stored.get("best"):
            row |= {"metric": str(stored["metric"]), "metrics": _numbers(best["metrics"])}
            row |= {"test": _numbers(best["test"]), "settings": dict(best["settings"])}
    return row


def _keep_differences(rows: list[Row]) -> None:
    names = dict.fromkeys(name for row in rows for name in row["settings"] if name not in _NOT_COMPARED)
    differing = [name for name in names if len({json.dumps(row["settings"].get(name)) for row in rows}) > 1]
    for row in rows:
        row["settings"] = {name: row["settings"].get(name) for name in differing}


def _in_natural_order(path: str) -> list[list[str]]:
    return [
        [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
        for name in Path(path).parts
    ]
