"""Tables whose rows are mappings: JSON, JSON lines, Parquet, MindRecord and Python objects."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

from wenxin_x.data.examples import Rejected
from wenxin_x.data.formats.label_cells import label_gatherer
from wenxin_x.data.formats.limits import MAX_NESTING, TOO_DEEP, Nesting, check_columns
from wenxin_x.data.formats.options import ROLES, ReadOptions, Rows, find_columns, shown
from wenxin_x.data.formats.text import (
    BLANK,
    BLOCK_BYTES,
    MAX_ROW_CHARACTERS,
    read_blocks,
    read_lines,
    too_large,
)
from wenxin_x.data.formats.values import is_message_list
from wenxin_x.errors import DataError

Records: TypeAlias = Iterable[tuple[int, Any] | Rejected]

_HEAD_RECORDS = 20
_FIELD_DEPTH = 4
_FLATTEN = "flatten the records; examples need only a few levels."


class TypedFraction(str):
    """A JSON number with a point, as typed: the label 1.50 is not the label 1.5."""

    __slots__ = ()


_DECODER = json.JSONDecoder(parse_float=TypedFraction, strict=False)


def record_rows(records: Records, options: ReadOptions, file: str) -> Rows:
    """Pick each role's field. The first records say which fields there are."""
    stream = iter(records)
    head = list(islice(stream, _HEAD_RECORDS))
    mappings = [item[1] for item in head if not isinstance(item, Rejected) and isinstance(item[1], Mapping)]
    names = list(dict.fromkeys(name for record in mappings for name in record))
    check_columns(len(names), file)
    inner = list(dict.fromkeys(path for record in mappings for path in _inner_fields(record)))
    spelt = [str(name) for name in names]
    found = find_columns(spelt, options, file, inner) if mappings else {}
    spelt += map(".".join, inner)
    fields = [*names, *spelt[len(names) :]]
    nested = {fields[at]: inner[at - len(names)] for at in found.values() if at >= len(names)}
    gather = label_gatherer(spelt, found, options, file)
    if gather and nested:
        nested = dict(zip(fields[len(names) :], inner, strict=True))
    keys = [fields[found[role]] if role in found else None for role in ROLES]
    texts = [key for key in keys[:3] if key is not None]

    def cell(record: Mapping[Any, Any], position: int) -> Any:
        return record.get(fields[position])

    for item in chain(head, stream):
        if isinstance(item, Rejected):
            yield item
            continue
        line, record = item
        if nested and isinstance(record, Mapping):
            record = {**record, **dict(_reached(record, nested))}
        if isinstance(record, str) and not options.needs_labels and not options.needs_pair:
            yield line, (record, *[None] * (len(ROLES) - 1))
        elif not isinstance(record, dict | Mapping):
            fix = 'write each example with named fields, such as {"text": "...", "label": "..."}.'
            yield Rejected(file, line, f"expected named fields, found {shown(record)}", fix)
        elif absent := [key for key in texts if key not in record]:
            yield Rejected(
                file, line, f"the field {absent[0]!r} is missing", "give every row the same fields."
            )
        else:
            values = list(map(record.get, keys))
            for role in (1, 2):  # a null second text is an empty one, not a missing column
                if values[role] is None and keys[role] is not None:
                    values[role] = ""
            if gather:
                values[3] = gather(partial(cell, record))
            yield line, tuple(values)


