"""One split's `Source`: its parts (files or objects), read in order, then passed through any hooks."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

from wenxin_x.data.examples import Example, Rejected
from wenxin_x.data.formats.code import code_fingerprint
from wenxin_x.data.formats.files import file_reading, find_format, parallel_examples
from wenxin_x.data.formats.hidden_labels import without_hidden_labels
from wenxin_x.data.formats.objects import object_name, object_records
from wenxin_x.data.formats.options import Items, Notes, ReadOptions
from wenxin_x.data.formats.readings import Reading, records_reading
from wenxin_x.data.formats.text import file_digest
from wenxin_x.data.formats.values import RowFault, checked_text
from wenxin_x.data.layouts.brat import brat_rows
from wenxin_x.errors import DataError

# Raise this whenever the same bytes would give different examples: it is part of every cache key.
READER_VERSION = 1


class Part(Protocol):
    def fingerprint(self, options: ReadOptions) -> Any: ...

    def open(self, options: ReadOptions) -> Reading: ...


@dataclass(frozen=True, slots=True)
class FilePart:
    path: Path

    def fingerprint(self, options: ReadOptions) -> Any:
        return [find_format(self.path, options), file_digest(self.path)]

    def open(self, options: ReadOptions) -> Reading:
        return file_reading(self.path, options)

    def read(self, options: ReadOptions, notes: Notes) -> Items:
        """MRPC's reader calls this, and its bytecode is part of a cache key."""
        return self.open(options).examples(notes)


@dataclass(frozen=True, slots=True)
class BratPart:
    document: Path
    annotations: Path

    def fingerprint(self, options: ReadOptions) -> Any:
        # The name is the example's id.
        return ["brat", self.document.stem, file_digest(self.document), file_digest(self.annotations)]

    def open(self, options: ReadOptions) -> Reading:
        def examples(notes: Notes) -> Items:
            rows = brat_rows(self.document, self.annotations, options, notes)
            return options.rules.read_rows(rows, options, str(self.document), notes)

        return Reading("brat", examples)


@dataclass(frozen=True, slots=True)
class ParallelPart:
    source: Path
    target: Path

    def fingerprint(self, options: ReadOptions) -> Any:
        return ["parallel", file_digest(self.source), file_digest(self.target)]

    def open(self, options: ReadOptions) -> Reading:
        return Reading("line-aligned files", lambda _: parallel_examples(self.source, self.target, options))


@dataclass(frozen=True, slots=True)
class ObjectPart:
    data: Any
    name: str = ""

    def fingerprint(self, options: ReadOptions) -> Any:
        # A generator's code does not show that the file or database behind it changed; its rows do.
        digest = hashlib.sha256()
        for item in self.open(options, mark_no_class=False).examples(Counter()):  # as stored keys have it
            digest.update(_row_key(item).encode(errors="backslashreplace"))
            if options.keyed_by_turns and isinstance(item, Example):
                digest.update(ascii([tuple(turn) for turn in item.turns or ()]).encode())
        code = code_fingerprint(self.data, with_state=False) if callable(self.data) else None
        return ["rows", digest.hexdigest(), code]

    def open(self, options: ReadOptions, *, mark_no_class: bool = True) -> Reading:
        records = enumerate(object_records(self.data, options, mark_no_class=mark_no_class), 1)
        return records_reading(records, options, self.name or object_name(self.data), "Python rows")


class CustomPart:
    """Files read by a data set's own code."""

    def __init__(
        self, paths: Sequence[Path], reader: Callable[[ReadOptions, Notes], Items], code: object
    ) -> None:
        self._paths, self._reader, self._code = paths, reader, code_fingerprint(code)

    def fingerprint(self, options: ReadOptions) -> Any:
        return [self._code, *map(file_digest, self._paths)]

    def open(self, options: ReadOptions) -> Reading:
        return Reading("the data set's own", partial(self._reader, options))


