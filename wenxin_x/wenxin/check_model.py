"""Fits a config's model to its readers' fields."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from wenxin_x.architectures.bert.network import TransformerConfig
from wenxin_x.data.tokenizers.base import digest_of
from wenxin_x.wenxin.check_readers import ignore_field
from wenxin_x.wenxin.config_notes import ConfigNotes
from wenxin_x.wenxin.constants import EmbeddingType
from wenxin_x.wenxin.design import Design, HeadDesign, HeadKind
from wenxin_x.wenxin.fields import ErnieClassificationFieldReader, FieldReader
from wenxin_x.wenxin.label_fields import END_ID
from wenxin_x.wenxin.model import PairwiseModel, WenxinNetwork
from wenxin_x.wenxin.readers import BasicDataSetReader
from wenxin_x.wenxin.registry import find
from wenxin_x.wenxin.schema import ErnieConfig, ModelConfig
from wenxin_x.wenxin.syntax import read_config, without_nulls
from wenxin_x.wenxin.vocabulary import WenxinVocabulary

_IDENTIFIER = re.compile(r"q?id|.*_id")  # a scalar field with such a name numbers the rows; it is no label
_SIZE_KEYS = ("vocab_size", "emb_dim", "hid_dim", "hid_dim2", "filter_sizes", "beam_size", "max_dec_len")
_NOT_READ = "not read by this type of model"
_READERS = {
    "label": "ScalarFieldReader",
    "labels": "MultiLabelFieldReader",
    "tags": "ErnieSeqlabelLabelFieldReader",
    "triples": "the reader type IEReader makes one",
    "target": "GenerateLabelFieldReader",
}


def read_ernie(notes: ConfigNotes, config: ModelConfig, *, senta_keys: bool = True) -> ErnieConfig | None:
    path, file = "model.embedding.config_path", config.embedding.config_path
    if not find(WenxinNetwork.kind, config.type).uses_ernie:
        notes.ignore("model", config, ["embedding"], _NOT_READ)
    elif not file:
        notes.fault(path, f"this key is required by {config.type}")
    elif not Path(file).is_file():
        notes.fault(path, f"{file} does not exist")
    else:
        with notes.faults_at(path):
            raw = without_nulls(read_config(Path(file)))
            keys = {*ErnieConfig.model_fields, *["use_sentence_id"] * senta_keys}
            known = {key: value for key, value in raw.items() if key in keys}
            return notes.parse(ErnieConfig, known, f"{path} -> {Path(file).name}")
    return None


def draw_design(
    notes: ConfigNotes,
    config: ModelConfig,
    ernie: ErnieConfig | None,
    readers: Mapping[str, BasicDataSetReader],
) -> Design | None:
    """`readers` holds train_reader, and the readers that are evaluated."""
    model, train = find(WenxinNetwork.kind, config.type), readers["train_reader"]
    if model.own_design:
        return cast(Design | None, model.own_design(notes, config, ernie, readers))
    for name, reader in readers.items():
        if reader.only_for:
            notes.fault(f"dataset_reader.{name}.type", f"this reader serves only {reader.only_for}")
            return None
    pairwise = issubclass(model, PairwiseModel)
    labels = {name: _label_fields(notes, name, reader, model) for name, reader in readers.items()}
    if pairwise:
        labels["train_reader"] = []
        field = next((found[0] for found in labels.values() if found), "label")
        heads = [HeadDesign(field=field, kind="ranking", outputs=2)]
    else:
        names = labels["train_reader"][: 1 if "target" in model.learns else None]
        heads = [_head(notes, config, train.fields[name], model, alone=len(names) == 1) for name in names]
    if not heads:
        wanted = " or ".join(_READERS[role] for role in model.learns)
        notes.fault("dataset_reader.train_reader.fields", f"{config.type} needs a label field: {wanted}")
    for name, reader in readers.items():
        triples = pairwise and heads[0].field not in labels[name]
        used = _text_fields(notes, name, reader, model, 3 if triples else model.texts)
        for head in () if triples else heads:
            if head.field not in labels[name] or model.learns[reader.fields[head.field].role] != head.kind:
                notes.fault(f"dataset_reader.{name}.fields", f"it lacks train_reader's field {head.field}")
            elif (
                not pairwise and reader.fields[head.field].label_names != train.fields[head.field].label_names
            ):
                notes.fault(f"dataset_reader.{name}.config", "its label map is not train_reader's")
            used.append(head.field)
        for field in reader.fields.keys() - used:
            ignore_field(notes, name, reader, field)
    if not (heads and train.texts) or (model.uses_ernie and not ernie):
        return None

    texts, settings = train.texts[: model.texts], _settings(notes, config, model, heads)
    first = train.fields[texts[0]]
    vocab_size = ernie.vocab_size if ernie else settings.get("vocab_size") or config.vocab_size
    if not (vocab_size := vocab_size or (first.tokenizer and first.tokenizer.vocabulary.size)):
        notes.fault("model.vocab_size", "this key is required, because the text has no vocabulary")
        return None
    if first.config.padding_id >= vocab_size:
        place = f"dataset_reader.train_reader.fields[{train.names.index(texts[0])}].padding_id"
        notes.fault(place, f"the embedding has only {vocab_size} rows")
    if ernie and ernie.use_sent_id and _segments(ernie) == 1 and first.specials == 3:
        notes.fault("model.embedding.config_path", "this ERNIE has one segment type, and a pair needs two")
    return Design(
        type=config.type,
        settings=settings,
        texts=texts,
        heads=heads,
        vocab_size=vocab_size,
        pad_id=first.config.padding_id,
        specials=first.specials,
        vocabularies={text: vocabulary_digest(train.fields[text]) for text in texts},
        ernie=transformer_config(ernie, first.first_position) if ernie else None,
        pooler=not ernie or ernie.has_pooler,
    )


def with_dropout(design: Design, rate: float) -> Design:
    ernie = design.ernie and replace(design.ernie, dropout=rate, attention_dropout=rate)
    return replace(design, ernie=ernie, dropout=rate)


def vocabulary_digest(field: FieldReader) -> str:
    return digest_of(field.tokenizer.vocabulary.ids) if field.tokenizer else ""


def _label_fields(
    notes: ConfigNotes, name: str, reader: BasicDataSetReader, model: type[WenxinNetwork]
) -> list[str]:
    found = [
        field
        for field, each in reader.fields.items()
        if each.role in model.learns and not _IDENTIFIER.fullmatch(field)
    ]
    for field in found:
        if np.issubdtype(reader.fields[field].dtype, np.floating):
            place = f"dataset_reader.{name}.fields[{reader.names.index(field)}].data_type"
            notes.fault(place, "a label is a whole number; use int, or turn join_calculation off")
    return found


def _text_fields(
    notes: ConfigNotes, name: str, reader: BasicDataSetReader, model: type[WenxinNetwork], count: int
) -> list[str]:
    path, texts = f"dataset_reader.{name}.fields", reader.texts[:count]
    if len(texts) < count:
        notes.fault(path, f"{model.__name__} needs {count} text field(s) here, and there are {len(texts)}")
    for text in texts:
        field, place = reader.fields[text], f"{path}[{reader.names.index(text)}].reader.type"
        paired = isinstance(field, ErnieClassificationFieldReader)
        if model.uses_ernie and field.embedding_type != EmbeddingType.ERNIE_EMBEDDING:
            notes.fault(place, f"{model.__name__} needs [CLS] and [SEP]; use ErnieTextFieldReader")
        elif model.joined_pair and not paired:
            notes.fault(place, f"{model.__name__} reads a joined pair; use ErnieClassificationFieldReader")
        elif paired and count > 1:
            notes.fault(place, f"{model.__name__} reads its texts apart; use ErnieTextFieldReader")
        elif paired:
            return list(reader.texts)
    return texts


def _head(
    notes: ConfigNotes, config: ModelConfig, field: FieldReader, model: type[WenxinNetwork], *, alone: bool
) -> HeadDesign:
    kind: HeadKind = model.learns[field.role]
    vocabulary = field.tokenizer.vocabulary if field.tokenizer else None
    if field.role == "tags":
        vocabulary = WenxinVocabulary(field.config.vocab_path)
        with notes.faults_at("model.vocab_path"):
            if alone and config.vocab_path and WenxinVocabulary(config.vocab_path).ids != vocabulary.ids:
                notes.fault("model.vocab_path", f"its tags are not those of {vocabulary.path}")
    own = (
        field.config.num_labels if kind == "labels" or "num_labels" in field.config.model_fields_set else None
    )
    if alone and own and config.num_labels not in (None, own):
        owner = "the reader's label map" if kind == "triples" else f"field {field.config.name}"
        notes.fault("model.num_labels", f"it differs from the num_labels of {owner}, {own}")
    listed = vocabulary.size if vocabulary else None
    outputs = own or (config.num_labels if alone else None) or listed or config.num_labels or 2
    if kind == "text":
        outputs = max(listed or outputs, END_ID + 1)
    named = vocabulary.tokens if vocabulary else field.label_names
    names = [named.get(index, str(index)) for index in range(outputs)] if named or kind == "text" else []
    return HeadDesign(field=field.config.name, kind=kind, outputs=outputs, names=names)


def _settings(
    notes: ConfigNotes, config: ModelConfig, model: type[WenxinNetwork], heads: list[HeadDesign]
) -> dict[str, Any]:
    given = config.model_dump(exclude_unset=True)
    unread = {key for key in _SIZE_KEYS if key != "vocab_size" or model.uses_ernie} - model.defaults.keys()
    if heads[0].kind == "ranking" or config.num_labels not in [head.outputs for head in heads]:
        unread.add("num_labels")
    if heads[0].kind not in ("tags", "crf") or len(heads) > 1:
        unread.add("vocab_path")
    notes.ignore("model", config, sorted(unread), _NOT_READ)
    for key in model.defaults:
        notes.ignored.pop(f"model.{key}", None)
    return {key: given.get(key, default) for key, default in model.defaults.items()}


def _segments(ernie: ErnieConfig) -> int:
    return ernie.sent_type_vocab_size or ernie.type_vocab_size


def transformer_config(ernie: ErnieConfig, first_position: int) -> TransformerConfig:
    return TransformerConfig(
        vocab_size=ernie.vocab_size,
        width=ernie.hidden_size,
        layers=ernie.num_hidden_layers,
        heads=ernie.num_attention_heads,
        inner_width=ernie.intermediate_size or 4 * ernie.hidden_size,
        positions=ernie.max_position_embeddings,
        first_position=first_position,
        segments=_segments(ernie) if ernie.use_sent_id else 0,
        tasks=ernie.task_type_vocab_size if ernie.use_task_id else 0,
        activation=ernie.hidden_act,
        epsilon=1e-5,  # fixed in Wenxin's code
        init_deviation=ernie.initializer_range,
        dropout=ernie.hidden_dropout_prob,
        attention_dropout=ernie.attention_probs_dropout_prob,
    )
