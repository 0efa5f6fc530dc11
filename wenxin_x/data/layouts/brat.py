"""brat's standoff files: a document in a.txt, and its annotations in a.ann."""

import codecs
import re
from collections.abc import Sequence
from itertools import permutations
from pathlib import Path
from typing import Any

from wenxin_x.data.formats.options import Notes, ReadOptions, Rows, shown
from wenxin_x.data.formats.text import BLANK, MAX_ROW_CHARACTERS, read_blocks, read_lines, too_large
from wenxin_x.data.formats.values import RowFault
from wenxin_x.data.layouts.ignored import who_reads
from wenxin_x.data.layouts.spans import SpanCell
from wenxin_x.errors import DataError

_ENTITY = re.compile(r"T\S*[\t ]+(\S+) (\d{1,18} \d{1,18}(?:;\d{1,18} \d{1,18})*)(?:[\t ](.*))?")
_RELATION = re.compile(r"(R\S*|\*)[\t ]+(\S+)((?: \S+){2,})(?:\t.*)?")
_OTHER = re.compile(r"([REAMN#]\d*|\*)[\t ]")
_OTHER_KINDS = {"R": "relations", "*": "relations", "E": "events", "A": "attributes", "M": "attributes"}


def brat_pair(path: Path, options: ReadOptions) -> tuple[Path, Path] | None:
    """The document and its annotations, if `path` is one of the two."""
    if "spans" not in options.rules.reads or path.suffix.lower() not in (".txt", ".ann") or options.format:
        return None
    text, annotations = _beside(path, ".txt"), _beside(path, ".ann")
    if text is None:
        raise DataError(f"{path}: its document, {path.stem}.txt, is missing.\nFix: put the two side by side.")
    return (text, annotations) if annotations else None


def _beside(path: Path, suffix: str) -> Path | None:
    spellings = (path.suffix,) if path.suffix.lower() == suffix else (suffix, suffix.upper())
    return next(filter(Path.is_file, map(path.with_suffix, spellings)), None)


def brat_documents(files: Sequence[Path], options: ReadOptions) -> list[Path]:
    """The annotated documents among a folder's files, which also hold brat's settings."""
    pairs = (brat_pair(path, options) for path in files if path.suffix.lower() == ".ann")
    return [pair[0] for pair in pairs if pair]


def brat_rows(document: Path, annotations: Path, options: ReadOptions, notes: Notes) -> Rows:
    """One row: the whole document, whose id is its name."""
    text = ""
    for block in read_blocks(document, options.encoding):
        if len(text := text + block) > MAX_ROW_CHARACTERS:
            raise too_large(document, 1)
    entries = [] if options.purpose == "predict" else list(read_lines(annotations, options.encoding))
    spans, shift = SpanCell(), _counts_the_mark(document, text, entries)
    relations: list[dict[str, Any]] = []
    lines = [(line, entry.strip(BLANK)) for line, entry in enumerate(entries, 1)]
    reads_relations = "relations" in options.rules.reads
    names = {entry.split()[0] for _, entry in lines if entry.split()}
    for line, entry in lines:
        try:
            if reads_relations and _OTHER_KINDS.get(entry[:1]) == "relations":
                relations += _relations(entry, names, notes)
            else:
                spans += _entity(entry, text, shift, notes)
        except RowFault as fault:
            yield fault.at(str(annotations), line)
            return
    cell = {"entities": spans, "relations": relations} if reads_relations else spans
    yield 1, (text.rstrip(f"\r\n{BLANK}"), None, None, cell, document.stem, None)


def _counts_the_mark(document: Path, text: str, entries: list[str]) -> bool:
    """brat counts a byte-order mark as a character, unless an editor added it afterwards."""
    with document.open("rb") as file:
        if file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
            return False
    quoted = (found for found in map(_ENTITY.fullmatch, entries) if found and found[3])
    starts = [(found[3].split(" ")[0], int(found[2].split()[0])) for found in quoted]
    return bool(starts) and all(start > 0 and text.startswith(word, start - 1) for word, start in starts)


def _relations(entry: str, names: set[str], notes: Notes) -> list[dict[str, Any]]:
    """An equivalence, which starts with a star, holds both ways between all that it lists."""
    found = _RELATION.fullmatch(entry)
    ends = found[3].split() if found else []
    if not found or (found[1] != "*" and len(ends) > 2):
        fix = "write a relation as R1, a tab, its type, Arg1:T1 and Arg2:T2."
        raise RowFault(f"cannot read the annotation {shown(entry)}", fix)
    ends = [end.rpartition(":")[2] for end in (ends[::-1] if ends[0].startswith("Arg2:") else ends)]
    if unknown := [end for end in ends if end not in names]:
        raise RowFault(
            f"the relation names {unknown[0]}, which this file lacks", "add it, or remove the line."
        )
    if not all(end.startswith("T") for end in ends):
        notes["relations of events left out"] += 1
        return []
    pairs = permutations(ends, 2) if found[1] == "*" else [(ends[0], ends[1])]
    return [{"from_id": subject, "to_id": other, "type": found[2]} for subject, other in pairs]


def _entity(entry: str, text: str, shift: int, notes: Notes) -> list[dict[str, Any]]:
    if not entry or _OTHER.match(entry):
        if kind := _OTHER_KINDS.get(entry[:1]):
            notes[f"{kind} left out ({who_reads(kind)})"] += 1
        return []
    if not (found := _ENTITY.fullmatch(entry)):
        fix = "write an entity as T1, a tab, its type, start and end, a tab and its text."
        raise RowFault(f"cannot read the annotation {shown(entry)}", fix)
    label, quote = found[1], found[3]
    pieces = [(int(start) - shift, int(end) - shift) for start, end in map(str.split, found[2].split(";"))]
    spans: list[dict[str, Any]] = []
    used = 0  # of the quote, which joins the pieces with spaces
    for start, end in pieces:
        piece = quote if quote is None or len(pieces) == 1 else quote[used : used + end - start]
        used += end - start + 1
        # brat also cuts an entity at each line end.
        if spans and start >= spans[-1]["end"] and not text[spans[-1]["end"] : start].strip():
            spans[-1] |= {"end": end, "text": quote and f"{spans[-1]['text']} {piece}"}
        else:
            spans.append({"id": entry.split()[0], "start": start, "end": end, "label": label, "text": piece})
    if len(spans) > 1:
        notes["discontinuous entities read as one entity for each piece"] += 1
    return spans
