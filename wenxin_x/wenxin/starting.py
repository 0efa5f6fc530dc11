"""Where a run starts: `load_checkpoint`, `load_parameters`, `pre_train_model`, or new weights."""

import logging
from collections import ChainMap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from wenxin_x._support.tensor_files import TensorFile
from wenxin_x.errors import ConfigError
from wenxin_x.model_io.sources import StartingWeights, StoredModel, summarise
from wenxin_x.model_io.weights.files import read_weights
from wenxin_x.networks.config import NetworkConfig
from wenxin_x.networks.params import Weights
from wenxin_x.training.checkpoints import TrainingState, read_checkpoint
from wenxin_x.wenxin.check_config import CheckedConfig
from wenxin_x.wenxin.design import DESIGN_FILE, Design
from wenxin_x.wenxin.model import WenxinNetwork
from wenxin_x.wenxin.output import WEIGHTS_FILE

logger = logging.getLogger("wenxin_x")


class Start(NamedTuple):
    weights: Mapping[str, Weights]
    state: TrainingState | None  # of a checkpoint that is continued
    frozen: Sequence[str]


def find_start(job: CheckedConfig, model: WenxinNetwork) -> Start:
    trainer = job.trainer
    if trainer.load_checkpoint:
        return _continued(Path(trainer.load_checkpoint), job, model)
    if trainer.load_parameters and (Path(trainer.load_parameters) / DESIGN_FILE).is_file():
        weights = _from_own(Path(trainer.load_parameters), job, model)
    elif trainer.load_parameters:
        if not (job.design.ernie and (Path(trainer.load_parameters) / "word_embedding").is_file()):
            raise _foreign("load_parameters", trainer.load_parameters)
        weights = _from_pretrained([trainer.load_parameters], job, model)
    elif trainer.pre_train_model:
        weights = _from_pretrained([each.params_path for each in trainer.pre_train_model], job, model)
    else:
        return Start(StartingWeights.from_seed(model.params, job.seed), None, [])
    logger.info(
        "Loaded %d weights. New weights: %s. Unused weights: %s.",
        len(weights) - len(weights.new),
        summarise(weights.new) or "none",
        summarise(weights.unused) or "none",
    )
    if trainer.is_freeze and not weights.new:
        raise ConfigError(
            "trainer.is_freeze: every weight is loaded, so nothing would be left to train.\n"
            "Fix: turn is_freeze off, or load only the encoder, through pre_train_model."
        )
    return Start(weights, None, [name for name in weights if trainer.is_freeze and name not in weights.new])


def _foreign(key: str, path: object) -> ConfigError:
    return ConfigError(
        f"trainer.{key}: {path} is not a checkpoint of wenxin-x, and the original toolkit's checkpoints name "
        "their weights differently.\nFix: give a checkpoints_step_N folder written here, or start from "
        "pre_train_model."
    )


def _continued(folder: Path, job: CheckedConfig, model: WenxinNetwork) -> Start:
    if not ((folder / DESIGN_FILE).is_file() and (folder / "state.json").is_file()):
        raise _foreign("load_checkpoint", folder)
    state, saved = read_checkpoint(folder), Design.load(folder)
    if differing := _differing(state.weights, model) or sorted(state.weights.keys() - _names(model)):
        raise _other_model("load_checkpoint", folder, differing)
    _require_same_vocabulary("load_checkpoint", saved, job.design)
    if job.trainer.is_freeze != bool(saved.frozen):
        raise ConfigError(
            f"trainer.is_freeze was {'on' if saved.frozen else 'off'} when {folder} was saved.\n"
            "Fix: set it so again, or take only the weights with load_parameters."
        )
    return Start(state.weights, state, saved.frozen)


def _from_own(folder: Path, job: CheckedConfig, model: WenxinNetwork) -> StartingWeights:
    """A head that the checkpoint lacks, or has with other labels, starts anew."""
    stored = TensorFile(folder / WEIGHTS_FILE)
    differing = _differing(stored, model)
    if body := [name for name in differing if not name.startswith("head.")]:
        raise _other_model("load_parameters", folder, body)
    _require_same_vocabulary("load_parameters", Design.load(folder), job.design)
    fresh = StartingWeights.from_seed(model.params, job.seed)
    loaders: dict[str, Any] = {
        name: lambda name=name: (fresh if name in differing else stored)[name] for name in fresh
    }
    return StartingWeights(loaders, differing, sorted(stored.keys() - _names(model)))


def _from_pretrained(folders: list[str], job: CheckedConfig, model: WenxinNetwork) -> StartingWeights:
    """Where several folders have a weight, the last one's counts."""
    body = job.design.ernie
    assert body is not None
    files: list[Any] = [read_weights(folder) for folder in reversed(folders)]
    checkpoint = StoredModel(
        name=", ".join(folders),
        body=body,
        head_dropout=job.design.dropout,
        head=None,
        labels=(),
        stored=ChainMap(*files),
        foreign={"model_type": "ernie"},
    )
    config = NetworkConfig(body=body, head="label", outputs=0)
    return checkpoint.weights_for(config, model.params, keep_head=False, seed=job.seed)


def _names(model: WenxinNetwork) -> set[str]:
    return {param.name for param in model.params}


def _differing(stored: Mapping[str, Weights], model: WenxinNetwork) -> list[str]:
    return [
        each.name for each in model.params if each.name not in stored or stored[each.name].shape != each.shape
    ]


def _other_model(key: str, folder: Path, names: list[str]) -> ConfigError:
    return ConfigError(
        f"trainer.{key}: {folder} holds another model; the two differ in {summarise(names)}.\n"
        "Fix: use the model section that the checkpoint was trained with."
    )


def _require_same_vocabulary(key: str, saved: Design, design: Design) -> None:
    before, now = (each.vocabularies[each.texts[0]] for each in (saved, design))
    if before and now and before != now:
        raise ConfigError(
            f"trainer.{key}: the checkpoint was trained with another vocabulary, so its ids mean other "
            f"words.\nFix: give {design.texts[0]} the vocab_path that it was trained with."
        )
