"""Sets a model's scores against an older one's, on the same rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x._support.suggest import listed
from wenxin_x.data.earlier import RowKeys
from wenxin_x.data.examples import Example
from wenxin_x.data.rules import DataRules
from wenxin_x.families.mistakes import shorten
from wenxin_x.families.tallies import Tally
from wenxin_x.inference.evaluation import Evaluation
from wenxin_x.inference.splits import LabelledSplit
from wenxin_x.model_io.history import History

LEVEL = 0.95
_SAME = 1e-6  # rounding, in a row's merit or a class's F1


@dataclass(frozen=True)
class Scored:
    name: str
    evaluation: Evaluation
    tally: Tally | None
    lacking: Sequence[str]  # the data's labels that the model does not have


def compared(new: Scored, old: Scored, split: LabelledSplit, rules: DataRules) -> Evaluation:
    """Return the new model's evaluation, with `against` filled in."""
    assert new.tally, "both were scored with one"
    assert old.tally, "both were scored with one"
    ours, theirs = new.evaluation.metrics, old.evaluation.metrics
    shared = [name for name in ours if name in theirs and name != "loss"]
    intervals = paired_intervals(new.tally, old.tally, new.evaluation.examples)
    differences = {
        name: {"difference": ours[name] - theirs[name], "interval": intervals.get(name)} for name in shared
    }
    main = next((name for name in shared if name in intervals), None)
    (merits, shown), (old_merits, old_shown) = new.tally.rows(), old.tally.rows()
    changes = merits - old_merits
    worse = np.flatnonzero(changes < -_SAME)
    rows = {
        row: _described(row, example)
        | {"expected": shown[row][0], "old": old_shown[row][1], "new": shown[row][1]}
        for row, example in enumerate(split.read())
        if changes[row] < -_SAME
    }
    against = {
        "model": old.name,
        "metrics": theirs,
        "metric": main,
        **differences.get(main or "", {"difference": None, "interval": None}),
        "level": LEVEL,
        "differences": differences,
        "worse_classes": _worse_classes(new.evaluation, old.evaluation),
        "worse_rows": [rows[row] for row in worse[np.argsort(changes[worse], kind="stable")].tolist()],
        "better_rows": int((changes > _SAME).sum()),
        "notes": _notes((new, old), split.read(), rules),
    }
    return replace(new.evaluation, against=against)


def resampled(tally: Tally, rows: int) -> dict[str, NDArray[np.float64]]:
    """Return each metric on each bootstrap sample. The samples depend only on the number of rows."""
    random = np.random.RandomState(0)  # its stream is frozen
    samples = (np.bincount(random.randint(rows, size=rows), minlength=rows) for _ in range(tally.resamples))
    results = list(map(tally.metrics, samples))
    always = (name for name in results[0] if all(name in each for each in results))
    return {name: np.array([each[name] for each in results]) for name in always}


def paired_intervals(new: Tally, old: Tally, rows: int) -> dict[str, list[float]]:
    """Return percentile intervals of new minus old."""
    ours, theirs, ends = resampled(new, rows), resampled(old, rows), [(1 - LEVEL) / 2, (1 + LEVEL) / 2]
    return {name: np.quantile(ours[name] - theirs[name], ends).tolist() for name in ours if name in theirs}


def _described(row: int, example: Example) -> dict[str, Any]:
    given = {"id": None if example.id is None else str(example.id), "text_pair": example.text_pair}
    place = {"row": row, "file": example.file, "line": example.line, "text": shorten(example.text)}
    return place | {name: shorten(value) for name, value in given.items() if value is not None}


def _worse_classes(new: Evaluation, old: Evaluation) -> list[dict[str, Any]]:
    """By F1, worst first. A class that no row has cannot be judged."""
    tables: Sequence[tuple[Mapping[str, Any], Mapping[str, Any]]] = (
        (new.classes, old.classes),
        (new.entity_classes, old.entity_classes),
    )
    found = [
        {
            "label": label,
            "old": before["f1"],
            "new": (after := ours.get(label, {}).get("f1", 0.0)),
            "difference": after - before["f1"],
            "support": before["support"],
        }
        for ours, theirs in tables
        for label, before in theirs.items()
    ]
    return sorted(
        (each for each in found if each["difference"] < -_SAME), key=lambda each: each["difference"]
    )


def _notes(sides: Sequence[Scored], examples: Iterable[Example], rules: DataRules) -> list[str]:
    notes, keys = [], RowKeys(rules).add(examples)
    for side in sides:
        if side.lacking:
            notes.append(f"{side.name} lacks these labels, and so misses them: {listed(side.lacking, 12)}.")
        if trained := int(keys.among(History.of(side.name).rows.trained).sum()):
            notes.append(f"{side.name} was trained on {trained:,} of these rows, which flatters its scores.")
    return list(dict.fromkeys(notes))  # the two may be one model, as in two precisions
