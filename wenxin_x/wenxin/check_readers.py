"""Builds a config's readers, and notes which of their keys do nothing."""

import codecs
import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from wenxin_x.errors import ConfigError
from wenxin_x.wenxin.config_notes import ConfigNotes
from wenxin_x.wenxin.fields import FieldReader
from wenxin_x.wenxin.readers import BasicDataSetReader
from wenxin_x.wenxin.registry import find, is_built_in
from wenxin_x.wenxin.schema import FieldConfig, ReaderConfig
from wenxin_x.wenxin.syntax import read_config, without_nulls

ConfigSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

_FIELD_KEYS = FieldConfig.model_fields.keys() - {"name", "join_calculation"}


def open_config(source: ConfigSource) -> tuple[dict[str, Any], ConfigNotes]:
    """Return a copy of the config's content, and a place for what is found in it."""
    origin = "The config" if isinstance(source, Mapping) else os.fspath(source)
    raw = without_nulls(
        dict(source) if isinstance(source, Mapping) else read_config(Path(source).expanduser())
    )
    return raw, ConfigNotes(origin)


def subsection(raw: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    """Return the object at a path, or an empty one; the schema reports what is wrong with it."""
    found: Any = raw
    for key in keys:
        found = found.get(key) if isinstance(found, dict) else None
    return found if isinstance(found, dict) else {}


def open_reader(
    config: ConfigSource, name: str = "train_reader", *, encoding: str = "utf-8"
) -> BasicDataSetReader:
    """Return one of a config's readers. The config is a file or a dict, and needs no other section."""
    raw, notes = open_config(config)
    reader = build_reader(notes, raw, name, encoding)
    notes.raise_faults()
    assert reader is not None
    return reader


def build_reader(
    notes: ConfigNotes, raw: Mapping[str, Any], name: str, encoding: str
) -> BasicDataSetReader | None:
    try:
        "".encode(codecs.lookup(encoding).name)
    except LookupError:
        raise ConfigError(f"Unknown encoding {encoding!r}.\nFix: use a name such as utf-8 or gbk.") from None
    path = f"dataset_reader.{name}"
    section = notes.parse(ReaderConfig, subsection(raw, "dataset_reader").get(name), path)
    if section is None:
        return None
    kind: type[BasicDataSetReader] = find(BasicDataSetReader.kind, section.type)
    build = _with_own_fields if kind.params_type else _with_listed_fields
    if reader := build(notes, kind, section, path, encoding):
        reader.predicting = name == "predict_reader"
    return reader


def _with_own_fields(
    notes: ConfigNotes, kind: type[BasicDataSetReader], section: ReaderConfig, path: str, encoding: str
) -> BasicDataSetReader | None:
    assert kind.params_type is not None
    notes.ignore(path, section, ["fields"] * bool(section.fields), _NOT_READ)
    place = f"{path}.config.extra_params"
    if params := notes.parse(kind.params_type, section.config.extra_params, place):
        with notes.faults_at(place):
            fields = kind.own_fields(params)
            listed = section.model_copy(update={"fields": [field.config for field in fields.values()]})
            reader = kind(listed, fields, encoding)
            reader.params = params
            return reader
    return None


def _with_listed_fields(
    notes: ConfigNotes, kind: type[BasicDataSetReader], section: ReaderConfig, path: str, encoding: str
) -> BasicDataSetReader | None:
    fields, counts = {}, Counter(field.name for field in section.fields)
    for index, field in enumerate(section.fields):
        place = f"{path}.fields[{index}]"
        if counts[field.name] > 1:
            notes.fault(f"{place}.name", f"two fields are called {field.name}")
        elif field.join_calculation:
            with notes.faults_at(place):
                fields[field.name] = _build_field(notes, field, place)
        else:
            notes.ignore(place, field, sorted(_FIELD_KEYS), "join_calculation is off")
    if not any(field.join_calculation for field in section.fields):
        notes.fault(f"{path}.fields", "no field has join_calculation on")
    elif len(fields) == sum(field.join_calculation for field in section.fields):
        with notes.faults_at(path):
            reader = kind(section, fields, encoding)
            if is_built_in(type(reader)):
                reader.note_idle_keys(notes, path)
            return reader
    return None


_NOT_READ = "not read by this type of reader or tokenizer"


def _build_field(notes: ConfigNotes, config: FieldConfig, path: str) -> FieldReader:
    kind = find(FieldReader.kind, config.reader.type)
    notes.ignore(
        path, config, ["embedding"], "only a word model's training texts use it, with use_reader_emb"
    )
    field: FieldReader = kind(config)
    if is_built_in(type(field)):
        notes.ignore(path, config, [*field.unused, "extra_params"], _NOT_READ)
    if field.tokenizer is None and field.specials < 2:  # the others look up their special tokens
        given = [key for key in ("tokenizer", "vocab_path") if getattr(config, key)]
        notes.ignore(path, config, given, "the column holds numbers")
    if field.tokenizer and config.tokenizer and is_built_in(type(field.tokenizer)):
        notes.ignore(f"{path}.tokenizer", config.tokenizer, field.tokenizer.unused, _NOT_READ)
        unknown = [key for key in config.tokenizer.params if key not in field.tokenizer.defaults]
        notes.ignore(f"{path}.tokenizer.params", config.tokenizer.params, unknown, _NOT_READ)
    return field


def ignore_field(notes: ConfigNotes, name: str, reader: BasicDataSetReader, field: str) -> None:
    path = f"dataset_reader.{name}.fields[{reader.names.index(field)}]"
    if not reader.params_type:
        notes.ignore_all(path, "a column that the model does not use")


def ignore_padding(notes: ConfigNotes, name: str, reader: BasicDataSetReader, pad_id: int) -> None:
    for field in () if reader.params_type else reader.fields.values():
        if field.role != "text" or field.config.padding_id != pad_id:
            path = f"dataset_reader.{name}.fields[{reader.names.index(field.config.name)}]"
            notes.ignore(path, field.config, ["padding_id"], "the model pads as its first training text does")
