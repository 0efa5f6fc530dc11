"""What a pass over a reader's files found, and the warnings about it."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from wenxin_x.errors import WenxinXWarning
from wenxin_x.wenxin.fields import FieldReader

_MOST_UNKNOWN = 0.5  # of a field's tokens; a small vocabulary alone stays under it


@dataclass
class Tally:
    file_rows: list[int] = field(default_factory=list)
    skipped: int = 0
    first_skipped: list[Sequence[int]] = field(default_factory=list)  # file, line, number of columns
    empty: int = 0
    first_empty: Sequence[int] = ()  # file, line
    tokens: dict[str, int] = field(default_factory=dict)  # by field
    unknown: dict[str, int] = field(default_factory=dict)
    remarks: dict[str, list[int]] = field(default_factory=dict)  # how many, and the first's file and line

    def skipped_rows(self, files: Sequence[Path]) -> str:
        return "".join(f"\n  {files[file]}:{line}: found {count}" for file, line, count in self.first_skipped)

    def warn_of_rows(self, place: str, files: Sequence[Path], layout: str) -> None:
        if self.skipped:
            rows = self.skipped + sum(self.file_rows)
            _warn(
                f"{place}: {self.skipped:,} of {rows:,} rows were skipped, because they do not have "
                f"{layout}:{self.skipped_rows(files)}"
            )
        if self.empty:
            file, line = self.first_empty
            _warn(f"{self.empty:,} row(s) have an empty text, and are kept; first {files[file]}:{line}.")
        for remark, (count, file, line) in self.remarks.items():
            _warn(f"{count:,} {remark}; first {files[file]}:{line}.")

    def warn_of_tokens(self, place: str, fields: Mapping[str, FieldReader]) -> None:
        for name, tokens in self.tokens.items():
            reader, unknown = fields[name], self.unknown[name]
            if reader.role not in ("text", "target"):
                if unknown:
                    assert reader.tokenizer is not None
                    _warn(
                        f"{place}: {unknown:,} value(s) of {name} are not in {reader.config.vocab_path}, and "
                        f"count as {reader.tokenizer.unk_token}."
                    )
            elif unknown > _MOST_UNKNOWN * tokens:
                _warn(
                    f"{place}: {unknown / max(tokens, 1):.0%} of the tokens of {name} are "
                    f"unknown to {reader.config.vocab_path}. Check the vocabulary, and "
                    "for CustomTokenizer that the text is already segmented into words."
                )


def _warn(message: str) -> None:
    warnings.warn(message, WenxinXWarning, stacklevel=4)
