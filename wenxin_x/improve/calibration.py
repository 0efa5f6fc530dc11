"""`wenxin_x.calibrate`: fits a temperature and thresholds, and stores them beside the weights."""

import logging
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from inspect import signature
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from wenxin_x._support.files import read_json
from wenxin_x._support.suggest import listed
from wenxin_x.data.earlier import RowKeys
from wenxin_x.data.examples import Example
from wenxin_x.errors import ConfigError, WenxinXWarning
from wenxin_x.families.base import Prediction
from wenxin_x.improve.promise import Cut, Cuts, fewest_needed, fit_temperature, reliability
from wenxin_x.improve.sweep import STATE_FILE, read_trials
from wenxin_x.inference.claims import Claims
from wenxin_x.inference.loading import load
from wenxin_x.model_io.calibration import Calibration, model_digest, write_calibration
from wenxin_x.model_io.exported import is_export
from wenxin_x.model_io.folder import find_model_folder
from wenxin_x.model_io.history import History, run_folder_of
from wenxin_x.reports.calibration_page import report_path, write_calibration_report
from wenxin_x.reports.reporter import only_warning
from wenxin_x.training import run_folder

logger = logging.getLogger("wenxin_x")

# A temperature cannot carry a score across one half, so it cannot mend a model that is right while it doubts.
_WIDE_GAP, _ENOUGH_FOR_A_GAP = 0.2, 50


def calibrate(
    run: str | os.PathLike[str],
    *,
    accuracy: float = 0.95,
    confidence: float = 0.99,
    data: Any = None,
    task: str | None = None,
    split: str | None = None,
    label_map: Mapping[str, str] | None = None,
    **options: Any,
) -> Calibration:
    """Find the lowest score at which a model's answers are right at the rate `accuracy`, and store it.

    The promise holds with probability `confidence`, for new rows that are like these. `data`, `task`, `split`
    and `label_map` are as in `Model.evaluate`; by default the run's dev split is used. `options` are those
    of `load`, such as `backend`, and those for reading the data.
    """
    _check_share("accuracy", accuracy)
    _check_share("confidence", confidence)
    name = os.fspath(run)
    folder = _folder_of(name)
    digest = model_digest(folder)  # first, in case a running training replaces the weights
    running = {key: options.pop(key) for key in signature(load).parameters if key in options}
    running["calibrated"] = False
    model = load(name, **running)
    family = model._saved.family
    model._require_head()
    family.confidence()  # which refuses, before any data is read, if it has none
    rows = model._labelled(data, task, split, options)
    labels, unknown = model._matched_labels(rows, label_map or {}, lenient=True)
    claims, keys = Claims(family, rows.task, labels), RowKeys(family)

    def watch(example: Example, prediction: Prediction) -> None:
        claims.add(example, prediction)
        keys.add([example])

    model._score(rows, labels, {}, [watch], with_loss=False)
    history, notes = History.of(name), []
    if unknown:
        notes.append(f"The model lacks these labels of the data, so it misses them: {listed(unknown, 12)}.")
    doubts = []
    if trained := int(keys.among(history.rows.trained).sum()):
        doubts.append(
            f"The model was trained on {trained:,} of these {claims.examples:,} rows, so new text may fall "
            "short of the promise. Give --data rows that it has not seen."
        )
    own_dev = (data is None and task is None and (split or "dev").startswith("dev")) or (
        2 * keys.among(history.judged).sum() > claims.examples
    )
    tries = _models_tried(folder) if own_dev else 1
    if tries > 1:
        notes.append(
            f"These rows also chose the model among {tries}, so the bound was widened to hold for each. "
            "Fresh rows, given with --data, allow a lower threshold."
        )
    elif own_dev and run_folder_of(folder) is None and len(history.judged):
        doubts.append(
            "These rows may also have chosen the model, and only its run folder says among how many, so the "
            "bound could not be widened for that. Calibrate the run, or give fresh rows with --data."
        )
    found, shortfalls = fit_calibration(claims, model.labels, float(accuracy), (1 - confidence) / tries)
    if (gap := found.reliability["after"]["error"]) > _WIDE_GAP and found.counted >= _ENOUGH_FOR_A_GAP:
        doubts.append(
            f"The scores are still {gap:.2f} away, on average, from how often they are right, so do not read "
            "them as probabilities. The promise rests only on their order."
        )
    calibration = replace(
        found,
        confidence=float(confidence),
        data=rows.description,
        precision=model._origin.precision,
        notes=[*shortfalls, *doubts, *notes],
    )
    for doubt in (*shortfalls, *doubts):
        warnings.warn(doubt, WenxinXWarning, stacklevel=2)
    for note in notes:
        logger.info("%s", note)
    if model._team.leads:
        _store(folder, calibration, digest)
    return calibration


def _check_share(name: str, value: Any) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ConfigError(
            f"{name} is {value!r}.\nFix: use a number above 0 and below 1, such as 0.95 for 95%. No number "
            "of rows can promise 1."
        )


