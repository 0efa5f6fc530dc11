"""Opens a model that is ready to predict: one of ours, an export, or a Hugging Face checkpoint."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

from wenxin_x._support.sentence_files import MODULES, SentenceFiles
from wenxin_x.architectures.base import ARCHITECTURES, NetworkConfig
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.task import TaskInfo
from wenxin_x.data.tokenizers.loading import load_pretrained
from wenxin_x.dataset.chat import chat_format, generation_config
from wenxin_x.doctor.start import fastest_precision, start_session
from wenxin_x.errors import ConfigError
from wenxin_x.graphs.host import HostOps
from wenxin_x.model_io.calibration import read_calibration
from wenxin_x.model_io.exported import is_export, open_export
from wenxin_x.model_io.folder import SavedModel, find_model_folder, read_model_folder
from wenxin_x.model_io.foreign import trained_family
from wenxin_x.model_io.stored import StartingWeights, StoredModel, summarise
from wenxin_x.model_io.vectors import open_for_vectors
from wenxin_x.model_io.weights.config import find_config
from wenxin_x.model_io.weights.paddle_saves import ENDINGS, is_paddle_save
from wenxin_x.networks import Network, Writer
from wenxin_x.runtime.backend import Execution, Session, open_backend
from wenxin_x.runtime.precision import Precision, PredictionPrecision
from wenxin_x.runtime.split import split_session
from wenxin_x.runtime.team import ALONE, Team

logger = logging.getLogger("wenxin_x")

_REPLY_TOKENS = 512


def open_trained(model: str) -> SavedModel:
    path = Path(model).expanduser()
    if is_export(path):
        saved = replace(open_export(path), calibration=read_calibration(path))
    elif folder := find_model_folder(path):
        saved = read_model_folder(folder)
        saved = replace(saved, calibration=read_calibration(folder, saved.weights))
    elif path.name.endswith(ENDINGS) or (path.is_dir() and is_paddle_save(path) and not find_config(model)):
        raise ConfigError(
            f"{model} has no configuration or vocabulary beside it, like a model of Wenxin or Senta.\n"
            f"Fix: make a model folder with `wenxin-x convert {model} --param_path CONFIG --output DIR`."
        )
    else:
        saved = _open_foreign(model)
    if saved.open_graphs is None:
        _check_complete(model, saved)
    return saved


def chosen_precision(
    saved: SavedModel, backend: str, device: str, precision: PredictionPrecision
) -> Precision:
    """Return what `auto` stands for, or else `precision` itself. An exported graph has its own."""
    if saved.open_graphs and precision in ("fp32", "auto"):
        return saved.precision
    if precision != "auto":
        return precision
    chosen = fastest_precision(open_backend(backend, device), predicting=True)
    logger.info("Predicting in %s.", chosen)
    return chosen


def start_trained(
    saved: SavedModel,
    backend: str,
    device: str,
    precision: PredictionPrecision = "fp32",
    split_over: Team = ALONE,
) -> tuple[Network, Session]:
    """A Paddle or ONNX export runs on its own engine, whatever `backend` says."""
    if saved.open_graphs:
        if precision not in ("fp32", "auto", saved.precision):  # fp32 is what is given when none is
            raise ConfigError(
                f"precision is {precision}, but an exported graph runs as it was saved, in "
                f"{saved.precision}.\nFix: leave out --precision, or use the run folder."
            )
        return saved.open_graphs(device), cast(Session, HostOps(saved.weights))
    network, framework = saved.build_network(), open_backend(backend, device)
    chosen = chosen_precision(saved, backend, device, precision)
    # A chat model has outliers in most tokens, and its steps wait for the weights, not for the arithmetic.
    fine = isinstance(network, Writer) and network.continues
    execution = Execution(precision=chosen, predicting=True, fine=fine)
    start = partial(start_session, framework, execution=execution)
    if split_over.size > 1:
        return network, split_session(start, network.params, saved.weights, split_over)
    return network, start(network.params, saved.weights)


def _check_complete(model: str, saved: SavedModel) -> None:
    stored = set(saved.weights) - set(saved.weights.new if isinstance(saved.weights, StartingWeights) else ())
    missing = [param.name for param in saved.build_network().params if param.name not in stored]
    if missing:
        in_head = all(name.startswith("head.") for name in missing)
        what, how = ("its head is", "with its head") if in_head else ("some weights are", "whole")
        raise ConfigError(
            f"{model}: {what} missing ({summarise(missing)}), so its predictions would be random.\n"
            f"Fix: use a checkpoint that was saved {how}."
        )


def _for_chat(model: str, preprocessor: Preprocessor, positions: int) -> Preprocessor:
    """A published chat model reads prompts as long as it can, less some room for the reply."""
    if (chat := chat_format(model, preprocessor.tokenizer)) is None:
        return preprocessor
    room = min(_REPLY_TOKENS, positions // 4)
    limit = generation_config(model).get("max_new_tokens") or room
    return replace(preprocessor, chat=chat, max_length=positions - room, max_target_length=limit)


def _open_foreign(model: str) -> SavedModel:
    checkpoint = StoredModel.open(model)
    family = trained_family(checkpoint.foreign) if checkpoint.foreign else None
    # A sentence model made from a generator keeps that one's class. The hub is not asked about other heads.
    may_embed = family is None or family.writes_text or Path(model, MODULES).expanduser().is_file()
    files = SentenceFiles.find(model) if may_embed else None
    if files or family is None or checkpoint.head is None:
        return open_for_vectors(replace(checkpoint, name=model), files)
    architecture = ARCHITECTURES[checkpoint.body.kind]
    length = architecture.longest_row(checkpoint.body) or family.foreign_max_length
    whole = architecture.reads_long_rows and not family.windowed
    preprocessor = Preprocessor(
        family=family.name,
        tokenizer=load_pretrained(model),
        labels=checkpoint.labels,
        max_length=length if whole else min(length, family.foreign_max_length),
    )
    if family.writes_text:
        preprocessor = _for_chat(model, preprocessor, length)
    if checkpoint.habits and checkpoint.habits.limit:
        preprocessor = replace(preprocessor, max_target_length=min(checkpoint.habits.limit, length))
    config = NetworkConfig(
        body=checkpoint.body,
        head=checkpoint.head,
        outputs=family.outputs(preprocessor),
        habits=checkpoint.habits,
    )
    params = family.network(config).params
    return SavedModel(
        network=config,
        task=TaskInfo(name=family.name, family=family.name, metrics=()),
        preprocessor=preprocessor,
        weights=checkpoint.weights_for(family.transformers_class, params, keep_head=True, seed=0),
        paired=None if family.problem_type else 1 not in family.texts,
    )
