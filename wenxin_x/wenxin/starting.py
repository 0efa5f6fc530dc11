"""Where a run starts: `load_checkpoint`, `load_parameters`, `pre_train_model`, or new weights."""

import logging
import warnings
from collections import ChainMap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from wenxin_x._support.tensor_files import TensorFile
from wenxin_x.errors import ConfigError, WenxinXWarning
from wenxin_x.model_io.stored import StartingWeights, StoredModel, summarise
from wenxin_x.model_io.weights.files import read_weights
from wenxin_x.model_io.weights.paddle_saves import open_paddle_save
from wenxin_x.networks import Weights
from wenxin_x.training.checkpoints import Position, TrainingState, read_checkpoint
from wenxin_x.wenxin.check_config import CheckedConfig
from wenxin_x.wenxin.design import AS_ORIGINAL, Design
from wenxin_x.wenxin.model import WenxinNetwork
from wenxin_x.wenxin.original import as_original, is_own, matched, saved_step, with_saved_head
from wenxin_x.wenxin.output import WEIGHTS_FILE, read_origin

logger = logging.getLogger("wenxin_x")


class Start(NamedTuple):
    weights: StartingWeights
    design: Design  # the config's, unless the weights need it to compute as the original did
    state: TrainingState | None = None  # of a checkpoint that is continued
    frozen: Sequence[str] = ()
    imported: bool = False  # the original wrote that checkpoint


def find_start(config: CheckedConfig, model: WenxinNetwork) -> Start:
    trainer, design = config.trainer, config.design
    if trainer.load_checkpoint:
        continued = _continued if is_own(Path(trainer.load_checkpoint)) else _continued_original
        return continued(Path(trainer.load_checkpoint), config, model)
    if trainer.load_parameters and is_own(folder := Path(trainer.load_parameters)):
        weights, design = _from_own(folder, config, model), _inherited(Design.load(folder), design)
    elif trainer.load_parameters:
        match = matched(open_paddle_save(Path(trainer.load_parameters)), model, whole=False)
        weights, design = match.weights(config.seed), as_original(design) if match.fine_tuned else design
    elif trainer.pre_train_model:
        paths = [each.params_path for each in trainer.pre_train_model]
        weights = encoder = _from_pretrained(paths, config, model)
        for path in reversed(paths):
            weights = with_saved_head(weights, Path(path), model)
        design = design if weights.new == encoder.new else as_original(design)
    else:
        return Start(StartingWeights.from_seed(model.params, config.seed), design, frozen=[])
    logger.info("Loaded %d weights. %s", len(weights) - len(weights.new), weights.describe())
    if trainer.is_freeze and not weights.new:
        raise ConfigError(
            "trainer.is_freeze: every weight is loaded, so nothing would be left to train.\n"
            "Fix: turn is_freeze off, or load only the encoder, through pre_train_model."
        )
    frozen = [name for name in weights if trainer.is_freeze and name not in weights.new]
    return Start(weights, design, frozen=frozen)


def _inherited(saved: Design, design: Design) -> Design:
    return as_original(design) if saved.settings.get(AS_ORIGINAL) else design


def _continued_original(path: Path, config: CheckedConfig, model: WenxinNetwork) -> Start:
    match = matched(open_paddle_save(path, optimizer=True), model, whole=True)
    weights, optimizer, lacking = match.weights(), match.optimizer_state(), match.without_moments()
    logger.info("Loaded %d weights. %s", len(weights), weights.describe())
    # The original keeps no moments for the weights that it froze.
    frozen, design = lacking if config.trainer.is_freeze else [], as_original(config.design)
    if config.trainer.is_freeze and not (optimizer and lacking):
        raise ConfigError(
            f"trainer.is_freeze: {path} does not show any weights as frozen.\nFix: turn is_freeze off."
        )
    if optimizer is None:
        _not_taken(
            f"{path} holds no state of Adam, so only its weights are taken; training starts at step 1."
        )
        return Start(weights, design, frozen=[])
    if lacking and not frozen:
        _not_taken(f"{path} holds no state of Adam for {summarise(lacking)}; their moments start from 0.")
    if (step := saved_step(match.save, optimizer.steps)) is None:
        _not_taken(f"{path} has no step in its name, so training starts at step 1, with Adam's saved state.")
    logger.info(
        "Took Adam's state after %d updates. The original records no data, so a change is not noticed.",
        optimizer.steps,
    )
    return Start(weights, design, TrainingState(Position(step=step or 0), weights, optimizer), frozen, True)


def _not_taken(message: str) -> None:
    warnings.warn(f"trainer.load_checkpoint: {message}", WenxinXWarning, stacklevel=3)


def within_schedule(start: Start, steps: int) -> TrainingState | None:
    """Return the state to go on from. The original trains all of a config's steps after any checkpoint."""
    if start.state is None or (step := start.state.position.step) < steps:
        return start.state
    cause = f"it is at step {step}, and this config has {steps} steps"
    if not start.imported:
        raise ConfigError(
            f"trainer.load_checkpoint: {cause}.\nFix: raise epoch, or start anew with load_parameters."
        )
    _not_taken(
        f"{cause}, so training starts at step 1, with Adam's saved state. Raise epoch to go on instead."
    )
    return start.state._replace(position=Position())


def _continued(folder: Path, config: CheckedConfig, model: WenxinNetwork) -> Start:
    if not (folder / "state.json").is_file():
        raise ConfigError(
            f"trainer.load_checkpoint: {folder} holds no optimiser state.\n"
            "Fix: give a checkpoints_step_N folder, or take only the weights with load_parameters."
        )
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
    weights = StartingWeights(state.weights, state.weights.__getitem__, [], [])
    return Start(weights, _inherited(saved, config.design), state, saved.frozen)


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
        pretrained_head=model.pretrained_head,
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
