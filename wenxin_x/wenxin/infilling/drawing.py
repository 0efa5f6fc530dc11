"""Fits ERNIE-GEN to its config's readers and encoder."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from wenxin_x.wenxin.check_model import transformer_config, vocabulary_digest
from wenxin_x.wenxin.config_notes import ConfigNotes
from wenxin_x.wenxin.design import Design, HeadDesign
from wenxin_x.wenxin.infilling.fields import SOURCE, TARGET, TargetField
from wenxin_x.wenxin.infilling.keys import TRAINING_KEYS, EncoderKeys, ModelKeys
from wenxin_x.wenxin.infilling.reader import InfillingGenReader
from wenxin_x.wenxin.readers import BasicDataSetReader
from wenxin_x.wenxin.schema import ErnieConfig, ModelConfig
from wenxin_x.wenxin.syntax import read_config, without_nulls

_PARAMS = "dataset_reader.train_reader.config.extra_params"
_ENCODER = "model.embedding.config_path"


def draw_infilling(
    notes: ConfigNotes,
    config: ModelConfig,
    ernie: ErnieConfig | None,
    readers: Mapping[str, BasicDataSetReader],
) -> Design | None:
    others = [name for name, reader in readers.items() if not isinstance(reader, InfillingGenReader)]
    for name in others:
        notes.fault(f"dataset_reader.{name}.type", f"{config.type} needs InfillingGenReader")
    train, model = readers["train_reader"], _model_keys(notes, config)
    encoder = ernie and _encoder_keys(notes, Path(config.embedding.config_path), ernie)
    if others or not (ernie and encoder and model and isinstance(train, InfillingGenReader)):
        return None
    source, target, columns = train.fields[SOURCE], train.fields[TARGET], None
    assert isinstance(target, TargetField)
    assert target.tokenizer is not None
    with notes.faults_at("dataset_reader.train_reader.config.data_path"):
        columns = train.source_names()
    if not columns:
        return None

    keys, vocabulary = train.params, target.tokenizer.vocabulary
    dialog = keys.task_type == "dialog"
    outputs = ernie.vocab_size if model.weight_sharing else encoder.tgt_vocab_size or ernie.vocab_size
    evaluated = [reader for reader in readers.values() if reader is not train]
    settings: dict[str, Any] = {
        **model.model_dump(),
        **keys.model_dump(include={*TRAINING_KEYS, "task_type", "tgt_type_id", "continuous_position"}),
        "turn_type_size": model.turn_type_size or keys.turn_type_size,
        "do_dec": not evaluated or any(reader.params.do_dec for reader in evaluated),
        "columns": columns,
        "start_id": target.start_id,
        "end_id": target.end_id,
        "mask_id": target.mask_id,
        "noise_ids": min(vocabulary.size, ernie.vocab_size),
    }
    for name, reader in readers.items():
        reader.check_against(settings, notes, name)
        if any(
            vocabulary_digest(reader.fields[f]) != vocabulary_digest(train.fields[f]) for f in train.fields
        ):
            notes.fault(f"dataset_reader.{name}.config.extra_params", "its vocabulary is not train_reader's")
    if len(columns) > keys.tgt_type_id and not dialog:
        cause = f"the {len(columns)} sources take the segment ids below {len(columns)}; use that or more"
        notes.fault(f"{_PARAMS}.tgt_type_id", cause)
    if not (keys.two_stream or keys.mask_prob):
        notes.fault(
            f"{_PARAMS}.mask_prob", "one stream learns only the tokens that it masks; use more than 0"
        )
    if not keys.two_stream:
        notes.ignore(_PARAMS, keys, ["random_noise"], "one stream always mixes masks and random ids")
    if not dialog:
        notes.ignore("model", config, ["role_type_size", "turn_type_size"], "only dialog reads it")
    if max(target.pad_id, target.start_id, target.end_id, target.mask_id) >= ernie.vocab_size:
        notes.fault(f"{_PARAMS}.vocab_path", f"its special tokens lie past ERNIE's {ernie.vocab_size} rows")

    body = transformer_config(ernie, source.first_position)
    names = [vocabulary.tokens.get(index, "[UNK]") for index in range(outputs)]
    return Design(
        type=config.type,
        settings=settings,
        texts=[SOURCE],
        heads=[HeadDesign(field=TARGET, kind="infilling", outputs=outputs, names=names)],
        vocab_size=ernie.vocab_size,
        pad_id=target.pad_id,
        specials=source.specials,
        vocabularies={name: vocabulary_digest(field) for name, field in train.fields.items()},
        ernie=replace(body, tasks=0, segments=0 if dialog else body.segments, epsilon=encoder.epsilon),
        pooler=False,
    )


def _model_keys(notes: ConfigNotes, config: ModelConfig) -> ModelKeys | None:
    given = config.model_dump(exclude_unset=True)
    own = {key: given[key] for key in ModelKeys.model_fields if key in given}
    for key in own:
        notes.ignored.pop(f"model.{key}", None)
    unread = ModelConfig.model_fields.keys() - {"type", "is_dygraph", "embedding", "optimization", *own}
    notes.ignore("model", config, sorted(unread), "not read by this type of model")
    return notes.parse(ModelKeys, own, "model")


def _encoder_keys(notes: ConfigNotes, file: Path, ernie: ErnieConfig) -> EncoderKeys | None:
    raw, place = without_nulls(read_config(file)), f"{_ENCODER} -> {file.name}"
    if raw.get("emb_size", ernie.hidden_size) != ernie.hidden_size:
        notes.fault(f"{place}.emb_size", "an embedding of another width than hidden_size is not supported")
    return notes.parse(EncoderKeys, {key: raw[key] for key in EncoderKeys.model_fields if key in raw}, place)
