"""Chooses the network and its starting weights for some data, and refuses pairs that cannot work."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

from wenxin_x._support.sentence_files import SentenceFiles
from wenxin_x.architectures.base import ARCHITECTURES, NetworkConfig, preset_named
from wenxin_x.data.splits import TaskData
from wenxin_x.data.tokenizers.loading import load_pretrained
from wenxin_x.data.tokenizers.plain import JOINER, PlainTokenizer
from wenxin_x.errors import ConfigError, DataError, WenxinXWarning
from wenxin_x.families.base import Family, family_named
from wenxin_x.model_io.fit import check_fit, check_target_fit
from wenxin_x.model_io.lora import Lora, in_body
from wenxin_x.model_io.preview import require_service
from wenxin_x.model_io.stored import StartingWeights, StoredModel
from wenxin_x.networks import Network
from wenxin_x.training.continuing import Continuation, require_same_split
from wenxin_x.training.few_shot import TOKEN_DROPOUT
from wenxin_x.training.lora import choose_lora, with_factors
from wenxin_x.training.settings import TrainSettings
from wenxin_x.training.word_vectors import VectorStart

logger = logging.getLogger("wenxin_x")

_MOST_CRF_TAGS = 1000  # it has a weight for each pair of tags


class Blueprint(NamedTuple):
    config: NetworkConfig
    network: Network
    weights: StartingWeights
    frozen: Sequence[str] = ()
    lora: Lora | None = None  # `network` then has its adapters, and `config` describes the merged one


def draw_up(data: TaskData, settings: TrainSettings, vectors: VectorStart | None = None) -> Blueprint:
    """`vectors`, of a run that is resumed, takes the place of the file that the settings name."""
    family, preset = family_named(data.task.family), preset_named(settings.model)
    if settings.crf and "crf" not in family.options:
        raise ConfigError(f"A CRF is for tagging, and this is {family.name}.\nFix: leave out --crf.")
    if family.has_labels and not (data.labels or family.labels_parts):
        raise DataError(
            f"There is nothing to learn in {data.task.name}: no row has a label.\n"
            "Fix: name the column of labels with --label, and check that it is filled in."
        )
    head, stored, reads_vectors = family.head_for(data), None, family.reads_vectors or settings.few_shot
    if settings.vectors and not vectors:
        vectors = _read_vectors(settings.vectors, settings.model, data)
    if preset:
        require_service(settings.model, ARCHITECTURES[settings.model], family)
        body, head_dropout = ARCHITECTURES[settings.model].new_config(data.preprocessor), preset.head_dropout
        if vectors:
            body = replace(cast(Any, body), embedding_width=vectors.width)
    else:
        stored = _open_stored(settings.model, family, data)
        if reads_vectors:
            stored = stored.with_modules(SentenceFiles.find(settings.model))
        if settings.layers:
            stored = stored.with_layers(settings.layers)
            logger.info("Keeping the layers %s.", ", ".join(str(each + 1) for each in stored.kept_layers))
        body, head_dropout = stored.body, TOKEN_DROPOUT if settings.few_shot else stored.head_dropout
    starting_vectors = (stored and stored.vectors) or ARCHITECTURES[body.kind].usual_vectors
    config = NetworkConfig(
        body=body,
        head=head,
        outputs=family.outputs(data.preprocessor),
        head_dropout=head_dropout,
        towers=data.preprocessor.separate_pair,
        habits=stored.habits.for_a_new_task() if stored and stored.habits else None,
        vectors=family.vectors_from(starting_vectors) if reads_vectors else None,
        head_options=family.head_options(data, settings.learning_rate),
        crf=settings.crf or bool(preset and preset.crf and "crf" in family.options),
        class_weights=()
        if settings.class_weights is None
        else family.class_weights(data, settings.class_weights),
    )
    continuation = Continuation(stored, family, data.preprocessor, config) if stored else None
    config = continuation.adapted(config) if continuation else config
    if config.crf and config.outputs > _MOST_CRF_TAGS:
        raise ConfigError(
            f"The data has {config.outputs:,} tags, and a CRF takes at most {_MOST_CRF_TAGS:,}.\n"
            "Fix: check that --label names the right column, or use a model without a CRF."
        )
    if settings.dropout is not None:
        config = config.with_dropout(settings.dropout)
    network = family.network(config)
    if settings.label_smoothing and not network.can_smooth:
        raise ConfigError(
            f"The loss of this {family.name} model{' with its CRF' * config.crf} has no label smoothing.\n"
            "Fix: leave out --label-smoothing."
        )
    frozen = _frozen(config, network, settings)
    if stored is None or continuation is None:
        weights = StartingWeights.from_seed(network.params, settings.seed)
        if vectors:
            weights = vectors.placed_in(weights, config.architecture.word_table)
        return Blueprint(config, network, weights, frozen)
    weights = continuation.weights(config, network.params, settings.seed)
    logger.info("Loaded %s. %s", settings.model, weights.describe())
    if not settings.lora:
        return Blueprint(config, network, weights, frozen)
    if config.architecture.preset:
        raise ConfigError(
            f"LoRA adapts a pretrained model, and {settings.model} was trained from scratch.\n"
            "Fix: leave out --lora."
        )
    if settings.precision == "int8" and config.architecture.has_fragile_gradients:
        warnings.warn(
            f"In int8, the gradients of a model like {settings.model} can be far from the true ones, so it "
            "may learn badly.\nFix: use --precision auto, or compare the score with that of such a run.",
            WenxinXWarning,
            stacklevel=2,
        )
    theirs = stored.foreign_names(family.transformers_class, network.params)
    lora = choose_lora(settings, network, frozen, theirs)
    adapted, frozen = lora.attach(network), [each.name for each in network.params if in_body(each.name)]
    return Blueprint(config, adapted, with_factors(weights, adapted, lora, settings.seed), frozen, lora)


def _read_vectors(file: str, model: str, data: TaskData) -> VectorStart:
    able = [each.name for each in ARCHITECTURES if each.preset and each.word_table]
    if model not in able:
        raise ConfigError(
            f"The model {model} cannot start from word vectors.\n"
            f"Fix: leave out --vectors, or give --model one of {', '.join(able)}."
        )
    tokenizer = data.preprocessor.tokenizer
    if not isinstance(tokenizer, PlainTokenizer):
        raise ConfigError(
            f"Word vectors are for whole words, and the tokenizer {tokenizer.name} cuts words into pieces.\n"
            "Fix: use --tokenizer spacy, raw or cn-char."
        )
    words = (token.removeprefix(JOINER) for token in tokenizer.vocabulary.tokens)
    return VectorStart.read(file, dict(enumerate(words)))


def _open_stored(model: str, family: Family, data: TaskData) -> StoredModel:
    stored = StoredModel.open(model)
    architecture = ARCHITECTURES[stored.body.kind]
    require_service(model, architecture, family)
    tokenizer = data.preprocessor.tokenizer
    if stored.saved and not (tokenizer.pretrained or stored.saved.preprocessor.tokenizer.pretrained):
        require_same_split(model, stored.saved.preprocessor.tokenizer, tokenizer)
        return stored  # its tokens are matched by name
    if not tokenizer.pretrained or not tokenizer.same_as(load_pretrained(model)):
        raise ConfigError(
            f"The cached data was tokenised by {tokenizer.name}, which is not the tokenizer of the model "
            f"{model}, so its ids would mean other words.\nFix: prepare the data with the model's tokenizer "
            "(on the command line, leave out --tokenizer), or choose the model that matches."
        )
    if family.writes_text and architecture.continues != bool(data.preprocessor.chat):
        raise ConfigError(
            f"The data was prepared {'without' if architecture.continues else 'with'} a chat template, which "
            f"does not suit the model {model}.\nFix: give the model itself as the data's tokenizer (on the "
            "command line, leave out --tokenizer)."
        )
    longest = data.preprocessor.max_length or max(
        each.info.longest["input_ids"] for each in data.splits.values()
    )
    check_target_fit(model, stored.body, data.preprocessor.max_target_length, "--max-target-length")
    check_fit(model, stored.body, data.preprocessor, longest, paired=data.splits["train"].info.has_segments)
    return stored


def _frozen(config: NetworkConfig, network: Network, settings: TrainSettings) -> list[str]:
    """The embeddings are always among them, or the backward pass would still cross every frozen layer."""
    if settings.freeze is None:
        return []
    names, starts = [param.name for param in network.params], list(config.architecture.embeddings)
    if isinstance(settings.freeze, int):
        layers = len({name.split(".")[2] for name in names if name.startswith("encoder.blocks.")})
        if settings.freeze > layers:
            raise ConfigError(
                f"freeze is {settings.freeze}, but {settings.model} has {layers or 'no numbered'} layers.\n"
                f"Fix: use embeddings or encoder{f', or a number up to {layers}' * bool(layers)}."
            )
        starts += [f"encoder.blocks.{number}." for number in range(settings.freeze)]
    elif settings.freeze == "encoder":
        starts.append("encoder.")
    frozen = [name for name in names if name.startswith(tuple(starts))]
    if len(frozen) in (0, len(names)):
        what = "every" if frozen else "no"
        raise ConfigError(
            f"freeze={settings.freeze} would freeze {what} weight of this model.\nFix: leave it out."
        )
    return frozen
