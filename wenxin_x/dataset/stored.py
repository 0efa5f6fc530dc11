"""A cache entry's examples in place of files, so that they can be tokenised for another model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from wenxin_x.data.examples import Example, Source
from wenxin_x.data.splits import Split, TaskData
from wenxin_x.data.task import TaskInfo


@dataclass(frozen=True)
class _StoredSource:
    key: str
    split: Split

    def fingerprint(self) -> Any:
        return {"content": [self.key, self.split.name]}

    def __iter__(self) -> Iterator[Example]:
        return self.split.all_examples()


@dataclass(frozen=True)
class StoredExamples:
    """A data set takes it as its `paths`. The splits, labels and corrections stay as they were."""

    data: TaskData
    origin: str

    def sources(self) -> dict[str, Source]:
        return {name: _StoredSource(self.data.key, split) for name, split in self.data.splits.items()}

    def described(self, task: TaskInfo) -> TaskInfo:
        """Return `task`, with what is known of the files that the examples came from."""
        kept = ("lang", "label_meanings", "columns", "generated_sample", "reading")
        return replace(task, **{name: getattr(self.data.task, name) for name in kept})
