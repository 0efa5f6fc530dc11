"""People type one label in several ways: `Praise`, `praise `, `Praise.`; `1`, `1.0`. They are one class."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

from wenxin_x.data.annotations import is_annotated, renamed
from wenxin_x.data.encoders.labels import labels_in
from wenxin_x.data.examples import Example

_WHOLE_NUMBER = re.compile(r"([-+]?\d+)(\.0+|(\.0+)?[eE]\+00)")  # as pandas and spreadsheets write one
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u2060\ufeff"))
_SPAN_TAG = re.compile(r"[BIMESLU][-_].+", re.IGNORECASE)


def spelling_key(label: str, *, tags: bool = False) -> str:
    """Equal for the spellings of one label. Case tells single letters apart, and parts of speech."""
    key = " ".join(unicodedata.normalize("NFKC", label).translate(_INVISIBLE).split())
    if number := _WHOLE_NUMBER.fullmatch(key):
        return number[1]
    if tags and not _SPAN_TAG.fullmatch(key):
        return label.strip() or label
    key = key.rstrip(".。 ") or key
    return key if len(key) == 1 else key.casefold()


class Spellings:
    """Gives each of `labels` its other spellings. Two of them that are spelt alike take only their own."""

    def __init__(self, labels: Iterable[str], *, tags: bool) -> None:
        self.labels, self._key = dict.fromkeys(labels), partial(spelling_key, tags=tags)

    @classmethod
    def commonest(cls, counts: Counter[str], *, tags: bool, apart: Sequence[str] = ()) -> "Spellings":
        """Keep those in `apart`, and of any other label its commonest spelling; on a tie, the first seen."""
        kept = {spelling_key(label, tags=tags): label for label in apart}
        for label, _ in counts.most_common():
            kept.setdefault(spelling_key(label, tags=tags), label)
        return cls([*apart, *kept.values()], tags=tags)

    @cached_property
    def _by_key(self) -> dict[str, str]:
        keys = Counter(map(self._key, self.labels))
        return {key: label for label in self.labels if keys[key := self._key(label)] == 1}

    def others(self, found: Iterable[str]) -> dict[str, str]:
        """Map those of `found` that are another spelling of a label to that label."""
        unknown = (label for label in found if label not in self.labels)
        return {label: meant for label in unknown if (meant := self._by_key.get(self._key(label)))}


def count_labels(examples: Iterable[Example]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for target, times in Counter(map(attrgetter("target"), examples)).items():
        for label in labels_in(target):
            counts[label] += times
    return counts


def respelled(example: Example, others: Mapping[str, str]) -> Example:
    target: Any = example.target
    if isinstance(target, str):
        return example._replace(target=others.get(target, target))
    if not target:
        return example
    if is_annotated(target):
        return example._replace(target=renamed(target, others))
    labels = [others.get(label, label) for label in target]
    return example._replace(target=tuple(labels if example.words else dict.fromkeys(labels)))
