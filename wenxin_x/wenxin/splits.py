"""A config's readers as the splits that training, evaluation and the report read."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from datasets_cache import Ragged
from wenxin_x.data.examples import Example, Rejected
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.rows import Encoded, Rows
from wenxin_x.data.split_info import SplitInfo
from wenxin_x.data.splits import CHUNK_EXAMPLES, Split, TaskData
from wenxin_x.networks import Indices
from wenxin_x.wenxin.design import PADDED_LENGTH, Design
from wenxin_x.wenxin.entry import StoredRows
from wenxin_x.wenxin.readers import BasicDataSetReader, Row
from wenxin_x.wenxin.schedule import token_batch_starts

if TYPE_CHECKING:
    from wenxin_x.wenxin.preprocessing import ReaderTokenizer

_CHECKED_TOGETHER = 8192


class Gold(NamedTuple):
    """An example's target."""

    ids: Sequence[Sequence[int]]  # by head
    padded_length: int  # of the batch that Wenxin would score it in
    query: str | None = None  # its `qid`, which groups the rows that Senta's metrics rank
    text: str = ""  # what a written text is scored against, uncut and with its unknown words


def text_fields(design: Design, reader: BasicDataSetReader) -> list[str]:
    """Return the fields that are an example's text, second text and worse text."""
    label = reader.fields.get(design.heads[0].field)
    triples = design.heads[0].kind == "ranking" and not (label and label.role == "label")
    return reader.texts[: 3 if triples else 2 if design.specials == 3 else len(design.texts)]


def model_rows(design: Design, columns: Rows, texts: Sequence[str]) -> Rows:
    """Both fields of a joined pair hold the whole pair, so only the first is read."""
    rows = design.rows(columns, list(texts[:1] if design.specials == 3 else texts))
    return {**rows, "example": np.arange(len(rows["input_ids"]))}


def as_example(cells: Row, texts: Sequence[str], file: str, line: int, target: Any = None) -> Example:
    text, pair, negative = [*(cells[name] for name in texts), None, None][:3]
    return Example(text or "", target, pair, file, line, text_negative=negative)


def target_columns(design: Design, examples: Sequence[Example]) -> dict[str, Any]:
    golds: list[Any] = [example.target for example in examples]
    columns = {
        head.column: Ragged.from_lists([gold.ids[n] for gold in golds]) for n, head in enumerate(design.heads)
    }
    return {**columns, PADDED_LENGTH: np.array([gold.padded_length for gold in golds])}


class ReaderSplit(Split):
    """A reader's cached rows, under the names that networks read. Opening it checks every one."""

    def __init__(self, name: str, design: Design, reader: BasicDataSetReader, stored: StoredRows) -> None:
        self._design, self._texts, self.stored = design, text_fields(design, reader), stored
        self._reference = reader.reference
        self._columns, size, lengths = len(reader.names), len(stored), []
        for start in range(0, size, _CHECKED_TOGETHER):
            indices = np.arange(start, min(start + _CHECKED_TOGETHER, size))
            rows = self.take(indices)
            design.check(rows, partial(self._place, start))
            lengths.append(rows["input_ids"].lengths)
        every, batch_size = np.concatenate(lengths), reader.config.batch_size
        self._starts = (
            token_batch_starts(every, batch_size) if reader.in_tokens else np.arange(0, size, batch_size)
        )
        self._longest = np.maximum.reduceat(every, self._starts)
        labelled = design.heads[0].column in rows and "negative_ids" not in rows
        # A field reader does not say what it cut.
        info = SplitInfo(
            source=name,
            examples=size,
            rows=size,
            dropped=stored.tally.skipped,
            labelled=labelled,
            truncated=cast(int, None),
        )
        super().__init__(name, info, rows)

    def _place(self, start: int, row: int) -> str:
        return "{}:{}".format(*self.stored.places(np.array([start + row]))[0])

    def take(self, row_indices: Indices) -> Rows:
        return {
            **model_rows(self._design, self.stored.take(row_indices), self._texts),
            "example": row_indices,
        }

    def examples(self, start: int, count: int) -> list[Example]:
        indices = np.arange(start, min(start + count, self.num_rows))
        batches = np.searchsorted(self._starts, indices, "right") - 1
        rows, longest = self.take(indices), self._longest[batches].tolist()

        def gold(row: int, cells: Row) -> Gold | None:
            ids = (rows[head.column].row(row).tolist() for head in self._design.heads)
            if not self.labelled:
                return None
            return Gold(list(ids), longest[row], cells.get("qid"), self._reference(cells))

        found = zip(self.stored.examples(indices), self.stored.places(indices), strict=True)
        return [
            as_example(cells, self._texts, *place, gold(row, cells))
            for row, (cells, place) in enumerate(found)
        ]

    def chunks(self, examples: int = CHUNK_EXAMPLES) -> Iterator[Encoded]:
        for found, rows in super().chunks(examples):
            yield Encoded(found, {**rows, **target_columns(self._design, found)} if self.labelled else rows)

    def dropped(self) -> Iterator[Rejected]:
        for file, line, count in self.stored.tally.first_skipped:
            yield Rejected(
                str(self.stored.files[file]), line, f"expected {self._columns} columns, found {count}"
            )


class ReaderData(TaskData):
    def __init__(self, tokenizer: "ReaderTokenizer", stored: Mapping[str, StoredRows]) -> None:
        """`stored` holds the rows of some of the tokenizer's readers, by split."""
        self._tokenizer, first = tokenizer, next(iter(stored.values()))
        self.key, self.hit, self.task, self.labels = first.key, first.hit, tokenizer.task(), tokenizer.labels
        self.splits = {
            name: ReaderSplit(name, tokenizer.design, tokenizer.reader(name), rows)
            for name, rows in stored.items()
        }

    @cached_property
    def preprocessor(self) -> Preprocessor:
        return self._tokenizer.preprocessor()
