"""Checkpoints: all that a run needs to go on, under our own names, so that any back end can resume it."""

import shutil
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from datasets_cache.publishing import published
from wenxin_x._support.checksums import record_checksums, verify_checksums
from wenxin_x._support.files import read_json, unreadable, write_json
from wenxin_x._support.tensor_files import TensorFile, write_tensors
from wenxin_x.errors import ConfigError, TrainingError
from wenxin_x.model_io.lora import FrozenBase
from wenxin_x.networks import Weights
from wenxin_x.runtime.backend import OptimizerState, Session
from wenxin_x.runtime.precision import LossScale
from wenxin_x.runtime.team import ALONE, Team

FORMAT_VERSION = 2  # it may lack frozen weights. A whole checkpoint is still written as version 1.
_KEPT = 2


@dataclass(slots=True, kw_only=True)
class Position:
    """How far a run has come. The data order and the learning rate follow from `step`."""

    step: int = 0
    examples: float = 0.0
    seconds: float = 0.0  # in training steps, without evaluation and saving
    evaluations: list[dict[str, Any]] = field(default_factory=list)

    @property
    def speed(self) -> float:
        return self.examples / self.seconds if self.seconds else 0.0


def finite_weights(session: Session, step: int, names: Collection[str] | None = None) -> dict[str, Weights]:
    """A step can ruin the weights although its loss was finite, and such weights must replace nothing."""
    weights = session.weights(names)
    for name, values in weights.items():
        if not np.isfinite(values).all():
            raise TrainingError(
                f"The weight {name} is no longer finite after step {step}. What was saved before is intact.\n"
                "Fix: start a new run with a lower --learning-rate."
            )
    return weights


class TrainingState(NamedTuple):
    position: Position
    weights: Mapping[str, Weights]
    optimizer: OptimizerState
    loss_scale: LossScale | None = None
    base: str | None = None  # the checksum of the frozen weights, if `weights` leaves them out

    @classmethod
    def of(
        cls, session: Session, position: Position, team: Team = ALONE, base: FrozenBase | None = None
    ) -> "TrainingState | None":
        """All workers call this together, because each may hold a shard. Only the leader gets the state."""
        optimizer = session.optimizer_state()
        with team.apart():
            weights = (
                finite_weights(session, position.step, optimizer.means if base else None)
                if team.leads
                else None
            )
        if weights is None:
            return None
        return cls(position, weights, optimizer, session.loss_scale, base.checksum if base else None)

    def to_json(self) -> dict[str, Any]:
        """Everything but the tensors."""
        return {
            "position": asdict(self.position),
            "optimizer_steps": self.optimizer.steps,
            "loss_scale": self.loss_scale and self.loss_scale._asdict(),
        } | ({"base": self.base} if self.base else {})

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], *tensors: Mapping[str, Weights]) -> "TrainingState":
        weights, means, variances = tensors
        return cls(
            Position(**stored["position"]),
            weights,
            OptimizerState(stored["optimizer_steps"], means, variances),
            stored["loss_scale"] and LossScale(**stored["loss_scale"]),
            stored.get("base"),
        )


def write_checkpoint(folder: Path, state: TrainingState) -> None:
    """Write the files into `folder`, which the caller publishes once it is whole."""
    folder.mkdir(exist_ok=True)
    write_tensors(folder / "model.safetensors", state.weights)
    write_tensors(folder / "means.safetensors", state.optimizer.means)
    write_tensors(folder / "variances.safetensors", state.optimizer.variances)
    version = FORMAT_VERSION if state.base else 1
    write_json(folder / "state.json", {"format_version": version, **state.to_json()})


def read_checkpoint(path: Path) -> TrainingState:
    stored = read_json(path / "state.json", newest_version=FORMAT_VERSION)
    tensors = [TensorFile(path / f"{name}.safetensors") for name in ("model", "means", "variances")]
    verify_checksums(path)
    for file in tensors:  # now, while an older checkpoint can still be offered
        file.verify()
    try:
        return TrainingState.from_json(stored, *tensors)
    except (KeyError, TypeError) as error:
        raise unreadable(path / "state.json", repr(error)) from error


def _oldest_first(folder: Path) -> list[Path]:
    numbered = (path for path in folder.glob("step-*") if path.name.removeprefix("step-").isdecimal())
    return sorted(numbered, key=lambda path: int(path.name.removeprefix("step-")))


def add_checkpoint(folder: Path, state: TrainingState) -> None:
    """Publish a new checkpoint, and only then remove the oldest."""
    folder.mkdir(exist_ok=True)
    with published(folder / f"step-{state.position.step}") as partial:
        write_checkpoint(partial, state)
        record_checksums(partial)
    for old in _oldest_first(folder)[:-_KEPT]:
        # Renamed first, so that a kill leaves no half of a checkpoint under its proper name.
        shutil.rmtree(old.rename(old.with_name(f".{old.name}.partial")))


def newest_checkpoint(folder: Path) -> TrainingState | None:
    found = _oldest_first(folder)
    try:
        return read_checkpoint(found[-1]) if found else None
    except ConfigError as error:
        other = f" Or remove {found[-1]}, to resume from {found[-2].name}." if len(found) > 1 else ""
        raise ConfigError(f"{error}{other}") from error
