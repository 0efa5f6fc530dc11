"""Reads word vectors in word2vec's text format, which is also GloVe's and fastText's."""

import re
import warnings
from collections.abc import Container, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wenxin_x.data.formats.first_row import NUMBERS
from wenxin_x.data.formats.options import shown
from wenxin_x.data.formats.text import read_lines
from wenxin_x.errors import DataError, WenxinXWarning

_HEADER = re.compile(r"([0-9]{1,12}) +([0-9]{1,9})")
_FIX = "Fix: give UTF-8 text in which each line is a word and its numbers, with spaces between them."


class WordVectors(NamedTuple):
    rows: dict[str, int]  # in the file's order
    table: NDArray[np.float32]  # [words, width]

    def row_of(self, word: str) -> int | None:
        """Many files hold only lower case."""
        return self.rows.get(word, self.rows.get(word.lower()))


def read_vectors(path: Path, wanted: Container[str], *, leading: int = 0) -> WordVectors:
    """Stream the file, and keep the words in `wanted` and its `leading` ones. A word's first line counts."""
    lines = _filled_lines(path)
    number, first = next(lines, (1, ""))
    if header := _HEADER.fullmatch(first):
        width = int(header[2])
    else:
        width, lines = first.count(" "), chain([(number, first)], lines)
    if not width:
        raise DataError(f"{path}:{number}: expected word vectors, found {shown(first)}.\n{_FIX}")
    kept: dict[str, NDArray[np.float32]] = {}
    count = 0
    for count, (number, line) in enumerate(lines, 1):
        word, _, numbers = line.partition(" ")
        if (found := line.count(" ")) != width:
            word = line.rsplit(" ", width)[0]  # GloVe has a few words that hold spaces
            numbers = line[len(word) + 1 :]
            if found < width or NUMBERS.fullmatch(word.rpartition(" ")[2]):
                raise DataError(f"{path}:{number}: expected {width} numbers, found {found}.\n{_FIX}")
        if count == 1 or (word not in kept and (word in wanted or count <= leading)):
            vector = _parsed(numbers, f"{path}:{number}")  # the first shows whether these are vectors at all
            if word in wanted or leading:
                kept[word] = vector
    if not count:
        raise DataError(f"{path}: it has a header and no vectors.\n{_FIX}")
    if header and count < int(header[1]):
        message = (
            f"{path} has {count:,} vectors, and its header says {int(header[1]):,}. It may be cut short."
        )
        warnings.warn(message, WenxinXWarning, stacklevel=2)
    table = np.array(list(kept.values()), np.float32).reshape(len(kept), width)
    return WordVectors({word: row for row, word in enumerate(kept)}, table)


def _filled_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Only spaces and tabs separate: Chinese files have a vector for the ideographic space."""
    try:
        for number, line in enumerate(read_lines(path, "utf-8", keep_marks=True), 1):
            if line := line.replace("\t", " ").rstrip(" "):
                yield number, re.sub("  +", " ", line) if "  " in line else line
    except DataError as error:
        if not isinstance(error.__cause__, UnicodeError):
            raise
        cause = str(error).partition("\nFix:")[0]  # --encoding is the data's, and no help here
        raise DataError(f"{cause} Binary word2vec files are not read.\n{_FIX}") from error


def _parsed(numbers: str, place: str) -> NDArray[np.float32]:
    try:
        with np.errstate(over="ignore"):
            vector = np.array(numbers.split(" "), np.float32)
    except ValueError:
        vector = None
    if vector is None or not np.isfinite(vector).all():
        raise DataError(f"{place}: expected finite numbers after the word, found {shown(numbers)}.\n{_FIX}")
    return vector
