"""The two fields that `IEReader` makes of each row: its text, and the tags of its triples."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, ClassVar, NamedTuple

import numpy as np

from datasets_cache import Ragged
from wenxin_x.wenxin.constants import EmbeddingType, InstanceName
from wenxin_x.wenxin.extraction.tags import INSIDE, OUTSIDE, flatten, tag_grid
from wenxin_x.wenxin.fields import IDS, SEGMENTS, Array, ErnieTextFieldReader, FieldReader
from wenxin_x.wenxin.schema import FieldConfig

ROLES = {"subject": "S", "object": "O"}

_WORD = re.compile(r"[0-9A-Za-z]+|\S")
_WORDS_REMEMBERED = 1 << 16
_FARTHEST = 4  # the distance at which relative positions stop differing


class Piece(NamedTuple):
    """A token. Its offsets are its whole word's."""

    id: int
    start: int
    end: int
    opens_word: bool


class OffsetTextReader(ErnieTextFieldReader):
    """Tokenises word by word, so that every token has a place in the text."""

    array_names: ClassVar[tuple[str, ...]] = (
        *(IDS, SEGMENTS, InstanceName.POS_IDS, InstanceName.REL_POS_IDS, InstanceName.DEEP_IDS),
        *(InstanceName.TASK_IDS, InstanceName.MASK_IDS, InstanceName.BEG_IDS, InstanceName.END_IDS),
        InstanceName.SEQ_LENS,
    )
    field_length = len(array_names)

    def _set_up(self) -> None:
        super()._set_up()
        self._word_ids = lru_cache(_WORDS_REMEMBERED)(super().to_ids)

    def _all_pieces(self, text: str) -> Iterator[Piece]:
        for word in _WORD.finditer(text):
            for number, index in enumerate(self._word_ids(word[0])):
                yield Piece(index, word.start(), word.end(), number == 0)

    def to_ids(self, cell: str) -> list[Any]:
        return [piece.id for piece in self._all_pieces(cell)]

    def pieces(self, text: str) -> list[Piece]:
        """Return the tokens that the model sees. [CLS] and [SEP] start at -1 and end at 0."""
        kept = islice(self._all_pieces(text), self.config.max_seq_len - self.specials)
        return [Piece(self._first, -1, 0, False), *kept, Piece(self._last, -1, 0, False)]

    def columns(self, cell: str) -> Mapping[str, Sequence[float]]:
        ids, starts, ends, _ = zip(*self.pieces(cell), strict=True)
        return {IDS: ids, InstanceName.BEG_IDS: starts, InstanceName.END_IDS: [end - 1 for end in ends]}

    def _array(self, name: str, columns: Mapping[str, Ragged]) -> Array:
        places = np.arange(columns[IDS].lengths.max(), dtype=np.int64)
        if name == InstanceName.REL_POS_IDS:
            distances: Array = np.clip(places - places[:, None], -_FARTHEST, _FARTHEST) + _FARTHEST
            return distances[:, :, None]
        if name == InstanceName.DEEP_IDS:
            return np.zeros((len(columns[IDS]), len(places), 1), np.int64)
        return super()._array(name, columns)


def fits(triple: Mapping[str, Any], text: str) -> bool:
    return all(0 <= triple[role][0] < triple[role][1] <= len(text) for role in ROLES)


class TripleTagReader(FieldReader):
    """Its cell is the text and its triples, as a JSON array."""

    role = "triples"
    embedding_type = EmbeddingType.NONE_EMBEDDING
    array_names = (IDS,)
    field_length = len(array_names)

    def __init__(self, config: FieldConfig, text: OffsetTextReader, names: Mapping[int, str]) -> None:
        super().__init__(config)
        self.label_names, self._text = names, text
        self._ids = {name: index for index, name in names.items()}

    def encode(self, cell: str) -> Sequence[float]:
        text, triples = json.loads(cell)
        pieces = self._text.pieces(text)
        tags: list[set[int]] = [set() for _ in pieces]
        for triple in triples:
            for role, mark in ROLES.items():
                if (begin := self._ids.get(f"B-{triple['predicate']}@{mark}")) is None:
                    raise ValueError(f"the predicate {triple['predicate'][:40]!r} is not in label_map_config")
                start, end = triple[role]
                for piece, found in zip(pieces, tags, strict=True) if fits(triple, text) else ():
                    if piece.start == start:
                        found.add(begin if piece.opens_word else INSIDE)
                    elif start < piece.start and piece.end <= end:
                        found.add(INSIDE)
        return flatten(tags)

    def pad(self, columns: Mapping[str, Ragged]) -> list[Array]:
        """Return [rows, longest, num_labels], with O at the padding."""
        stored, width = columns[IDS], self.config.num_labels
        rows = [tag_grid(stored.row(number), width) for number in range(len(stored))]
        grid = np.zeros((len(rows), max(map(len, rows)), width), np.float32)
        grid[:, :, OUTSIDE] = 1
        for padded, row in zip(grid, rows, strict=True):
            padded[: len(row)] = row
        return [grid]