def _inner_fields(record: Mapping[Any, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    for name, value in record.items():
        if isinstance(name, str):
            if path:
                yield (*path, name)
            if isinstance(value, Mapping) and len(path) < _FIELD_DEPTH:
                yield from _inner_fields(value, (*path, name))


def _reached(record: Any, paths: Mapping[str, tuple[str, ...]]) -> Iterator[tuple[str, Any]]:
    for name, path in paths.items():
        value = record
        for step in path:
            if not isinstance(value, Mapping) or step not in value:
                break
            value = value[step]
        else:
            yield name, value


def json_records(path: Path, options: ReadOptions) -> Records:
    """The records of JSON lines, of a JSON array, or of an object that wraps such an array."""
    prefix = document_prefix(path, options)
    if prefix is None:
        return json_lines(path, options.encoding)
    return enumerate(json_items(path, options.encoding, prefix), 1)


def json_lines(path: Path, encoding: str) -> Records:
    for line, text in enumerate(read_lines(path, encoding, keep_marks=True), 1):
        if not text.strip(BLANK):
            continue
        if _too_deep(text):
            yield Rejected(str(path), line, TOO_DEEP, _FLATTEN)
            continue
        try:
            yield line, _DECODER.decode(text.removeprefix("\ufeff"))  # joined files keep their marks
        except (ValueError, RecursionError) as error:
            cause = f"{error.msg}, column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            yield Rejected(
                str(path), line, f"not valid JSON ({cause})", "write one JSON object on each line."
            )


def _too_deep(text: str) -> bool:
    may_be = len(text) > MAX_NESTING and text.count("[") + text.count("{") > MAX_NESTING
    return may_be and Nesting().too_deep(text.encode())


def document_prefix(path: Path, options: ReadOptions) -> str | None:
    """Where the records are, in ijson's notation; None for JSON lines, which are often named .json."""
    start = next(read_blocks(path, options.encoding), "").lstrip()
    first, _, rest = start.partition("\n")
    if rest.strip() and _parses(first):
        return None
    if start.startswith("["):
        return (
            None if "texts" in options.rules.reads and _has_a_chat_a_line(path, options.encoding) else "item"
        )
    if start.startswith("{") and (wrapper := _wrapper_key(path, options)):
        return f"{wrapper}.item"
    return "" if first.strip() == "{" else None  # indented objects, one after another


def _has_a_chat_a_line(path: Path, encoding: str) -> bool:
    """Read as one array, its conversations would be joined. A line may be long, or end in a lone return."""
    start = "".join(islice(read_blocks(path, encoding), MAX_ROW_CHARACTERS // BLOCK_BYTES)).lstrip()
    first, *rest = re.split(r"[\r\n]\s*(?=\S)", start, maxsplit=1)
    return bool(rest) and _parses(first) and is_message_list(_DECODER.decode(first))


def json_items(path: Path, encoding: str, prefix: str) -> Iterator[Any]:
    """Stream the values at `prefix`, so that a large file is never held whole."""
    import ijson

    feed, count = _Feed(path, encoding), 0
    try:
        for count, item in enumerate(ijson.items(feed, prefix, multiple_values=True), 1):
            feed.start_record(count + 1)
            yield item
    except (ijson.JSONError, UnicodeError) as error:
        detail = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        raise DataError(
            f"{path}: not valid JSON after record {count} ({' '.join(detail.split('^')[0].split())}).\n"
            "Fix: repair the file there; `python -m json.tool FILE` gives the line and column."
        ) from error


class _Feed:
    """Gives ijson UTF-8 whatever the file's encoding, and stops a record that outgrows the limit."""

    def __init__(self, path: Path, encoding: str) -> None:
        self._path = path
        self._blocks, self._nesting = read_blocks(path, encoding), Nesting()
        self.start_record(1)

    def start_record(self, number: int) -> None:
        self._record, self._characters = number, 0

    def read(self, size: int) -> bytes:
        if size == 0:  # ijson probes the type this way
            return b""
        if self._characters > MAX_ROW_CHARACTERS + BLOCK_BYTES:
            raise too_large(self._path, self._record)
        block = next(self._blocks, "")
        self._characters += len(block)
        if self._nesting.too_deep(piece := block.encode()):
            raise DataError(f"{self._path}: from record {self._record} on, {TOO_DEEP}.\nFix: {_FLATTEN}")
        return piece


def _parses(text: str) -> bool:
    try:
        _DECODER.decode(text)
    except (ValueError, RecursionError):
        return False
    return True


def _wrapper_key(path: Path, options: ReadOptions) -> str | None:
    """The key of {"data": [{...}, ...]}. A record's own list, such as its entities, is not one."""
    import ijson

    keys = ("data", "examples", "rows", "records", "items")
    try:
        for prefix, event, _ in ijson.parse(_Feed(path, options.encoding)):
            if event == "start_array" and prefix in keys:
                return str(prefix)
            if event == "end_map" and not prefix:
                break
    except (ijson.JSONError, UnicodeError):
        pass  # reading the records reports it, with its place
    return None
