"""Chooses the network and its starting weights for some data, and refuses pairs that cannot work."""

import logging
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from wenxin_x._support.suggest import unknown_name
from wenxin_x.data.prepared import PreparedData
from wenxin_x.data.rows import Rows
from wenxin_x.data.tokenizers import load_pretrained
from wenxin_x.errors import ConfigError
from wenxin_x.model_io.fit import check_fit
from wenxin_x.model_io.presets import PRESETS
from wenxin_x.model_io.sources import HEADS, StartingWeights, StoredModel, summarise
from wenxin_x.networks.assemble import build_network
from wenxin_x.networks.base import Network
from wenxin_x.networks.config import Head, NetworkConfig, T5Config, TransformerConfig
from wenxin_x.training.settings import TrainSettings

logger = logging.getLogger("wenxin_x")


@dataclass(frozen=True, slots=True)
class Blueprint:
    config: NetworkConfig
    network: Network
    weights: StartingWeights


def draw_up(data: PreparedData, settings: TrainSettings) -> Blueprint:
    head = "ranking" if data.splits["train"].ranked else HEADS[data.task.family]
    if settings.crf and head != "tags":
        raise ConfigError(f"A CRF is for tagging, and this is {data.task.family}.\nFix: leave out --crf.")
    outputs = {"score": 1, "span": 2, "text": data.preprocessor.target_tokenizer.vocab_size}.get(
        head, len(data.labels)
    )
    if head in ("label", "ranking") and (outputs < 2 or (head == "ranking" and outputs > 2)):
        needed = "two or more" if head == "label" else "two"
        raise ConfigError(
            f"The data's labels are {list(data.labels)}, but this task needs {needed}.\n"
            "Fix: check that --label names the right column."
        )

    preset = PRESETS.get(settings.model)
    if preset:
        _require_head(settings.model, head, preset.heads, data)
        tokenizer, target_tokenizer = data.preprocessor.tokenizer, data.preprocessor.target_tokenizer
        body = replace(preset.body, vocab_size=tokenizer.vocab_size, start_id=target_tokenizer.pad_id)
        config = NetworkConfig(body=body, head=head, outputs=outputs, head_dropout=preset.head_dropout)
    else:
        checkpoint = _open_checkpoint(settings.model, head, data)
        config = NetworkConfig(
            body=checkpoint.body, head=head, outputs=outputs, head_dropout=checkpoint.head_dropout
        )
    config = replace(
        config,
        towers=data.preprocessor.separate_pair,
        crf=settings.crf or bool(preset and preset.crf),
        class_weights=_class_weights(data, settings, head),
    )
    if settings.dropout is not None:
        config = config.with_dropout(settings.dropout)

    network = build_network(config)
    if preset:
        return Blueprint(config, network, StartingWeights.from_seed(network.params, settings.seed))
    trained_for = checkpoint.head, checkpoint.labels, checkpoint.towers
    same_task = trained_for == (head, tuple(data.labels), config.towers)
    weights = checkpoint.weights_for(config, network.params, keep_head=same_task, seed=settings.seed)
    logger.info(
        "Loaded %s. New weights: %s. Unused weights: %s.",
        settings.model,
        summarise(weights.new) or "none",
        summarise(weights.unused) or "none",
    )
    return Blueprint(config, network, weights)


def _require_head(model: str, head: Head, possible: tuple[Head, ...], data: PreparedData) -> None:
    if head not in possible:
        others = [name for name, preset in PRESETS.items() if head in preset.heads]
        pretrained = "a T5 model" if head == "text" else "a pretrained encoder such as BERT"
        raise ConfigError(
            f"The model {model} cannot do {data.task.family}.\nFix: use {' or '.join([pretrained, *others])}."
        )


def _open_checkpoint(model: str, head: Head, data: PreparedData) -> StoredModel:
    checkpoint = StoredModel.open(model)
    if not isinstance(checkpoint.body, TransformerConfig | T5Config):
        raise ConfigError(
            f"{model} was trained from scratch, so its weights suit only its own vocabulary.\n"
            f"Fix: use --model {checkpoint.body.kind}, or continue that run with --resume."
        )
    encoder_heads: tuple[Head, ...] = ("label", "labels", "score", "ranking", "tags", "span")
    _require_head(model, head, ("text",) if isinstance(checkpoint.body, T5Config) else encoder_heads, data)
    tokenizer = data.preprocessor.tokenizer
    if not tokenizer.pretrained or not tokenizer.same_as(load_pretrained(model)):
        raise ConfigError(
            f"The cached data was tokenised by {tokenizer.name}, which is not the tokenizer of the model "
            f"{model}, so its ids would mean other words.\nFix: prepare the data with the model's tokenizer "
            "(on the command line, leave out --tokenizer), or choose the model that matches."
        )
    longest = max(int(split.lengths().max(initial=0)) for split in data.splits.values())
    paired = data.splits["train"].info.has_segments
    check_fit(
        model, checkpoint.body, data.preprocessor, data.preprocessor.max_length or longest, paired=paired
    )
    return checkpoint


def _class_weights(data: PreparedData, settings: TrainSettings, head: Head) -> tuple[float, ...]:
    wanted = settings.class_weights
    if wanted is None:
        return ()
    if head != "label":
        raise ConfigError(
            "Class weights are for tasks with one label an example.\nFix: leave out --class-weights."
        )
    if isinstance(wanted, Mapping):
        for label in wanted:
            if label not in data.labels:
                raise unknown_name("label", label, data.labels)
        return tuple(_positive(label, wanted.get(label, 1)) for label in data.labels)
    if wanted != "balanced":
        raise ConfigError(f"class_weights is {wanted!r}.\nFix: use 'balanced', or a weight for each label.")
    counts = np.sum(
        [np.bincount(rows["label"], minlength=len(data.labels)) for rows in _train_rows(data)], axis=0
    )
    return tuple((counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1))).tolist())


def _positive(label: str, weight: float | str) -> float:
    try:
        number = float(weight)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise ConfigError(f"The class weight of {label!r} is {weight!r}.\nFix: use a number above 0.")
    return number


def _train_rows(data: PreparedData, size: int = 65_536) -> Iterator[Rows]:
    train = data.splits["train"]
    for start in range(0, train.num_rows, size):
        yield train.take(np.arange(start, min(start + size, train.num_rows)))
