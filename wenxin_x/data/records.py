"""The original examples and the dropped rows, as Arrow columns and back."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from datasets_cache import Ragged
from wenxin_x.data.examples import Example, Rejected, Turn
from wenxin_x.data.rules import DataRules

_to_json = json.JSONEncoder(ensure_ascii=False).encode


def strings(values: Sequence[str | None]) -> pa.Array:
    """`pa.array` would import pandas, which takes longer than building a small set."""
    missing = values.count(None)
    if missing == len(values):
        return pa.nulls(len(values), pa.string())
    encoded = [value.encode() if value else b"" for value in values]
    offsets = np.zeros(len(values) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, encoded), np.int32, len(values)), out=offsets[1:])
    present = np.packbits([value is not None for value in values], bitorder="little") if missing else None
    buffers = [None if part is None else pa.py_buffer(part) for part in (present, offsets, b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(values), buffers)


def json_strings(values: Sequence[Any]) -> pa.Array:
    if values.count(None) == len(values):
        return strings(values)
    return strings([None if value is None else _to_json(value) for value in values])


def _file_numbers(names: Iterable[str], files: Mapping[str, int]) -> Any:
    """Paths are no part of the key, so rows hold only their file's number."""
    return np.fromiter(map(files.__getitem__, names), np.int32)


def example_columns(
    examples: Sequence[Example], rules: DataRules, files: Mapping[str, int]
) -> dict[str, Any]:
    text, target, text_pair, file, line, ids, words, text_negative, turns = zip(*examples, strict=True)
    columns = {
        "text": strings(text),
        "text_pair": strings(text_pair),
        "text_negative": strings(text_negative),
        "target": strings(target) if rules.one_label else json_strings(target),
        "id": json_strings(ids),
        "file": _file_numbers(file, files),
        "line": np.array(line, np.int64),
    }
    if rules.writes_text:
        columns["turns"] = json_strings(turns)
    if rules.has_words:
        columns["words"] = Ragged.from_lists([list(chain.from_iterable(spans)) for spans in words])
    return columns


def restore_turns(stored: Iterable[Sequence[str]]) -> tuple[Turn, ...]:
    return tuple(Turn(*turn) for turn in stored)


def restore_examples(table: pa.Table, rules: DataRules, files: Sequence[str]) -> list[Example]:
    columns = table.to_pydict()
    words: list[Any] = [None] * len(table)
    if rules.has_words:
        words = [tuple(zip(edges[::2], edges[1::2], strict=True)) for edges in columns["words"]]
    targets = columns["target"]
    if not rules.one_label:
        targets = [stored and rules.restore_target(json.loads(stored)) for stored in targets]
    return list(
        map(
            Example,
            columns["text"],
            targets,
            columns["text_pair"],
            [files[number] for number in columns["file"]],
            columns["line"],
            [stored and json.loads(stored) for stored in columns["id"]],
            words,
            columns["text_negative"],
            [
                stored and restore_turns(json.loads(stored))
                for stored in columns.get("turns", [None] * len(table))
            ],
        )
    )


def dropped_columns(rows: Sequence[Rejected], files: Mapping[str, int]) -> dict[str, Any]:
    def printable(text: str) -> str:  # a reason may quote the very character that cannot be stored
        return text.encode(errors="backslashreplace").decode()

    return {
        "file": _file_numbers((row.file for row in rows), files),
        "line": np.array([row.line for row in rows], np.int64),
        "reason": strings([printable(row.reason) for row in rows]),
        "fix": strings([printable(row.fix) for row in rows]),
        "expected": np.array([row.expected for row in rows], np.int8),
    }


def restore_dropped(table: pa.Table, files: Sequence[str]) -> list[Rejected]:
    return [
        Rejected(files[row["file"]], row["line"], row["reason"], row["fix"], bool(row["expected"]))
        for row in table.to_pylist()
    ]
