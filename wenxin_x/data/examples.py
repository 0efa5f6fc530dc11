"""What every file format is read into, whatever the task."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, TypeAlias

from wenxin_x.data.annotations import Annotation, Entities


class Answer(NamedTuple):
    text: str
    start: int  # code points into the passage; -1 where the file gives none


class Turn(NamedTuple):
    role: str  # "system", "user", "assistant" or "tool"
    text: str


Target: TypeAlias = str | float | tuple[str, ...] | tuple[Answer, ...] | Entities | Annotation | None


class Example(NamedTuple):
    """One example, with its text exactly as typed. `target` is None where the file has no labels.

    | family               | text          | text_pair      | target                              |
    |----------------------|---------------|----------------|-------------------------------------|
    | classification, pair | text          | second text    | label                               |
    | multilabel           | text          |                | labels                              |
    | regression           | text          | second, if any | float                               |
    | tagging              | the sentence  |                | one tag for each of `words`         |
    | spans                | text          |                | entities                            |
    | relations            | text          |                | an `Annotation`                     |
    | reading              | the passage   | the question   | answers; none if it is unanswerable |
    | embedding            | the query     | its answer     | see `families/embedding/files.py`   |
    | generation           | the source    |                | references; the first is trained on |
    """

    text: str
    target: Target = None
    text_pair: str | None = None
    file: str = ""  # for messages: the file's path, or a name such as "<list>"
    line: int = 0  # from 1; the record's number in formats without lines
    id: str | int | None = None
    words: tuple[tuple[int, int], ...] | None = None  # tagging: each word's [start, end) in `text`
    text_negative: str | None = None  # pairwise training: a text that matches worse than `text_pair`
    turns: tuple[Turn, ...] | None = None  # generation: the conversation whose texts `text` joins


class Rejected(NamedTuple):
    """A row that gave no example. It is counted, so that read = used + dropped."""

    file: str
    line: int
    reason: str
    fix: str = ""
    expected: bool = False  # a known bad row of a built-in set: dropped and counted, never an error


class Source(Protocol):
    """One split's rows, and how they are parsed."""

    def fingerprint(self) -> Any:
        """Return JSON that changes with the bytes, the column mapping or a user's code; never a path.

        It is computed afresh on every call, so that a source that changed during a build is noticed.
        """

    def __iter__(self) -> Iterator[Example | Rejected]:
        """Stream the rows in file order, in flat memory. It may be iterated more than once."""
