"""All that a model is built from, resolved from a config and its fields. It is saved with the weights."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from datasets_cache import Ragged
from wenxin_x._support.files import read_json, write_json
from wenxin_x.architectures.base import Architecture, ArchitectureConfig
from wenxin_x.architectures.bert import Bert
from wenxin_x.architectures.bert.network import TransformerConfig
from wenxin_x.data.encoders.arrays import cut, never_empty
from wenxin_x.data.rows import Rows
from wenxin_x.errors import ConfigError, DataError
from wenxin_x.networks import Indices, Layout
from wenxin_x.wenxin.constants import InstanceName
from wenxin_x.wenxin.fields import IDS, SEGMENTS
from wenxin_x.wenxin.infilling.limits import row_tests, segment_ids
from wenxin_x.wenxin.readers import column_name

FORMAT_VERSION = 1
DESIGN_FILE = "wenxin_x.json"

PADDED_LENGTH = "padded_length"
AS_ORIGINAL = "as_original"  # a setting: it has the original's positions and GRU, for weights trained there
NAME = "wenxin.config"  # of the family and the architecture
TEXT_COLUMNS = ("input_ids", "pair_ids", "negative_ids")

HeadKind: TypeAlias = Literal["label", "labels", "tags", "crf", "triples", "ranking", "text", "infilling"]


@dataclass(frozen=True, kw_only=True)
class HeadDesign:
    field: str
    kind: HeadKind
    outputs: int
    names: Sequence[str] = ()  # by id, where the field has a vocabulary

    @property
    def column(self) -> str:
        return "target_ids" if self.writes_text else column_name(self.field)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.names or map(str, range(self.outputs)))

    @property
    def writes_text(self) -> bool:
        return self.kind in ("text", "infilling")

    @property
    def by_token(self) -> bool:
        return self.kind in ("tags", "crf", "triples")


@dataclass(frozen=True, kw_only=True)
class Design(ArchitectureConfig):
    kind: str = NAME
    type: str
    settings: dict[str, Any]  # the keys that the model's class declares
    texts: list[str]  # the fields that it reads to predict
    heads: list[HeadDesign]
    pad_id: int
    specials: int  # tokens that the reader adds to a text; 3 for a joined pair
    vocabularies: dict[str, str]  # a digest for each text
    ernie: TransformerConfig | None = None
    pooler: bool = True
    frozen: Sequence[str] = ()

    def save(self, folder: Path) -> None:
        stored = {name: value for name, value in asdict(self).items() if name != "kind"}
        write_json(folder / DESIGN_FILE, {"format_version": FORMAT_VERSION, **stored})

    @classmethod
    def restore(cls, *, heads: Sequence[Any], ernie: Any, **stored: Any) -> "Design":
        return cls(
            heads=[HeadDesign(**head) for head in heads], ernie=ernie and TransformerConfig(**ernie), **stored
        )

    @classmethod
    def load(cls, folder: Path) -> "Design":
        stored = read_json(folder / DESIGN_FILE, newest_version=FORMAT_VERSION)
        del stored["format_version"]
        try:
            return cls.restore(**stored)
        except (KeyError, TypeError) as error:
            raise ConfigError(
                f"{folder / DESIGN_FILE}: cannot be read ({error!r}).\nFix: restore the file from a copy."
            ) from error

    def inputs(self) -> dict[str, str | None]:
        """Return the static model's inputs in order, each with its batch column; None if it is all zeros."""
        inputs: dict[str, str | None] = {}
        for text, column in zip(self.texts, TEXT_COLUMNS, strict=False):
            inputs[column_name(text, IDS)] = column
            if self.ernie:
                inputs[column_name(text, SEGMENTS)] = "token_type_ids" if column == "input_ids" else None
                if self.ernie.tasks:
                    inputs[column_name(text, InstanceName.TASK_IDS)] = None
        return inputs

    def rows(self, columns: Rows, texts: list[str]) -> Rows:
        """Give a reader's columns the names that networks read."""
        rows = {
            column: _as_a_graph_sees(columns[column_name(text)], self.pad_id)
            for text, column in zip(texts, TEXT_COLUMNS, strict=False)
        }
        if segments := columns.get(column_name(texts[0], SEGMENTS)):
            rows["token_type_ids"] = cut(segments, rows["input_ids"].lengths)
        labelled = (head for head in self.heads if column_name(head.field) in columns)
        return rows | {head.column: columns[column_name(head.field)] for head in labelled}

    def check(self, rows: Rows, place: Callable[[int], str]) -> None:
        """Refuse the first row that the network cannot take."""
        for bad, cause, fix in self._tests(rows):
            if len(bad):
                raise DataError(f"{place(int(bad[0]))}: {cause}.\nFix: {fix}.")

    def _tests(self, rows: Mapping[str, Ragged]) -> Iterator[tuple[Indices, str, str]]:
        for ids in (rows[column] for column in TEXT_COLUMNS if column in rows):
            yield (
                _outside(ids, self.vocab_size),
                f"the text has an id outside the model's embedding of {self.vocab_size:,} rows",
                "use the model's own vocabulary, or train with a larger vocab_size",
            )
            limit = ConfigArchitecture().longest_row(self)
            if limit and self.heads[0].kind == "infilling":
                yield from row_tests(self.settings, limit, rows)
            elif limit:
                too_long = np.flatnonzero(ids.lengths > limit)
                yield too_long, f"ERNIE has positions for only {limit} tokens", f"set max_seq_len to {limit}"
        for head in (each for each in self.heads if each.column in rows):
            yield (
                _outside(rows[head.column], head.outputs),
                f"field {head.field}: this row has an id outside the model's 0 to {head.outputs - 1}",
                "correct the row, or raise num_labels",
            )
            if head.by_token and head.kind != "triples":
                yield (
                    np.flatnonzero(rows[head.column].lengths != rows["input_ids"].lengths),
                    f"field {head.field} does not have one tag for each token",
                    "give it the text's max_seq_len and truncation_type",
                )


class ConfigArchitecture(Architecture):
    """Every network that a config can name. It serves only the family of such configs."""

    config = Design.restore
    serves = ()

    def longest_row(self, config: Design) -> int | None:
        return Bert().longest_row(config.ernie) if config.ernie else None

    def segments(self, config: Design) -> int:
        if config.heads[0].kind == "infilling":
            return segment_ids(config.settings)
        return config.ernie.segments if config.ernie else 0


def _outside(ids: Ragged, size: int) -> Indices:
    return np.searchsorted(ids.offsets, np.flatnonzero((ids.values < 0) | (ids.values >= size)), "right") - 1


def _as_a_graph_sees(ids: Ragged, pad_id: int) -> Ragged:
    """A static model gets no lengths, so to it a text ends at its last id that is not the padding's."""
    ids = never_empty(ids, pad_id)
    if not (ids.values[ids.offsets[1:] - 1] == pad_id).any():
        return ids
    places = np.where(ids.values == pad_id, 0, Layout(ids.lengths).positions)
    return cut(ids, np.maximum.reduceat(places, ids.offsets[:-1]) + 1)
