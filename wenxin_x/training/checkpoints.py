"""Checkpoints: all that a run needs to go on, under our own names, so that any back end can resume it."""

import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from wenxin_x._files import published, read_json, write_json
from wenxin_x.backend import OptimizerState, Session
from wenxin_x.models.tensor_files import TensorFile, write_tensors

FORMAT_VERSION = 1
_KEPT = 2


@dataclass(slots=True, kw_only=True)
class Position:
    """How far a run has come. The data order and the learning rate follow from `step`."""

    step: int = 0
    examples: float = 0.0
    seconds: float = 0.0  # in training steps, without evaluation and saving
    evaluations: list[dict[str, Any]] = field(default_factory=list)


class Restored(NamedTuple):
    position: Position
    weights: TensorFile
    optimizer: OptimizerState


def _oldest_first(folder: Path) -> list[Path]:
    numbered = (path for path in folder.glob("step-*") if path.name.removeprefix("step-").isdigit())
    return sorted(numbered, key=lambda path: int(path.name.removeprefix("step-")))


def save_checkpoint(folder: Path, position: Position, session: Session) -> None:
    folder.mkdir(exist_ok=True)
    with published(folder / f"step-{position.step}") as partial:
        partial.mkdir()
        write_tensors(partial / "model.safetensors", session.weights())
        optimizer = session.optimizer_state()
        write_tensors(partial / "means.safetensors", optimizer.means)
        write_tensors(partial / "variances.safetensors", optimizer.variances)
        state = {
            "format_version": FORMAT_VERSION,
            "position": asdict(position),
            "optimizer_steps": optimizer.steps,
        }
        write_json(partial / "state.json", state)
    for old in _oldest_first(folder)[:-_KEPT]:
        # Renamed first, so that a kill leaves no half of a checkpoint under its proper name.
        shutil.rmtree(old.rename(old.with_name(f".{old.name}.partial")))


def newest_checkpoint(folder: Path) -> Restored | None:
    if not (found := _oldest_first(folder)):
        return None
    state = read_json(found[-1] / "state.json", newest_version=FORMAT_VERSION)
    weights, means, variances = (
        TensorFile(found[-1] / f"{name}.safetensors") for name in ("model", "means", "variances")
    )
    return Restored(
        Position(**state["position"]), weights, OptimizerState(state["optimizer_steps"], means, variances)
    )
