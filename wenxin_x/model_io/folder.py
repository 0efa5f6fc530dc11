"""A model folder: the network, its weights, and all that turns text into its input."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from datasets_cache.publishing import published
from wenxin_x._support.checksums import record_checksums, verify_checksums
from wenxin_x._support.files import read_json, write_json
from wenxin_x._support.tensor_files import TensorFile, write_tensors
from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.task import TaskInfo
from wenxin_x.errors import ConfigError
from wenxin_x.families.base import Family, family_named
from wenxin_x.model_io.calibration import CALIBRATION, Calibration
from wenxin_x.model_io.weights.paddle_saves import latest_step
from wenxin_x.networks import Network, Weights

FORMAT_VERSION = 1
SWEEP_FILE, SWEEP_VERSION = "sweep.json", 2
_DESCRIPTION, _WEIGHTS = "model.json", "model.safetensors"


@dataclass(frozen=True, kw_only=True)
class SavedModel:
    network: NetworkConfig
    task: TaskInfo
    preprocessor: Preprocessor
    weights: Mapping[str, Weights]
    paired: bool | None = None  # whether it reads two texts; a foreign checkpoint does not say
    no_answer: bool = False  # reading: it was trained on unanswerable questions
    data_key: str | None = None  # the cache entry that it was trained from
    fitted: Mapping[str, Any] = field(default_factory=dict)  # what its family chose on dev for these weights
    calibration: Calibration | None = None  # `open_trained` reads it
    headless: str | None = None  # the name of a plain pretrained encoder, which gives only vectors
    # A Paddle or ONNX export keeps its weights in graphs; this opens them on a device.
    open_graphs: Callable[[str], Network] | None = None
    precision: Literal["fp32", "int8"] = "fp32"  # of the weights in those graphs

    @property
    def family(self) -> Family:
        return family_named(self.task.family)

    def build_network(self) -> Network:
        return self.family.network(self.network)

    def with_length_limit(self) -> "SavedModel":
        """A model that was trained with none takes as many tokens as it has positions for."""
        limit = self.preprocessor.max_length or self.network.architecture.longest_row(self.network.body)
        return replace(self, preprocessor=replace(self.preprocessor, max_length=limit))


def find_model_folder(path: Path) -> Path | None:
    """Return the model folder that `path` is, or that the run at `path` holds."""
    path = path.expanduser()
    record = path / "run.json"
    run = read_json(record, newest_version=FORMAT_VERSION) if record.is_file() else {}
    for folder in (path, path / run.get("model_folder", "model")):
        if (folder / _DESCRIPTION).is_file():
            return folder
    refuse_sweep(path)
    if any((path / mark).exists() for mark in ("wenxin_x.json", "save_inference_model")) and not run:
        if (step := latest_step(path)) and not (step / "wenxin_x.json").exists():
            raise ConfigError(
                f"{path} is an output folder of the original toolkit or Senta.\n"
                f"Fix: make a model folder with `wenxin-x convert {step} --param_path CONFIG --output DIR`."
            )
        raise ConfigError(
            f"{path} holds a Wenxin model that was saved without its vocabulary and field readers.\n"
            "Fix: add them to a step's folder with wenxin_x.wenxin.upgrade_model(FOLDER, CONFIG), or predict "
            "with --param_path."
        )
    if "model_folder" in run:
        raise ConfigError(
            f"{path / run['model_folder']} is missing.\nFix: name the folder that it was moved to."
        )
    if run and (path / "metrics.json").is_file():
        raise ConfigError(
            f"{path}: this run has ended, but its model is gone. A search keeps only its best trial's.\n"
            "Fix: name another run; `wenxin-x runs` lists them."
        )
    if run:
        raise ConfigError(
            f"{path}: this run has not saved a model yet.\n"
            "Fix: wait for its first evaluation, or continue it with `wenxin-x train --resume`."
        )
    return None


def refuse_sweep(path: Path) -> None:
    """Its models are in other folders: beside it, or for folds and a search inside it."""
    if not (path / SWEEP_FILE).is_file():
        return
    alone = all(each.name in (SWEEP_FILE, "replaced") or each.name[0] == "." for each in path.iterdir())
    if alone or any(path.glob("*-0/run.json")):
        state = read_json(path / SWEEP_FILE, newest_version=SWEEP_VERSION)
        if state.get("kind") == "folds":  # its best fold only had the easiest rows held out
            raise ConfigError(
                f"{path} is a cross-validation, which has a model for each fold.\nFix: for a model to use, "
                f"train once more without --folds. Or name one fold's run, such as {path / 'fold-0'}."
            )
        best = state.get("best")
        choice = f"its best run, {best['path']}" if best else f"one of the runs that {SWEEP_FILE} lists"
        kind = "search" if state.get("kind") == "search" else "sweep"
        raise ConfigError(f"{path} is a {kind}, whose runs have folders of their own.\nFix: name {choice}.")


def write_model_folder(folder: Path, model: SavedModel, evaluation: Mapping[str, Any]) -> None:
    """Write the folder, or replace its weights. `evaluation` goes in their file, so both change at once."""
    metadata = {"evaluation": json.dumps(evaluation)}
    if folder.exists():
        (folder / CALIBRATION).unlink(missing_ok=True)  # it was fitted to the weights that now go
        write_tensors(folder / _WEIGHTS, model.weights, metadata)
        return
    with published(folder) as partial:
        partial.mkdir()
        write_description(partial, model)
        write_tensors(partial / _WEIGHTS, model.weights, metadata)
        record_checksums(partial)


def write_description(folder: Path, model: SavedModel) -> None:
    """Write all but the weights."""
    model.preprocessor.save(folder)
    write_json(folder / _DESCRIPTION, {"format_version": FORMAT_VERSION, **describe_model(model)})


def describe_model(model: SavedModel) -> dict[str, Any]:
    return {
        "network": model.network.to_json(),
        "task": model.task.to_json(),
        "paired": model.paired,
        "no_answer": model.no_answer,
        "data_key": model.data_key,
    } | ({"fitted": model.fitted} if model.fitted else {})


def read_model_folder(folder: Path) -> SavedModel:
    description = read_json(folder / _DESCRIPTION, newest_version=FORMAT_VERSION)
    verify_checksums(folder)
    weights = TensorFile(folder / _WEIGHTS)
    model, evaluation = restore_model(folder, description, weights), weights.metadata.get("evaluation", "{}")
    return replace(model, fitted=json.loads(evaluation).get("fitted", model.fitted))


def restore_model(folder: Path, description: Mapping[str, Any], weights: Mapping[str, Weights]) -> SavedModel:
    try:
        return SavedModel(
            network=NetworkConfig.from_json(description["network"]),
            task=TaskInfo.from_json(description["task"]),
            preprocessor=Preprocessor.load(folder),
            weights=weights,
            paired=description["paired"],
            no_answer=description["no_answer"],
            data_key=description["data_key"],
            fitted=description.get("fitted", {}),
        )
    except (KeyError, TypeError) as error:
        raise ConfigError(
            f"{folder}: the model's description is incomplete ({error}).\n"
            "Fix: restore the folder from a copy."
        ) from error


def read_evaluation(folder: Path) -> dict[str, Any]:
    evaluation: dict[str, Any] = json.loads(TensorFile(folder / _WEIGHTS).metadata["evaluation"])
    return evaluation
