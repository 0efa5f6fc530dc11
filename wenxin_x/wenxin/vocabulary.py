"""Wenxin's vocabulary files. Unlike a data set class's, their ids may have gaps and need no special token."""

import warnings
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from wenxin_x.data.vocabulary import vocabulary_lines
from wenxin_x.errors import DataError, WenxinXWarning


class WenxinVocabulary:
    """Each line is `token`, whose id is the line's number from 0, or `token<tab>id`."""

    def __init__(self, path: str | PathLike[str], unk_token: str = "[UNK]") -> None:
        self.path = Path(path)
        self.ids: dict[str, int] = {}  # of a token that is listed twice, the last
        self.tokens: dict[int, str] = {}
        for number, line in enumerate(vocabulary_lines(self.path)):
            # Stripped whole, as Wenxin does: ids must stay what its models were trained with.
            token, *rest = line.strip().split("\t")
            if len(rest) > 1:
                message = (
                    f"{path}:{number + 1}: this line has three columns, so the vocabulary ends before it."
                )
                warnings.warn(message, WenxinXWarning, stacklevel=2)
                break
            if rest and not (rest[0].strip().isdecimal() and len(rest[0]) < 10):
                raise DataError(
                    f"{path}:{number + 1}: {rest[0]!r} is not an id.\n"
                    "Fix: write a token alone on each line, or a token, a tab and its id."
                )
            if token:
                index = int(rest[0]) if rest else number
                self.ids[token.strip()], self.tokens[index] = index, token.strip()
        if not self.ids:
            raise DataError(f"{path}: the vocabulary is empty.\nFix: give a file with one token a line.")
        self.unk_id = self.ids.get(unk_token)

    @property
    def size(self) -> int:
        """The rows that an embedding of it needs."""
        return max(self.tokens) + 1

    def convert_tokens_to_ids(self, tokens: Iterable[str]) -> list[int]:
        if self.unk_id is not None:
            return [self.ids.get(token, self.unk_id) for token in tokens]
        try:
            return [self.ids[token] for token in tokens]
        except KeyError as error:
            raise ValueError(f"{error.args[0]!r} is not in {self.path}") from None

    def require(self, token: str) -> int:
        if token not in self.ids:
            raise DataError(
                f"{self.path} lacks the token {token}.\n"
                "Fix: add it; a line holds a token alone, or a token, a tab and its id."
            )
        return self.ids[token]
