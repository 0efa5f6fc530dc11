"""The field readers for labels, tags, targets and plain numbers."""

from collections.abc import Mapping, Sequence

import numpy as np

from datasets_cache import Ragged
from wenxin_x.errors import ConfigError
from wenxin_x.wenxin.constants import DataShape, EmbeddingType, FieldLength, InstanceName
from wenxin_x.wenxin.fields import IDS, Array, FieldReader
from wenxin_x.wenxin.registry import register
from wenxin_x.wenxin.tokenizers import Tokenizer

START_ID, END_ID = 4, 5  # of a generated text; fixed, whatever the vocabulary holds there
_CUTTING = ("max_seq_len", "truncation_type", "padding_id")


class _NumberReader(FieldReader):
    """Its cells are numbers, unless there is a vocabulary to look them up in."""

    embedding_type = EmbeddingType.NONE_EMBEDDING

    def _set_up(self) -> None:
        decimals = self.config.data_type == DataShape.FLOAT and "data_type" not in self.unused
        self.dtype = np.float32 if decimals else np.int64

    def _items(self, cell: str) -> list[str]:
        separator = self.config.tokenizer.split_char if self.config.tokenizer else " "
        return [item.strip() for item in cell.split(separator) if item.strip()]

    def _values(self, items: list[str]) -> list[float]:
        return (
            [*self.tokenizer.convert_tokens_to_ids(items)] if self.tokenizer else self.to_ids(" ".join(items))
        )


@register
class ScalarFieldReader(_NumberReader):
    """The cell's first item."""

    role = "label"
    array_names = (IDS,)
    field_length = FieldLength.SINGLE_SCALAR_FIELD
    unused = _CUTTING

    def encode(self, cell: str) -> Sequence[float]:
        if not cell.strip():
            raise ValueError("the cell is empty")
        return self._values(cell.split()[:1])


@register
class ScalarArrayFieldReader(_NumberReader):
    role = "numbers"
    array_names = (IDS, InstanceName.SEQ_LENS)
    field_length = FieldLength.ARRAY_SCALAR_FIELD
    unused = ("num_labels",)

    def encode(self, cell: str) -> Sequence[float]:
        return self.truncate(self._values(self._items(cell)))


@register
class MultiLabelFieldReader(_NumberReader):
    """Stores the labels' ids, and yields a row of ones and zeros."""

    role = "labels"
    array_names = (IDS,)
    field_length = FieldLength.SINGLE_SCALAR_FIELD
    unused = (*_CUTTING, "data_type")

    def encode(self, cell: str) -> Sequence[float]:
        labels = sorted(set(self._values(self._items(cell))))
        if labels and not 0 <= labels[0] <= labels[-1] < self.config.num_labels:
            raise ValueError(f"num_labels is {self.config.num_labels}, but the labels' ids are {labels}")
        return labels

    def pad(self, columns: Mapping[str, Ragged]) -> list[Array]:
        return [multi_hot(columns[IDS], self.config.num_labels)]


def multi_hot(labels: Ragged, width: int) -> Array:
    grid = np.zeros((len(labels), width), np.float32)
    grid[np.repeat(np.arange(len(labels)), labels.lengths), labels.values] = 1
    return grid


@register("CategoricalField")
@register
class CategoricalFieldReader(_NumberReader):
    """One id for the whole cell."""

    role = "label"
    unused = (*_CUTTING, "data_type")

    def encode(self, cell: str) -> Sequence[float]:
        if len(ids := self._values([cell.strip()])) != 1:
            raise ValueError(f"expected one id, found {cell[:40]!r}")
        return ids


@register
class ErnieSeqlabelLabelFieldReader(FieldReader):
    """Tags, with the tokenizer's `unk_token` beside [CLS] and [SEP]."""

    role = "tags"
    embedding_type = EmbeddingType.NONE_EMBEDDING
    specials = 2
    unused = ("data_type",)

    def _set_up(self) -> None:
        given = self.config.tokenizer
        if not (given and self.config.vocab_path):
            raise ConfigError(
                "tags need a tokenizer and a vocab_path.\nFix: give both, with the unk_token O."
            )
        self.vocabulary = (self.tokenizer or Tokenizer(self.config.vocab_path)).vocabulary
        self._outside = self.vocabulary.require(given.unk_token)
        self._separator = given.split_char if self.tokenizer else " "

    def encode(self, cell: str) -> Sequence[float]:
        return [self._outside, *(super().encode(cell) if cell else ()), self._outside]

    def count_unknown(self, cells: Sequence[str], ids: Ragged) -> int:
        """The ids cannot tell, because the unknown tag is also a real one."""
        tags = (tag for cell in cells for tag in cell.split(self._separator))
        return sum(tag not in self.vocabulary.ids for tag in tags if tag)

    def align(self, cell: str, text: str, reader: FieldReader) -> str:
        """Return the cell with a tag for each token of `text`, given one for each word or for each token."""
        tags = [tag for tag in cell.split(self._separator) if tag]
        split = reader.config.tokenizer.split_char if reader.config.tokenizer and reader.tokenizer else " "
        words = [word for word in text.split(split) if word]
        if len(words) != len(tags):
            if len(tags) != (tokens := len(reader.to_ids(text))):
                raise ValueError(f"{len(tags)} tags, for {len(words)} words of {tokens} tokens")
            return self._separator.join(tags)
        aligned = []
        for word, tag in zip(words, tags, strict=True):
            aligned += self._spread(tag, len(reader.to_ids(word)))
        return self._separator.join(aligned)

    def _spread(self, tag: str, pieces: int) -> list[str]:
        """Tag a word's pieces so that its entity covers the same text."""
        if pieces < 2:
            return [tag] * pieces
        name = tag if self.tokenizer else self.vocabulary.tokens.get(int(tag), "")
        mark, kind = name[:1], name[1:]
        marks = ["B" if mark in "BS" else "I", *"I" * (pieces - 2), "E" if mark in "ES" else "I"]
        names = [each + kind for each in marks]
        if mark not in "BIES" or not all(each in self.vocabulary.ids for each in names):
            return [tag] * pieces
        return names if self.tokenizer else [str(self.vocabulary.ids[each]) for each in names]


@register
class GenerateLabelFieldReader(FieldReader):
    """A target text twice: as the decoder's input, and as what it should write."""

    role = "target"
    array_names = (
        InstanceName.TRAIN_LABEL_SRC_IDS,
        InstanceName.TRAIN_LABEL_MASK_IDS,
        InstanceName.TRAIN_LABEL_SEQ_LENS,
        InstanceName.INFER_LABEL_SRC_IDS,
        InstanceName.INFER_LABEL_MASK_IDS,
        InstanceName.INFER_LABEL_SEQ_LENS,
    )
    field_length = FieldLength.GENERATE_LABEL_FIELD
    specials = 1

    def encode(self, cell: str) -> Sequence[float]:
        return [*super().encode(cell), END_ID]

    def pad(self, columns: Mapping[str, Ragged]) -> list[Array]:
        written, mask, lengths = (self._array(name, columns) for name in FieldReader.array_names)
        shifted = np.column_stack([np.full(len(written), START_ID), written[:, :-1]])
        read = np.where(mask > 0, shifted, self.config.padding_id)
        return [read, mask, lengths, written[:, :, None], mask[:, :, None], lengths]
