"""Field readers: each turns one column's cells into numbers, and a batch of those into padded arrays."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from datasets_cache import Ragged
from wenxin_x.errors import ConfigError
from wenxin_x.wenxin.constants import EmbeddingType, FieldLength, InstanceName, MaxTruncation
from wenxin_x.wenxin.registry import Component, find, register
from wenxin_x.wenxin.schema import FieldConfig
from wenxin_x.wenxin.tokenizers import Tokenizer

# What a built-in model does with the field: reads it, learns it, or neither.
Role: TypeAlias = Literal["text", "label", "labels", "tags", "triples", "target", "numbers"]
Array: TypeAlias = NDArray[Any]
Item = TypeVar("Item")

IDS, SEGMENTS = InstanceName.SRC_IDS, InstanceName.SENTENCE_IDS


def truncate(tokens: Sequence[Item], limit: int, truncation_type: int) -> list[Item]:
    """Cut exactly as Wenxin does, which keeps one token fewer than it could for KEEP_BOTH_HEAD_TAIL."""
    if len(tokens) <= limit:
        return list(tokens)
    if truncation_type == MaxTruncation.KEEP_TAIL:
        return [*tokens[: limit - 1], tokens[-1]]
    if truncation_type == MaxTruncation.KEEP_BOTH_HEAD_TAIL:
        return [tokens[0], *tokens[1 : limit - 2], tokens[-1]]
    return list(tokens[:limit])


def numbers(items: Sequence[str], dtype: type[np.number[Any]]) -> list[Any]:
    whole = np.issubdtype(dtype, np.integer)
    try:
        with np.errstate(over="ignore"):
            values = np.array(list(map(int if whole else float, items)), dtype)
    except (ValueError, OverflowError):
        values = None
    if values is None or not np.isfinite(values).all():
        raise ValueError(
            f"expected {'whole numbers' if whole else 'numbers'}, found {' '.join(items)[:40]!r}"
        )
    return list(values.tolist())


class FieldReader(Component):
    """Reads text. A subclass overrides `encode`; `config` holds the field's keys as attributes."""

    kind = "field reader"
    role: ClassVar[Role] = "text"
    embedding_type: ClassVar[EmbeddingType] = EmbeddingType.FLUID_EMBEDDING
    array_names: ClassVar[tuple[str, ...]] = (IDS, InstanceName.MASK_IDS, InstanceName.SEQ_LENS)
    field_length: ClassVar[int] = FieldLength.CUSTOM_TEXT_FIELD
    specials: ClassVar[int] = 0  # tokens that it adds, which count towards max_seq_len
    first_position: ClassVar[int] = 0
    unused: ClassVar[tuple[str, ...]] = ("num_labels", "data_type")  # keys of the field
    dtype: type[np.number[Any]] = np.int32  # as stored; whole numbers are yielded as int64
    label_names: Mapping[int, str] = {}  # by id, where they come from no vocabulary

    def __init__(self, config: FieldConfig) -> None:
        self.config = config
        self.tokenizer: Tokenizer | None = None
        if config.max_seq_len <= self.specials:
            raise ConfigError(f"max_seq_len leaves no room for text.\nFix: use {self.specials + 1} or more.")
        if config.need_convert and config.vocab_path:
            given = config.tokenizer
            self.tokenizer = (
                find(Tokenizer.kind, given.type)(
                    config.vocab_path, given.split_char, given.unk_token, given.params
                )
                if given
                else Tokenizer(config.vocab_path)
            )
        self._set_up()

    def _set_up(self) -> None:
        if self.config.need_convert and not self.tokenizer:
            raise ConfigError(
                "there is no vocab_path to convert the text with.\n"
                "Fix: give one, or turn need_convert off if the column holds ids."
            )
        if self.tokenizer and self.tokenizer.vocabulary.unk_id is None and self.role == "text":
            self.tokenizer.vocabulary.require(self.tokenizer.unk_token)

    def to_ids(self, cell: str) -> list[Any]:
        """Tokenise the cell and look it up, or without a vocabulary read its numbers. Nothing is cut."""
        if self.tokenizer is None:
            return numbers(cell.split(), self.dtype)
        return self.tokenizer.convert_tokens_to_ids(self.tokenizer.tokenize(cell))

    def truncate(self, ids: Sequence[Item]) -> list[Item]:
        return truncate(ids, self.config.max_seq_len - self.specials, self.config.truncation_type)

    def encode(self, cell: str) -> Sequence[float]:
        """Return the cell's unpadded `src_ids`. A ValueError is reported with the file and the line."""
        return self.truncate(self.to_ids(cell))

    def columns(self, cell: str) -> Mapping[str, Sequence[float]]:
        """Return all that is stored of a cell. The other arrays follow from it."""
        return {IDS: self.encode(cell)}

    def uncut_length(self, texts: Sequence[str]) -> int:
        return sum(len(self.to_ids(text)) for text in texts) + self.specials

    def count_unknown(self, cells: Sequence[str], ids: Ragged) -> int:
        assert self.tokenizer is not None
        return int(np.count_nonzero(ids.values == self.tokenizer.vocabulary.unk_id))

    def stack(self, rows: Sequence[Mapping[str, Sequence[float]]]) -> dict[str, Ragged]:
        return {name: Ragged.from_lists([row[name] for row in rows], self.dtype) for name in rows[0]}

    def pad(self, columns: Mapping[str, Ragged]) -> list[Array]:
        """Return a batch's arrays, in the order of `array_names`."""
        return [self._array(name, columns) for name in self.array_names]

    def _array(self, name: str, columns: Mapping[str, Ragged]) -> Array:
        lengths = columns[IDS].lengths
        places = np.arange(lengths.max())
        real = places < lengths[:, None]
        if name == InstanceName.SEQ_LENS:
            return lengths
        if name == InstanceName.MASK_IDS:
            return real.astype(np.float32)
        if name in columns:
            padded = columns[name].padded(self.config.padding_id)
            return padded if padded.dtype.kind == "f" else padded.astype(np.int64)
        values = places + self.first_position if name == InstanceName.POS_IDS else 0
        return np.where(real, values, self.config.padding_id).astype(np.int64)

    def convert_texts_to_ids(self, batch_text: Sequence[str]) -> list[Array]:
        return self.pad(self.stack([self.columns(cell) for cell in batch_text]))

    def get_field_length(self) -> int:
        return self.field_length


