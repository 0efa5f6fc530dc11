"""Cross-validation's folds: which examples each holds out, and a view of a cache entry for each."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from wenxin_x.data.arguments import check_count
from wenxin_x.data.duplicates import clusters, text_key
from wenxin_x.data.encoders.labels import labels_of
from wenxin_x.data.examples import Example, Rejected
from wenxin_x.data.prepared import PreparedData, PreparedSplit
from wenxin_x.data.rows import Rows, interleaved
from wenxin_x.data.rules import DataRules
from wenxin_x.data.splits import CHUNK_EXAMPLES, Split
from wenxin_x.data.task import FAMILIES
from wenxin_x.errors import DataError

Numbers: TypeAlias = NDArray[np.int64]

# Runs store this key and find their examples by it, so the same key must always give the same examples.
_KEY = "{}/fold-{}-of-{}-seed-{}"


def assign_folds(examples: Iterable[Example], rules: DataRules, count: int, seed: int = 0) -> Numbers:
    """Return each example's fold, from 0. Labels are spread evenly, and no fold is empty.

    Inputs that differ only in case or spacing share a fold, as does all that the family keeps on one side of
    a dev split.
    """
    check_count("folds", count, least=2)
    holdout, stream = rules.holdout(), iter(examples)
    keys: list[int] = []
    strata: list[Iterable[Hashable]] = []
    while chunk := list(islice(stream, CHUNK_EXAMPLES)):
        holdout.add(chunk)
        keys += (text_key("\0".join(sorted([each.text, each.text_pair or ""]))) for each in chunk)
        if rules.has_labels:
            strata += (tuple(dict.fromkeys(labels_of(each))) or ("",) for each in chunk)
    groups = np.unique(np.array(keys, np.int64), return_inverse=True)[1]
    if (kin := holdout.groups(count)) is not None:
        groups = clusters(groups, kin + len(groups))
    if (distinct := len(np.unique(groups))) < count:
        raise DataError(
            f"There are only {distinct:,} examples that can be kept apart, too few for {count:,} folds. "
            "Duplicates count as one.\nFix: use fewer folds, or more data."
        )
    if not rules.has_labels:
        # Neighbouring scores make a stratum, with an example for each fold.
        _, values, sizes = np.unique(holdout.strata(), return_inverse=True, return_counts=True)
        strata += ((each,) for each in ((np.cumsum(sizes) - sizes) // count)[values].tolist())
    return _dealt(groups, strata, count, seed)


def _dealt(groups: Numbers, strata: Sequence[Iterable[Hashable]], count: int, seed: int) -> Numbers:
    """Give each group to the fold that has least of its rarest stratum. Large and rare ones go first."""
    totals = Counter(stratum for own in strata for stratum in own)
    rarity = {stratum: place for place, stratum in enumerate(sorted(totals, key=totals.__getitem__))}
    members: dict[int, list[int]] = {}
    for example, group in enumerate(groups.tolist()):
        members.setdefault(group, []).append(example)
    listed = list(members.values())
    rarest = [min(rarity[stratum] for example in own for stratum in strata[example]) for own in listed]
    # RandomState's stream is frozen, so no NumPy release changes a fold.
    order = np.random.RandomState(seed).permutation(len(listed)).tolist()
    held, sizes = [[0] * count for _ in rarity], [0] * count
    folds = np.empty(len(groups), np.int64)
    for group in sorted(order, key=lambda each: (-len(listed[each]), rarest[each])):
        fold = min(zip(held[rarest[group]], sizes, range(count), strict=True))[2]
        sizes[fold] += len(listed[group])
        for example in listed[group]:
            folds[example] = fold
            for stratum in strata[example]:
                held[rarity[stratum]][fold] += 1
    return folds


class _Part(Split):
    """Some of the examples of a train split, and of the dev split that was held out of it."""

    def __init__(self, name: str, sources: Sequence[PreparedSplit], chosen: Numbers) -> None:
        first = sources[0]
        owners = np.concatenate(
            [
                numbers + earlier
                for source, earlier in zip(sources, (0, first.num_examples), strict=False)
                for numbers in source.column("example")
            ]
        )
        self._sources, self._chosen, self._rows = sources, chosen, np.flatnonzero(np.isin(owners, chosen))
        self._owners = np.searchsorted(chosen, owners[self._rows])
        longest = {ids: max(each.info.longest[ids] for each in sources) for ids in first.info.longest}
        info = replace(first.info, examples=len(chosen), rows=len(self._rows), longest=longest)
        if name != "train":  # what reading the files found is told once
            info = replace(info, dropped=0, malformed=0, notes={})
        super().__init__(name, info, first.column_names)

    def take(self, row_indices: NDArray[Any]) -> Rows:
        first, last = self._sources[0], self._sources[-1]
        rows = interleaved(self._rows[row_indices], first.num_rows, first.take, last.take)
        return {**rows, "example": self._owners[row_indices]}

    def examples(self, start: int, count: int) -> list[Example]:
        wanted, found = self._chosen[start : start + count], list[Example]()
        for source in self._sources:
            if own := wanted[(wanted >= 0) & (wanted < source.num_examples)].tolist():
                stretch = source.examples(own[0], own[-1] + 1 - own[0])
                found += (stretch[number - own[0]] for number in own)
            wanted = wanted - source.num_examples
        return found

    def dropped(self) -> Iterator[Rejected]:
        return self._sources[0].dropped() if self.info.dropped else iter(())


def _folded_splits(data: PreparedData) -> list[PreparedSplit]:
    return [split for split in data.splits.values() if split.info.source == "train"]


class Fold(PreparedData):
    """An entry whose dev split is one fold, and whose train split is the others. Nothing is copied.

    `held_out` numbers the dev examples, among those of train followed by those that were held out of it.
    """

    def __init__(self, whole: PreparedData, held: NDArray[np.bool_], key: str) -> None:
        super().__init__(whole.entry, hit=whole.hit, task=whole.task, tokenizer=whole._tokenizer)
        self.key, self.layouts, self.held_out = key, whole.layouts, np.flatnonzero(held)
        sources = _folded_splits(whole)
        parts = {
            "train": _Part("train", sources, np.flatnonzero(~held)),
            "dev": _Part("dev", sources, self.held_out),
        }
        others = {name: split for name, split in whole.splits.items() if not name.startswith(tuple(parts))}
        self.splits = {**cast(Any, parts), **others}


def cut_into_folds(data: PreparedData, count: int, seed: int = 0) -> list[Fold]:
    """Fold all that the train files hold. A dev file takes no part."""
    return list(_folds(data, count, seed, range(count)))


def _folds(data: PreparedData, count: int, seed: int, numbers: Iterable[int]) -> Iterator[Fold]:
    examples = (example for split in _folded_splits(data) for example in split.all_examples())
    folds = assign_folds(examples, FAMILIES[data.task.family], count, seed)
    return (Fold(data, folds == each, _KEY.format(data.key, each, count, seed)) for each in numbers)


def entry_key(key: str) -> str:
    """Return the key of the cache entry, given the one that a run recorded."""
    return key.partition("/")[0]


def as_trained_on(data: PreparedData, key: str) -> PreparedData:
    """Return the fold of `data` that a run's key names, or else all of it."""
    if not (found := re.fullmatch(_KEY.format(".+", *[r"(\d+)"] * 3), key)):
        return data
    number, count, seed = map(int, found.groups())
    return next(_folds(data, count, seed, [number]))
