"""Token lists for the plain tokenizers: counted from training text, or read from a user's file."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wenxin_x.errors import ConfigError, DataError


class Vocabulary:
    """Token `i` is `tokens[i]`. A token listed twice encodes to its last id, and both ids decode."""

    def __init__(self, tokens: Sequence[str], *, padding: str = "<pad>", unknown: str = "<unk>") -> None:
        self.tokens = tuple(tokens)
        self._ids = {token: index for index, token in enumerate(self.tokens)}
        self.padding = self._find_special("padding", padding, "[PAD]")
        self.unknown = self._find_special("unknown", unknown, "[UNK]")
        self.pad_id, self.unk_id = self._ids[self.padding], self._ids[self.unknown]

    def _find_special(self, role: str, token: str, bert_spelling: str) -> str:
        for candidate in (token, bert_spelling):
            if candidate in self._ids:
                return candidate
        raise ConfigError(
            f"The vocabulary has no {role} token: neither {token!r} nor {bert_spelling!r} is in it.\n"
            f"Fix: add one, or name the one it uses with {role}=."
        )

    def __len__(self) -> int:
        return len(self.tokens)

    def __contains__(self, token: object) -> bool:
        return token in self._ids

    def __getitem__(self, token: str) -> int:
        """Return the token's id, or the unknown id."""
        return self._ids.get(token, self.unk_id)

    __iter__ = None  # __getitem__ never raises, so Python's fallback iteration would not end

    def ids(self, tokens: Iterable[str]) -> NDArray[np.int32]:
        return np.fromiter(map(self._ids.get, tokens, repeat(self.unk_id)), np.int32)


def most_frequent(
    counts: Counter[str], specials: Sequence[str], *, max_size: int | None, min_freq: int | None
) -> list[str]:
    """Return the special tokens, then the others by falling count; ties go to the one seen first."""
    kept = [
        token for token, count in counts.most_common() if count >= (min_freq or 1) and token not in specials
    ]
    return [*specials, *kept[:max_size]]


def vocabulary_lines(path: Path) -> list[str]:
    try:
        content = path.read_bytes().decode("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise DataError(
            f"{path}: cannot read the vocabulary ({error}).\nFix: give a UTF-8 file with one token a line."
        ) from error
    # Only \n ends a line: real vocabularies hold U+2028 and other separators as tokens.
    return [line.removesuffix("\r") for line in content.removesuffix("\n").split("\n")]


def read_tokens(path: Path) -> list[str]:
    """Read lines of `token`, or of `token<tab>id`, into a list by id."""
    lines = vocabulary_lines(path)
    cells = [line.rpartition("\t") for line in lines]
    numbered = [bool(tab) and index.isdecimal() for _, tab, index in cells]
    if not numbered[0]:
        return lines
    if not all(numbered):
        raise DataError(
            f"{path}:{numbered.index(False) + 1}: expected a token, a tab and an id, as on line 1.\n"
            "Fix: give every line an id, or none."
        )
    return tokens_by_id([(token, int(index)) for token, _, index in cells], str(path))


def tokens_by_id(entries: Sequence[tuple[str, int]], place: str) -> list[str]:
    by_id = {index: token for token, index in entries}
    missing = next((index for index in range(len(entries)) if index not in by_id), None)
    if missing is not None:
        raise DataError(
            f"{place}: no token has the id {missing}.\n"
            f"Fix: use each id from 0 to {len(entries) - 1} exactly once."
        )
    return [by_id[index] for index in range(len(entries))]


def as_vocabulary(given: object, *, padding: str, unknown: str) -> Vocabulary:
    """Accept what users pass as `vocab`."""
    if isinstance(given, Vocabulary):
        return given
    if isinstance(given, str | Path):
        tokens = read_tokens(Path(given).expanduser())
    elif isinstance(given, Mapping):
        tokens = tokens_by_id(list(given.items()), "vocab")
    elif isinstance(given, list | tuple):
        tokens = list(given)
    else:
        raise ConfigError(
            f"vocab is a {type(given).__name__}.\n"
            "Fix: give a file's path, a list of tokens, a dict of token to id, or another data set's .vocab."
        )
    return Vocabulary(tokens, padding=padding, unknown=unknown)