class SplitSource:
    def __init__(
        self,
        parts: Sequence[Part],
        options: ReadOptions,
        *,
        adjust: Callable[[Example], Example | Rejected] | None = None,
        clean: Callable[[str], str] | None = None,
        hook_code: object = None,
    ) -> None:
        self._parts, self._options, self._adjust, self._clean = parts, options, adjust, clean
        # Taken once: a hook that counts its calls must not look like a source that changed.
        self._hooks = code_fingerprint((hook_code, clean)) if adjust or clean else None
        self.notes: Notes = Counter()

    def fingerprint(self) -> Any:
        return {
            "reader": READER_VERSION,
            "content": [part.fingerprint(self._options) for part in self._parts],
            "layout": self._options.key(),
            "code": self._hooks,
        }

    def keyed_by_turns(self) -> "SplitSource":
        source = copy(self)
        source._options = replace(self._options, keyed_by_turns=True)
        return source

    def describe(self) -> dict[str, Any]:
        """Name the layout, the columns, and those of annotations that the family ignores."""
        layouts, ignored = [], []
        columns: dict[str, None] = {}
        for part in self._parts:
            reading = part.open(self._options)
            layouts.append(reading.layout)
            ignored += reading.ignored()
            columns |= dict.fromkeys(reading.columns)
        return {
            "layout": " and ".join(dict.fromkeys(layouts)),
            "ignored": list(dict.fromkeys(ignored)),
            "columns": list(columns),
        }

    def __iter__(self) -> Items:
        if self._options.purpose == "test" and not self._options.rules.writes_text:
            return without_hidden_labels(self._read, self.notes)
        return self._read()

    def _read(self) -> Items:
        self.notes.clear()
        items: Items = chain.from_iterable(
            part.open(self._options).examples(self.notes) for part in self._parts
        )
        if self._adjust or self._clean:
            items = map(self._hooked, items)
        if self._options.group_references and self._options.purpose != "train":
            items = _grouped(items, self.notes)
        return items

    def _hooked(self, item: Example | Rejected) -> Example | Rejected:
        if self._adjust and isinstance(item, Example):
            text, item = item.text, self._adjust(item)
            if isinstance(item, Example) and item.turns and item.text != text:
                item = item._replace(turns=None)  # the new text is one message
        if self._clean is None or isinstance(item, Rejected):
            return item
        cleaned: dict[str, Any] = {}
        for name in ("text", "text_pair", "text_negative"):
            if (text := getattr(item, name)) is None:
                continue
            if not isinstance(result := self._clean(text), str):
                raise DataError(
                    f"{item.file}:{item.line}: `clean` returned {type(result).__name__}, not text.\n"
                    "Fix: make it return a string."
                )
            try:
                cleaned[name] = checked_text(result, "cleaned text", self._options, item.file, item.line)
            except RowFault as fault:
                return fault.at(item.file, item.line)
        if item.turns:
            cleaned["turns"] = tuple(turn._replace(text=self._clean(turn.text)) for turn in item.turns)
        return item._replace(**cleaned)


def _grouped(items: Items, notes: Notes) -> Items:
    """Make one example of all the rows with the same input, which may be anywhere in the file."""
    groups: dict[str, Any] = {}
    for item in items:
        if isinstance(item, Rejected):
            yield item
        elif first := groups.get(item.text):
            if isinstance(item.target, tuple):
                groups[item.text] = first._replace(target=(*(first.target or ()), *item.target))
            notes["rows joined to an earlier one with the same input"] += 1
        else:
            groups[item.text] = item
    yield from groups.values()


def _row_key(item: Example | Rejected) -> str:
    """Part of a stored format: spelt out, so that a change to either class cannot change it."""
    if isinstance(item, Rejected):
        fault = f"reason={item.reason!r}, fix={item.fix!r}, expected={item.expected!r}"
        return f"Rejected(file='', line={item.line!r}, {fault})"
    return (
        f"Example(text={item.text!r}, target={item.target!r}, text_pair={item.text_pair!r}, file='', "
        f"line={item.line!r}, id={item.id!r}, words={item.words!r}, text_negative={item.text_negative!r})"
    )
