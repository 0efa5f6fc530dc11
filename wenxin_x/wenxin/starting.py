"""Where a run starts: `load_checkpoint`, `load_parameters`, `pre_train_model`, or new weights."""

import logging
from collections import ChainMap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from wenxin_x._support.tensor_files import TensorFile
from wenxin_x.errors import ConfigError
from wenxin_x.model_io.stored import StartingWeights, StoredModel, summarise
from wenxin_x.model_io.weights.files import read_weights
from wenxin_x.networks import Weights
from wenxin_x.training.checkpoints import TrainingState, read_checkpoint
from wenxin_x.wenxin.check_config import CheckedConfig
from wenxin_x.wenxin.design import DESIGN_FILE, Design
from wenxin_x.wenxin.model import WenxinNetwork
from wenxin_x.wenxin.output import WEIGHTS_FILE, read_origin

logger = logging.getLogger("wenxin_x")


class Start(NamedTuple):
    weights: StartingWeights
    state: TrainingState | None  # of a checkpoint that is continued
    frozen: Sequence[str]


def find_start(config: CheckedConfig, model: WenxinNetwork) -> Start:
    trainer = config.trainer
    if trainer.load_checkpoint:
        return _continued(Path(trainer.load_checkpoint), config, model)
    if trainer.load_parameters and (Path(trainer.load_parameters) / DESIGN_FILE).is_file():
        weights = _from_own(Path(trainer.load_parameters), config, model)
    elif trainer.load_parameters:
        if not (config.design.ernie and (Path(trainer.load_parameters) / "word_embedding").is_file()):
            raise _foreign("load_parameters", trainer.load_parameters)
        weights = _from_pretrained([trainer.load_parameters], config, model)
    elif trainer.pre_train_model:
        weights = _from_pretrained([each.params_path for each in trainer.pre_train_model], config, model)
    else:
        return Start(StartingWeights.from_seed(model.params, config.seed), None, [])
    logger.info("Loaded %d weights. %s", len(weights) - len(weights.new), weights.describe())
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


def _continued(folder: Path, config: CheckedConfig, model: WenxinNetwork) -> Start:
    if not ((folder / DESIGN_FILE).is_file() and (folder / "state.json").is_file()):
        raise _foreign("load_checkpoint", folder)
    state, saved = read_checkpoint(folder), Design.load(folder)
    if differing := _differing(state.weights, model) or sorted(state.weights.keys() - _names(model)):
        raise _other_model("load_checkpoint", folder, differing)
    _require_same_vocabulary("load_checkpoint", saved, config.design)
    if config.trainer.is_freeze != bool(saved.frozen):
        raise ConfigError(
            f"trainer.is_freeze was {'on' if saved.frozen else 'off'} when {folder} was saved.\n"
            "Fix: set it so again, or take only the weights with load_parameters."
        )
    _require_same_data(folder, config)
    for each in state.position.evaluations:  # the first release had only the scores by split
        each.setdefault("metrics", each.get("dev") or each.get("test") or {})
    return Start(StartingWeights(state.weights, state.weights.__getitem__, [], []), state, saved.frozen)


def _require_same_data(folder: Path, config: CheckedConfig) -> None:
    """Checkpoints of the first release do not say what they were trained on."""
    before, now = read_origin(folder).get("data"), config.readers["train_reader"].stored.key
    if before not in (None, now):
        raise ConfigError(
            f"trainer.load_checkpoint: train_reader's data or fields changed since {folder} was saved "
            f"(it used cache entry {before}), so its step means another place in the data.\n"
            "Fix: restore them, or take only the weights with load_parameters."
        )


def _from_own(folder: Path, config: CheckedConfig, model: WenxinNetwork) -> StartingWeights:
    """A head that the checkpoint lacks, or has with other labels, starts anew."""
    stored = TensorFile(folder / WEIGHTS_FILE)
    differing = _differing(stored, model)
    if body := [name for name in differing if not name.startswith("head.")]:
        raise _other_model("load_parameters", folder, body)
    _require_same_vocabulary("load_parameters", Design.load(folder), config.design)
    fresh = StartingWeights.from_seed(model.params, config.seed)
    unused = sorted(stored.keys() - _names(model))
    return StartingWeights(
        fresh, lambda name: (fresh if name in differing else stored)[name], differing, unused
    )


def _from_pretrained(folders: list[str], config: CheckedConfig, model: WenxinNetwork) -> StartingWeights:
    """Where several folders have a weight, the last one's counts."""
    body = config.design.ernie
    assert body is not None
    files: list[Any] = [read_weights(folder) for folder in reversed(folders)]
    checkpoint = StoredModel(
        name=", ".join(folders),
        body=body,
        head_dropout=config.design.dropout,
        head=None,
        labels=(),
        stored=ChainMap(*files),
        foreign={"model_type": "ernie"},
    )
    return checkpoint.weights_for(None, model.params, keep_head=False, seed=config.seed)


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
