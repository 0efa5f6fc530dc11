"""A finished cache entry, open for training, evaluation and batching. Nothing here tokenises."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from datasets_cache import Entry
from wenxin_x.data.examples import Example, Rejected
from wenxin_x.data.rows import Rows
from wenxin_x.data.split_info import LAYOUT_VERSION, SERVED_COMMANDS, WENXIN_ENTRY, SplitInfo
from wenxin_x.data.splits import Split, TaskData
from wenxin_x.data.task import FAMILIES, TaskInfo
from wenxin_x.errors import ConfigError

if TYPE_CHECKING:
    from wenxin_x.data.preprocessor import Preprocessor
    from wenxin_x.data.tokenizers import Tokenizer

# Given a source's name and its files' stored names, returns where those files are today.
FileFinder: TypeAlias = Callable[[str, Sequence[str]], Sequence[str]]


class PreparedSplit(Split):
    def __init__(
        self, entry: Entry, name: str, info: SplitInfo, family: str, find_files: FileFinder | None
    ) -> None:
        self.table = entry.table(f"{name}/rows")
        super().__init__(name, info, self.table.column_names)
        self._entry = entry
        self._family = family
        self._find_files = find_files

    def take(self, row_indices: NDArray[Any]) -> Rows:
        return self.table.take(row_indices)

    def lengths(self) -> NDArray[np.int64]:
        return self.table.lengths("input_ids")

    @cached_property
    def _files(self) -> Sequence[str]:
        return self._find_files(self.info.source, self.info.files) if self._find_files else self.info.files

    @cached_property
    def originals(self) -> Any:
        """The Arrow table of the original examples."""
        return self._entry.table(f"{self.name}/examples").arrow()

    def examples(self, start: int, count: int) -> list[Example]:
        from wenxin_x.data.records import restore_examples

        return restore_examples(self.originals.slice(start, count), FAMILIES[self._family], self._files)

    def dropped(self) -> Iterator[Rejected]:

        from wenxin_x.data.records import restore_dropped

        if self.info.dropped:
            table = self._entry.table(f"{self.name}/dropped").arrow()
            for start in range(0, len(table), 1024):
                yield from restore_dropped(table.slice(start, 1024), self._files)


class PreparedData(TaskData):
    def __init__(
        self,
        entry: Entry,
        *,
        hit: bool = True,
        task: TaskInfo | None = None,
        tokenizer: "Tokenizer | None" = None,
        find_files: FileFinder | None = None,
    ) -> None:
        """The optional arguments replace what the entry recorded but its key does not cover."""
        stored: dict[str, Any] = entry.metadata
        if entry.name == WENXIN_ENTRY:
            raise ConfigError(
                f"{entry.path}: this entry holds the rows of a Wenxin config's reader, not a data set.\n"
                "Fix: read it with wenxin_x.wenxin.open_reader and that config."
            )
        if command := SERVED_COMMANDS.get(entry.name):
            raise ConfigError(
                f"{entry.path}: this entry serves `wenxin-x {command}`, and is not a data set.\n"
                "Fix: choose another from `wenxin-x cache list`; to get vectors, use `wenxin-x embed`."
            )
        if stored.get("layout_version") != LAYOUT_VERSION:
            raise ConfigError(
                f"{entry.path}: this entry was not written by this release of wenxin-x.\n"
                "Fix: prepare the data again."
            )
        self.entry, self.key, self.hit = entry, entry.key, hit
        self.task = task or TaskInfo.from_json(stored["task"])
        self.labels: tuple[str, ...] = tuple(stored["labels"])
        self.padding: Mapping[str, Any] = stored["padding"]
        self.splits: Mapping[str, PreparedSplit] = {
            name: PreparedSplit(
                entry, name, SplitInfo(**stored["splits"][name]), self.task.family, find_files
            )
            for name in stored["split_order"]
        }
        self._tokenizer = tokenizer
        self.layouts: Mapping[str, Mapping[str, Any]] = {}  # by source; known only when the files are at hand

    @cached_property
    def preprocessor(self) -> "Preprocessor":
        from wenxin_x.data.preprocessor import Preprocessor

        stored = Preprocessor.load(self.entry.files)
        return replace(stored, tokenizer=self._tokenizer) if self._tokenizer else stored

    def summary(self) -> dict[str, Any]:
        return {
            "key": self.entry.key,
            "hit": self.hit,
            "path": str(self.entry.path),
            "labels": list(self.labels),
            "splits": self.sizes(),
            "truncated": {name: split.info.truncated for name, split in self.splits.items()},
            "dev_from_train": "dev" in self.splits and self.splits["dev"].info.source == "train",
            **self.corrections(),
        }