@register
class CustomTextFieldReader(FieldReader):
    """Ids, a mask and lengths, with no special tokens."""


@register
class TextFieldReader(FieldReader):
    array_names = (IDS, InstanceName.SEQ_LENS)
    field_length = FieldLength.BASIC_TEXT_FIELD


@register
class ErnieTextFieldReader(FieldReader):
    """[CLS] text [SEP]."""

    embedding_type = EmbeddingType.ERNIE_EMBEDDING
    array_names: ClassVar[tuple[str, ...]] = (
        IDS,
        SEGMENTS,
        InstanceName.POS_IDS,
        InstanceName.MASK_IDS,
        InstanceName.TASK_IDS,
        InstanceName.SEQ_LENS,
    )
    field_length = FieldLength.ERNIE_TEXT_FIELD
    specials = 2

    def _set_up(self) -> None:
        super()._set_up()
        if not self.config.vocab_path:
            raise ConfigError("there is no vocab_path.\nFix: give one; it holds the ids of [CLS] and [SEP].")
        vocabulary = (self.tokenizer or Tokenizer(self.config.vocab_path)).vocabulary
        self._first, self._last = vocabulary.require("[CLS]"), vocabulary.require("[SEP]")

    def encode(self, cell: str) -> Sequence[float]:
        return [self._first, *super().encode(cell), self._last]


@register
class ErnieTextFieldReaderForMultilingual(ErnieTextFieldReader):
    first_position = 2


@register
class ErnieClassificationFieldReader(ErnieTextFieldReader):
    """[CLS] a [SEP] b [SEP]. Its cell is the two texts with a tab between them."""

    specials = 3
    unused = (*FieldReader.unused, "truncation_type")

    def columns(self, cell: str) -> Mapping[str, Sequence[float]]:
        first, tab, second = cell.partition("\t")
        if not tab:
            raise ValueError("ErnieClassificationFieldReader needs two texts, with a tab between them")
        a, b = self.to_ids(first), self.to_ids(second)
        for _ in range(len(a) + len(b) + self.specials - self.config.max_seq_len):
            (a if len(a) > len(b) else b).pop()
        return {
            IDS: [self._first, *a, self._last, *b, self._last],
            SEGMENTS: [0] * (len(a) + 2) + [1] * (len(b) + 1),
        }
