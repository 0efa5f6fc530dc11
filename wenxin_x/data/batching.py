"""Padded NumPy batches, for a user's own training loop in any framework."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x._support.suggest import unknown_name
from wenxin_x.data.arguments import UnknownSplitError, check_count
from wenxin_x.data.encoders.arrays import ranges
from wenxin_x.data.prepared import PreparedData, PreparedSplit
from wenxin_x.data.views import render, select_views
from wenxin_x.errors import ConfigError

if TYPE_CHECKING:
    import datasets

# Batches are gathered many at a time, since each NumPy call costs more than a batch's worth of copying.
# This many tokens still fit the CPU's cache.
POOL_TOKENS = 1 << 17
LIMIT_OF = {
    "input_ids": "max_length",
    "pair_ids": "max_pair_length",
    "negative_ids": "max_pair_length",
    "target_ids": "max_target_length",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Batching:
    """Read-time choices. None of them is in the cache key."""

    columns_list: Sequence[str] | None = None
    test_columns_list: Sequence[str] | None = None
    batch_size: int = 8
    repeat_dataset: int = 1
    buckets: Sequence[int] | None = None
    pad_to_batch: bool = False
    shuffle: bool | None = None  # None: only train
    seed: int = 0

    def __post_init__(self) -> None:
        check_count("batch_size", self.batch_size)
        check_count("repeat_dataset", self.repeat_dataset)
        check_count("seed", self.seed, least=0)
        for name, example in (
            ("columns_list", "'input_ids'"),
            ("test_columns_list", "'input_ids'"),
            ("buckets", 32),
        ):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, list | tuple) and value):
                raise ConfigError(f"{name} is {value!r}.\nFix: give a list, such as [{example}].")
        for bucket in self.buckets or ():
            check_count("a bucket", bucket)


class BatchedSplit:
    """One split's batches. Each pass over a shuffled split takes the next order that its seed gives."""

    def __init__(self, prepared: PreparedData, split: PreparedSplit, batching: Batching) -> None:
        self._prepared = prepared
        self._split = split
        self._batching = batching
        names = batching.test_columns_list if "test" in split.name else batching.columns_list
        self._views = select_views(prepared, split, names)
        self._shuffle = split.name == "train" if batching.shuffle is None else batching.shuffle
        self._passes = 0
        self._buckets = np.array(sorted(set(batching.buckets or ())), np.int64)
        longest = max(split.info.longest.values())
        if len(self._buckets) and longest > self._buckets[-1]:
            raise ConfigError(
                f"The {split.name} split has a row of {longest} tokens, and the last bucket holds "
                f"{self._buckets[-1]}.\n"
                f"Fix: add a bucket of {longest}, or prepare the data with these buckets."
            )

    def __repr__(self) -> str:
        return f"<BatchedSplit {self._split.name}: {self._split.num_rows:,} rows of {', '.join(self._views)}>"

    def __len__(self) -> int:
        """The number of batches in one pass, repeats included."""
        sizes = (
            np.bincount(self._bucket_numbers()) if len(self._buckets) else np.array([self._split.num_rows])
        )
        return int((-(-sizes // self._batching.batch_size)).sum()) * self._batching.repeat_dataset

    def __iter__(self) -> Iterator[tuple[NDArray[Any], ...]]:
        return self.create_tuple_iterator()

    def get_dataset_size(self) -> int:
        return len(self)

    def get_col_names(self) -> list[str]:
        return list(self._views)

    def to_hf_dataset(self) -> "datasets.Dataset":
        """Open the stored, unpadded rows as a Hugging Face data set, without copying them."""
        return self._split.table.dataset()

    def create_dict_iterator(
        self, num_epochs: int = 1, output_numpy: bool = True
    ) -> Iterator[dict[str, NDArray[Any]]]:
        """Make one pass. The arguments are MindSpore's, and change nothing: batches are always NumPy."""
        names = list(self._views)
        return (dict(zip(names, batch, strict=True)) for batch in self.create_tuple_iterator())

    def create_tuple_iterator(
        self, columns: Sequence[str] | None = None, num_epochs: int = 1, output_numpy: bool = True
    ) -> Iterator[tuple[NDArray[Any], ...]]:
        """Make one pass, with the arrays in the order of `columns`, or else of the column list."""
        views = self._views if columns is None else select_views(self._prepared, self._split, columns)
        first, self._passes = self._passes, self._passes + self._batching.repeat_dataset
        return (batch for number in range(first, self._passes) for batch in self._one_pass(views, number))

    def _bucket_numbers(self) -> NDArray[Any]:
        """A row goes to the first bucket that all its texts fit."""
        longest = self._split.lengths()
        for column in self._split.info.longest.keys() - {"input_ids"}:
            np.maximum(longest, self._split.table.lengths(column), out=longest)
        return np.searchsorted(self._buckets, longest).astype(np.int32)

    def _plan(self, number: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any]]:
        """Return an order of the rows, and each batch's start in it, size and bucket."""
        rows, size = self._split.num_rows, self._batching.batch_size
        random = np.random.default_rng([self._batching.seed, number]) if self._shuffle else None
        order = np.arange(rows) if random is None else random.permutation(rows)
        edges = np.array([0, rows])
        if len(self._buckets):
            buckets = self._bucket_numbers()[order]
            order = order[np.argsort(buckets, kind="stable")]
            edges = np.concatenate([[0], np.cumsum(np.bincount(buckets))])
        starts = np.concatenate([np.arange(low, high, size) for low, high in pairwise(edges)])
        if random is not None and len(self._buckets):
            random.shuffle(starts)
        bucket = np.searchsorted(edges, starts, "right") - 1
        return order, starts, np.minimum(size, edges[bucket + 1] - starts), bucket

    def _one_pass(self, views: Mapping[str, Any], number: int) -> Iterator[tuple[NDArray[Any], ...]]:
        order, starts, sizes, bucket = self._plan(number)
        padding, longest = self._prepared.padding, self._split.info.longest
        padded = {view.along for view in views.values() if view.along}
        stored = padded | {view.stored for view in views.values()}
        fixed = {ids: padding[LIMIT_OF[ids]] or longest[ids] for ids in padded}
        widths_known = longest if self._batching.pad_to_batch else fixed
        pool = max(1, POOL_TOKENS // (self._batching.batch_size * max(widths_known.values(), default=1)))

        for first in range(0, len(starts), pool):
            these = slice(first, first + pool)
            rows: Any = self._split.table.take(order[ranges(starts[these], sizes[these])], stored)
            widths = {}
            for ids in padded:
                if self._batching.pad_to_batch:
                    widths[ids] = np.maximum.reduceat(
                        rows[ids].lengths, np.cumsum(sizes[these]) - sizes[these]
                    )
                elif len(self._buckets):
                    widths[ids] = self._buckets[bucket[these]]
                else:
                    widths[ids] = np.full(len(sizes[these]), fixed[ids])
            num_labels = len(self._prepared.labels)
            columns = render(views, rows, sizes[these], widths, side=padding["side"], num_labels=num_labels)
            yield from zip(*columns, strict=True)


class Splits(Mapping[str, BatchedSplit]):
    """Each split's batches by name. Its own iterators give the train split, or the first if there is none."""

    def __init__(self, prepared: PreparedData, batching: Batching) -> None:
        self._prepared = prepared
        self._splits = {
            name: BatchedSplit(prepared, split, batching) for name, split in prepared.splits.items()
        }
        self._main = self._splits.get("train", next(iter(self._splits.values())))

    def __repr__(self) -> str:
        return f"<Splits of {self._prepared.task.name} ({self.key[:12]}): {', '.join(self)}>"

    def __getitem__(self, name: str) -> BatchedSplit:
        if name not in self._splits:
            raise UnknownSplitError(str(unknown_name("split", name, self._splits)))
        return self._splits[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._splits)

    def __len__(self) -> int:
        return len(self._splits)

    def _prepare(self) -> PreparedData:
        """As a data set object does, so that either can be trained on."""
        return self._prepared

    @property
    def key(self) -> str:
        """The cache entry's key, which `from_cache` accepts."""
        return self._prepared.entry.key

    @property
    def labels(self) -> tuple[str, ...]:
        """Label `i` of a batch is `labels[i]`."""
        return self._prepared.labels

    def create_dict_iterator(
        self, num_epochs: int = 1, output_numpy: bool = True
    ) -> Iterator[dict[str, NDArray[Any]]]:
        return self._main.create_dict_iterator()

    def create_tuple_iterator(
        self, columns: Sequence[str] | None = None, num_epochs: int = 1, output_numpy: bool = True
    ) -> Iterator[tuple[NDArray[Any], ...]]:
        return self._main.create_tuple_iterator(columns)
