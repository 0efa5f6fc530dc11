"""calibration.json: a model's temperature and thresholds, and which weights they were fitted to."""

import hashlib
import json
import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from datasets_cache.manifest import canonical, file_sha256
from wenxin_x._support.checksums import CHECKSUMS
from wenxin_x._support.files import read_json, write_json
from wenxin_x._support.tensor_files import TensorFile
from wenxin_x.errors import ConfigError, WenxinXWarning
from wenxin_x.families.confidence import ALL, Thresholds

FORMAT_VERSION = 1
CALIBRATION = "calibration.json"


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """What `calibrate` found. docs/calibration.md describes each field."""

    threshold: float | Mapping[str, float | None] | None  # by label in multilabel; None: nothing passes
    coverage: float
    accuracy: float | None  # of what passed, on the rows that it was fitted to
    lower_bound: float | None
    target: float
    confidence: float
    temperature: float
    examples: int
    counted: int  # rows, or the labels, entities, relations or answers that they were given
    noun: str
    measure: str
    data: str
    precision: str
    notes: list[str] = field(default_factory=list)
    labels: dict[str, dict[str, Any]] = field(default_factory=dict)  # multilabel: each one's own figures
    curve: list[dict[str, float]] = field(default_factory=list)
    reliability: dict[str, Any] = field(default_factory=dict)

    def thresholds(self, labels: Sequence[str]) -> Thresholds:
        """`labels` are the model's in order, under whatever names the data has for them."""
        if isinstance(self.threshold, Mapping):
            return dict(zip(labels, self.threshold.values(), strict=True))
        return {ALL: self.threshold}

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def _digest(value: Any) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def model_digest(folder: Path, opened: object = None) -> str:
    """Changes with the weights of a model folder or an export. It reads their recorded checksums.

    `opened` are the weights, if they are open already: a training may since have replaced their file.
    """
    if (folder / "export.json").is_file():
        return _digest(
            [file_sha256(path) for name in ("export.json", CHECKSUMS) if (path := folder / name).exists()]
        )
    weights = folder / "model.safetensors"
    file = opened if isinstance(opened, TensorFile) else TensorFile(weights)
    return _digest(file.checksums or file_sha256(weights))


def write_calibration(folder: Path, calibration: Calibration, digest: str) -> None:
    """`digest` is the `model_digest` of the model that it was fitted to."""
    content = {"format_version": FORMAT_VERSION, "model": digest, **calibration.to_json()}
    write_json(folder / CALIBRATION, content)


def read_calibration(folder: Path, opened: object = None) -> Calibration | None:
    if not (path := folder / CALIBRATION).is_file():
        return None
    stored = read_json(path, newest_version=FORMAT_VERSION)
    if stored.get("model") != model_digest(folder, opened):
        warnings.warn(
            f"{path} was fitted to other weights, so it is ignored and predictions have no `confident`. "
            "Run `wenxin-x calibrate` again, or delete the file.",
            WenxinXWarning,
            stacklevel=2,
        )
        return None
    try:
        found = Calibration(**{each.name: stored[each.name] for each in fields(Calibration)})
        limits = found.threshold.values() if isinstance(found.threshold, Mapping) else [found.threshold]
        if not (0 < found.temperature < math.inf and all(each is None or 0 <= each <= 1 for each in limits)):
            raise ValueError(json.dumps({"temperature": found.temperature, "threshold": found.threshold}))
    except (KeyError, TypeError, ValueError) as error:
        raise ConfigError(
            f"{path} is damaged ({error!r:.200}).\nFix: delete it, and run `wenxin-x calibrate` again."
        ) from error
    return found
