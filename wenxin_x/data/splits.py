"""What training, evaluation and reports need of data, whichever front end prepared it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from datasets_cache import Ragged
from wenxin_x.data.examples import Example, Rejected
from wenxin_x.data.rows import Encoded, Rows
from wenxin_x.data.split_info import SplitInfo
from wenxin_x.data.task import TaskInfo

if TYPE_CHECKING:
    from wenxin_x.data.preprocessor import Preprocessor

CHUNK_EXAMPLES = 1024  # handled together, and in prediction sorted by length together
_ROWS_AT_ONCE = 16_384


class Split(ABC):
    def __init__(self, name: str, info: SplitInfo, column_names: Collection[str]) -> None:
        self.name, self.info, self.column_names = name, info, tuple(column_names)
        self.num_examples, self.num_rows, self.labelled = info.examples, info.rows, info.labelled
        # Whether each example has a better and a worse second text, in place of a label.
        self.ranked = "negative_ids" in column_names

    @abstractmethod
    def take(self, row_indices: NDArray[Any]) -> Rows: ...

    @abstractmethod
    def examples(self, start: int, count: int) -> list[Example]: ...

    @abstractmethod
    def dropped(self) -> Iterator[Rejected]:
        """Yield each row that gave no example, with its file, line and reason."""

    def all_examples(self) -> Iterator[Example]:
        for start in range(0, self.num_examples, CHUNK_EXAMPLES):
            yield from self.examples(start, CHUNK_EXAMPLES)

    def column(self, name: str) -> Iterator[NDArray[Any]]:
        """Yield all the values of one column, some rows at a time."""
        for start in range(0, self.num_rows, _ROWS_AT_ONCE):
            values = self.take(np.arange(start, min(start + _ROWS_AT_ONCE, self.num_rows)))[name]
            yield values.values if isinstance(values, Ragged) else values

    def count_ids(self, name: str, size: int) -> NDArray[np.int64]:
        """Return how often each id below `size` occurs in a column."""
        return sum(
            (np.bincount(ids[ids >= 0], minlength=size) for ids in self.column(name)), np.zeros(size, int)
        )

    def chunks(self, examples: int = CHUNK_EXAMPLES) -> Iterator[Encoded]:
        """Yield this many examples at a time, in order, each with all its rows."""
        edges = starts = np.arange(0, self.num_examples + examples, examples).clip(max=self.num_examples)
        if self.num_rows != self.num_examples:
            edges = np.searchsorted(np.concatenate(list(self.column("example"))), starts)
        for start, first, end in zip(starts.tolist(), edges[:-1], edges[1:], strict=False):
            rows = self.take(np.arange(first, end))
            yield Encoded(self.examples(start, examples), {**rows, "example": rows["example"] - start})


class TaskData(ABC):
    key: str  # changes whenever the training rows do
    hit: bool  # whether they were in the cache already
    task: TaskInfo
    labels: tuple[str, ...]
    splits: Mapping[str, Split]

    @property
    @abstractmethod
    def preprocessor(self) -> "Preprocessor": ...

    @property
    def dev(self) -> Split | None:
        """The split whose scores a run goes by."""
        scorable = (split for split in self.splits.values() if split.labelled or split.ranked)
        return next((split for split in scorable if split.name.startswith("dev")), None)

    def corrections(self) -> dict[str, Any]:
        """What `--corrections` did, under that key; nothing if it was not given."""
        return {name: value for name, value in self.task.reading.items() if name == "corrections"}

    def sizes(self) -> dict[str, dict[str, int]]:
        return {
            name: {"examples": split.num_examples, "rows": split.num_rows, "dropped": split.info.dropped}
            for name, split in self.splits.items()
        }