def _folder_of(name: str) -> Path:
    path = Path(name).expanduser()
    if folder := path if is_export(path) else find_model_folder(path):
        return folder
    raise ConfigError(
        f"{name} is not a run, a model folder or an export, and a calibration is stored in one of those.\n"
        "Fix: check the path. For a Hugging Face model, first make a folder with `wenxin-x export MODEL "
        "--format hf --output DIR`."
    )


def report_of(run: str | os.PathLike[str]) -> Path:
    """Return the page that shows the calibration of `run`."""
    return report_path(_folder_of(os.fspath(run)))


def _models_tried(folder: Path) -> int:
    """Return among how many the run's dev split chose. In a search, those of every trial count."""
    run = run_folder_of(folder)
    if run and ((search := run.resolve().parent) / STATE_FILE).is_file():
        curves = {Path(trial.path).name: trial.curve for trial in read_trials(search)}
        if curves.get(run.resolve().name):  # only a search's trials have one
            return sum(map(len, curves.values()))
    if run and (run / "metrics.json").is_file():
        metrics = read_json(run / "metrics.json", newest_version=run_folder.FORMAT_VERSION)
        return max(1, sum(bool(each.get("step")) for each in metrics.get("evaluations", ())))
    state = run_folder.RunFolder(run).newest_state() if run else None
    return max(1, len(state.position.evaluations)) if state else 1


def _store(folder: Path, calibration: Calibration, digest: str) -> None:
    if model_digest(folder) != digest:
        raise ConfigError(
            f"The weights in {folder} changed while they were being calibrated, so nothing was stored.\n"
            "Fix: wait until the training has finished, then calibrate again."
        )
    write_calibration(folder, calibration, digest)
    with only_warning(f"{report_path(folder)} does not show the calibration"):
        write_calibration_report(folder, calibration)


def fit_calibration(
    claims: Claims, labels: Sequence[str], target: float, risk: float
) -> tuple[Calibration, list[str]]:
    """Return the figures, and sentences on what could not be promised. `labels` are the model's own."""
    kind = claims.kind
    temperature = fit_temperature(*claims.choices()) if kind.has_temperature else 1.0
    scores, right, rows, groups = claims.table(temperature)
    order, names = np.argsort(groups, kind="stable"), labels if kind.by_label else [""]
    members = np.split(order, np.searchsorted(groups[order], np.arange(1, len(names))))
    cuts = [
        Cuts(scores[own], right[own], rows[own]).widest(target, risk) if len(own) else None for own in members
    ]
    each = {name: _figures(len(own), [cut]) for name, own, cut in zip(names, members, cuts, strict=True)}
    thresholds = {name: cut.threshold if cut else None for name, cut in zip(names, cuts, strict=True)}
    pooled = Cuts(scores, right, rows) if len(scores) else None
    calibration = Calibration(
        threshold=thresholds if kind.by_label else thresholds[""],
        **_figures(len(scores), cuts),
        target=target,
        confidence=1 - risk,
        temperature=temperature,
        examples=claims.examples,
        noun=kind.noun,
        measure=kind.measure,
        data="",
        precision="",
        labels=each if kind.by_label else {},
        curve=pooled.curve(risk) if pooled else [],
        reliability={"before": reliability(claims.table()[0], right), "after": reliability(scores, right)},
    )
    return calibration, _shortfalls(calibration, pooled, risk)


def _figures(counted: int, cuts: Sequence[Cut | None]) -> dict[str, Any]:
    made = [cut for cut in cuts if cut]
    kept = sum(cut.kept for cut in made)
    return {
        "counted": counted,
        "coverage": kept / counted if kept else 0.0,
        "accuracy": sum(cut.right for cut in made) / kept if kept else None,
        "lower_bound": min((cut.lower_bound for cut in made), default=None),
    }


def _shortfalls(found: Calibration, pooled: Cuts | None, risk: float) -> list[str]:
    target, needed = f"{found.target:g}", fewest_needed(found.target, risk)
    if found.labels:
        lacking = [name for name, each in found.labels.items() if each["accuracy"] is None]
        rare = [name for name in lacking if found.labels[name]["counted"] < needed]
        weak = [name for name in lacking if found.labels[name]["counted"] >= needed]
        sentences = {
            f"There are too few rows to promise {target} for these labels, which are never confident: "
            f"{listed(rare, 12)}. Each must be predicted at least {needed:,} times.": rare,
            f"No threshold can promise {target} for these labels, which are never confident: "
            f"{listed(weak, 12)}.": weak,
        }
        return [sentence for sentence, names in sentences.items() if names]
    if found.threshold is not None:
        return []
    if pooled is None or found.counted < needed:
        return [
            f"There are too few rows to promise {target}, so no prediction is confident. It takes at least "
            f"{needed:,} to judge, all right, and there are {found.counted:,}. Give more with --data, or "
            "lower --accuracy."
        ]
    lower = (
        hundredths / 100
        for hundredths in range(int(100 * min(found.target, pooled.highest_bound(risk))), 0, -1)
    )
    best = next((each for each in lower if pooled.widest(each, risk)), 0)
    return [
        f"No threshold can promise {target}, so no prediction is confident: the model is not right often "
        f"enough, or there are too few rows to show it. These rows can promise {best:g}. Lower "
        "--accuracy, or give more rows with --data."
    ]
