"""Reads a source in chunks, and accounts for every row: read = used + dropped."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from wenxin_x.data.corrections import mark_corrected
from wenxin_x.data.encoders.labels import describe_unknown, labels_of
from wenxin_x.data.examples import Example, Rejected, Source
from wenxin_x.data.spellings import Spellings, count_labels, respelled
from wenxin_x.errors import DataError

# Large enough to keep the tokenizer's threads busy; small enough to bound memory and stay in the CPU's cache.
CHUNK_ROWS = 4096
CHUNK_CHARACTERS = 400_000
ROWS_SHOWN = 5


class Chunk(NamedTuple):
    examples: list[Example]
    dropped: list[Rejected]
    files: list[str]  # in reading order
    notes: Mapping[str, int] = {}


def _blocks(source: Source) -> Iterator[list[Example | Rejected]]:
    rows = iter(source)
    block: list[Example | Rejected] = []
    size = 0
    while piece := list(islice(rows, 32)):
        block += piece
        size += sum([len(row.text) + len(row.text_pair or "") for row in piece if isinstance(row, Example)])
        if isinstance(piece[0], Example) and isinstance(piece[0].target, tuple):
            size += len(piece) * len(str(piece[0].target))  # references can outweigh their source
        if len(block) >= CHUNK_ROWS or size >= CHUNK_CHARACTERS:
            yield block
            block, size = [], 0
    if block:
        yield block


def screened_chunks(
    source: Source, *, skip_bad_rows: bool, labels: Collection[str] | None, spellings: Spellings | None = None
) -> Iterator[Chunk]:
    """Yield the rows in order. A malformed row raises, unless such rows are to be skipped.

    `labels` are the declared ones, if any: a row with another is then malformed.
    """
    first: Example | None = None
    for block in _blocks(source):
        examples = [row for row in block if isinstance(row, Example)]
        notes = {}
        if spellings and (others := spellings.others(counts := count_labels(examples))):
            mark_corrected()
            notes = {f"labels spelt {old!r} read as {new!r}": counts[old] for old, new in others.items()}
            block = [row if isinstance(row, Rejected) else respelled(row, others) for row in block]
            examples = [row for row in block if isinstance(row, Example)]
        first = first or next(iter(examples), None)
        if first is not None and not _all_fit(examples, first, labels):
            block = [row if isinstance(row, Rejected) else _fault(row, first, labels) or row for row in block]
            examples = [row for row in block if isinstance(row, Example)]
        dropped = [] if len(examples) == len(block) else [row for row in block if isinstance(row, Rejected)]
        if not skip_bad_rows and (bad := [row for row in dropped if not row.expected]):
            raise bad_rows_error(bad)
        yield Chunk(examples, dropped, list(dict.fromkeys(map(attrgetter("file"), block))), notes)


def _all_fit(examples: list[Example], first: Example, labels: Collection[str] | None) -> bool:
    """Check a whole chunk at once; `_fault` runs only if this fails."""
    for field in ("target", "text_pair", "text_negative"):
        missing = list(map(attrgetter(field), examples)).count(None)
        if missing != (len(examples) if getattr(first, field) is None else 0):
            return False
    if labels is None or first.target is None:
        return True
    one_of_each = dict(zip(map(attrgetter("target"), examples), examples, strict=True))
    return all(label in labels for example in one_of_each.values() for label in labels_of(example))


def _fault(example: Example, first: Example, labels: Collection[str] | None) -> Rejected | None:
    for field, noun in (("target", "label"), ("text_pair", "second text"), ("text_negative", "third text")):
        has = getattr(example, field) is not None
        if has != (getattr(first, field) is not None):
            reason = f"this row has {'a' if has else 'no'} {noun}, unlike the first (line {first.line})"
            return Rejected(example.file, example.line, reason, f"give every row a {noun}, or none")
    for label in labels_of(example) if labels is not None else ():
        if label not in (labels or ()):
            fix = "correct the row, or declare every label with --labels (labels= in Python)"
            return Rejected(example.file, example.line, describe_unknown(label, labels or ()), fix)
    return None


def bad_rows_error(rows: Sequence[Rejected]) -> DataError:
    lines = [f"{row.file}:{row.line}: {row.reason.rstrip('.')}." for row in rows[:ROWS_SHOWN]]
    if len(rows) > ROWS_SHOWN:
        lines.append(f"At least {len(rows) - ROWS_SHOWN:,} more rows are malformed.")
    fix = rows[0].fix.removeprefix("Fix: ").rstrip(".") or "correct the file"
    lines.append(f"Fix: {fix}. Or drop and count such rows with --skip-bad-rows (skip_bad_rows=True).")
    return DataError("\n".join(lines))
