"""Cutting and joining every row of a chunk at once."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from datasets_cache import Ragged

if TYPE_CHECKING:
    from wenxin_x.data.tokenizers.base import Template

Numbers: TypeAlias = NDArray[Any]


def ranges(starts: Numbers, lengths: Numbers) -> Numbers:
    """Concatenate `arange(start, start + length)` for each pair."""
    ends = np.cumsum(lengths)
    positions: Numbers = np.repeat(starts - ends + lengths, lengths) + np.arange(lengths.sum())
    return positions


def slices(values: Numbers, starts: Numbers, lengths: Numbers) -> Ragged:
    return Ragged.from_lengths(values[ranges(starts, lengths)], lengths)


def cut(rows: Ragged, lengths: Numbers, side: str = "right") -> Ragged:
    """Shorten each row to its length, dropping tokens from the given side."""
    if lengths.sum() == len(rows.values):
        return rows
    return slices(rows.values, rows.offsets[:-1] if side == "right" else rows.offsets[1:] - lengths, lengths)


def never_empty(rows: Ragged, filler: int) -> Ragged:
    lengths = rows.lengths
    if lengths.all():
        return rows
    values = np.insert(rows.values, rows.offsets[:-1][lengths == 0], filler)
    return Ragged.from_lengths(values, np.maximum(lengths, 1))


class TokenPlaces:
    """Where each text's tokens fall once a template's special tokens are around them."""

    def __init__(self, template: "Template", lengths: Sequence[Numbers]) -> None:
        self._template = template
        self._offsets = np.concatenate([[0], np.cumsum(sum(lengths) + template.size)])
        self._special_starts: list[Numbers] = []
        self._text_positions: list[Numbers] = []
        position = self._offsets[:-1]
        for number, specials in enumerate(template.specials):
            self._special_starts.append(position)
            if number < len(lengths):
                self._text_positions.append(ranges(position + len(specials), lengths[number]))
                position = position + len(specials) + lengths[number]

    def _fill(self, specials: Sequence[Sequence[int]], texts: Sequence[Numbers | int]) -> Ragged:
        values = np.empty(self._offsets[-1], np.int32)
        for starts, run in zip(self._special_starts, specials, strict=True):
            for step, value in enumerate(run):
                values[starts + step] = value
        for positions, text in zip(self._text_positions, texts, strict=True):
            values[positions] = text
        return Ragged(values, self._offsets)

    def ids(self, *texts: Ragged) -> Ragged:
        return self._fill(self._template.specials, [text.values for text in texts])

    def type_ids(self) -> Ragged:
        return self._fill(self._template.special_types, self._template.text_types)

    def along_last_text(self, values: Numbers, elsewhere: int) -> Ragged:
        """Return a column with one value for each token of the last text."""
        column = np.full(self._offsets[-1], elsewhere, np.int32)
        column[self._text_positions[-1]] = values
        return Ragged(column, self._offsets)


def windows(lengths: Numbers, room: Numbers | int, step: int) -> tuple[Numbers, Numbers, Numbers]:
    """Return each window's row, first token and length. With `step <= room` they cover every token."""
    counts = 1 + -(-np.maximum(lengths - room, 0) // step)
    row = np.repeat(np.arange(len(lengths)), counts)
    first = ranges(np.zeros_like(counts), counts) * step
    return row, first, np.minimum(lengths[row] - first, np.broadcast_to(room, lengths.shape)[row])
