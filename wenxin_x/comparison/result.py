"""What a comparison found, as it is stored in comparison.json."""

import math
import os
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from wenxin_x._support.files import read_json
from wenxin_x.comparison.checks import Gap, Tolerances
from wenxin_x.comparison.sides import Side

FORMAT_VERSION = 1
RESULTS, PAGE = "comparison.json", "comparison.html"
TITLES = {
    "batches": "batches",
    "layers": "layer outputs",
    "loss": "first loss",
    "gradients": "gradients",
    "weights": "updated weights",
    "loss_curve": "loss curve",
    "dev_metric": "dev metric",
}
_WITH_PLACES = ("layers", "gradients", "weights")  # the others' places can be read off the curves


@dataclass(frozen=True, slots=True)
class Comparison:
    """A finished comparison. `results` is the content of its comparison.json."""

    path: Path
    results: dict[str, Any]

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Comparison":
        """Read the folder that an earlier comparison wrote."""
        folder = Path(path).expanduser()
        return cls(folder, read_json(folder / RESULTS, newest_version=FORMAT_VERSION))

    @property
    def agree(self) -> bool:
        return bool(self.results["agree"])

    @property
    def first_difference(self) -> dict[str, Any] | None:
        found: dict[str, Any] | None = self.results["first_difference"]
        return found

    @property
    def max_loss_difference(self) -> float | None:
        largest: float | None = self.results["max_loss_difference"]
        return largest

    @property
    def verdict(self) -> str:
        """One sentence: that the back ends agree, or where they first do not."""
        if self.first_difference:
            return describe(self.first_difference, self.results["reference"])
        *others, last = (side["name"] for side in self.results["backends"])
        steps = len(self.results["backends"][0]["losses"])
        return f"{', '.join(others)} and {last} agree over {steps:,} step{'s' * (steps != 1)}."


def describe(difference: Mapping[str, Any], reference: str) -> str:
    if difference["check"] == "crash":
        return f"{difference['backend']} failed at {difference['place']}."
    size = difference["note"] or (
        f"the difference is {difference['difference']:.2e} and the tolerance {difference['tolerance']:g}"
    )
    return (
        f"{difference['backend']} first differs from {reference} in the {TITLES[difference['check']]}, "
        f"at {difference['place']}: {size}."
    )


def _stored(gap: Gap) -> dict[str, Any]:
    return gap._asdict() | ({} if math.isfinite(gap.difference) else {"difference": None})


def judge(gaps: Mapping[str, Mapping[str, Sequence[Gap]]], tolerances: Tolerances) -> list[dict[str, Any]]:
    """Turn each side's gaps, by check, into one record for each check and side."""
    checks = []
    for check, tolerance in tolerances.by_check().items():
        for name, by_check in gaps.items():
            found = by_check.get(check, ())
            first = next((gap for gap in found if gap.difference > tolerance), None)
            checks.append(
                {
                    "check": check,
                    "backend": name,
                    "result": "differ" if first else "agree" if found else "not run",
                    "tolerance": tolerance,
                    "compared": len(found),
                    "first": first and _stored(first),
                    "largest": _stored(max(found, key=lambda gap: gap.difference)) if found else None,
                    **({"places": list(map(_stored, found))} if check in _WITH_PLACES else {}),
                }
            )
    return checks


def first_difference(checks: Sequence[Mapping[str, Any]], sides: Sequence[Side]) -> dict[str, Any] | None:
    """A difference comes before a crash, because it may be the crash's cause."""
    for check in checks:
        if check["first"]:
            return {**{key: check[key] for key in ("check", "backend", "tolerance")}, **check["first"]}
    for side in sides:
        if side.error:
            empty = dict.fromkeys(("tolerance", "difference", "scale"))
            return {"check": "crash", "backend": side.name, "place": side.stage, "note": side.error, **empty}
    return None


def summarise(sides: Sequence[Side], reference: Side, checks: list[dict[str, Any]]) -> dict[str, Any]:
    first = first_difference(checks, sides)
    loss_differences = [
        abs(ours - theirs)
        for side in sides
        if side is not reference
        for ours, theirs in zip(reference.losses, side.losses, strict=False)
    ]
    return {
        "format_version": FORMAT_VERSION,
        "agree": first is None,
        "first_difference": first,
        "max_loss_difference": max(loss_differences, default=None),
        "reference": reference.name,
        "checks": checks,
        "backends": list(map(_describe_side, sides)),
    }


def _describe_side(side: Side) -> dict[str, Any]:
    scores = [score for score in side.scores if math.isfinite(score)]
    evaluations = [
        {**each, "metrics": {name: value for name, value in each["metrics"].items() if math.isfinite(value)}}
        for each in side.evaluations
    ]
    return {name: value for name, value in asdict(side).items() if name not in ("batches", "stage")} | {
        "evaluations": evaluations,
        "scores": scores,
        "mean_score": statistics.fmean(scores) if scores else None,
        "score_deviation": statistics.stdev(scores) if len(scores) > 1 else None,
    }
