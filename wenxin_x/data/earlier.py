"""What the run that is being continued means for new data: the rows that it saw, and its vocabularies."""

import hashlib
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wenxin_x.data.duplicates import text_key
from wenxin_x.data.examples import Example
from wenxin_x.data.holdout import Holdout
from wenxin_x.data.tokenizers.base import digest_of
from wenxin_x.data.vocabulary import Vocabulary

if TYPE_CHECKING:
    from wenxin_x.data.rules import DataRules

Keys: TypeAlias = NDArray[np.int64]

_NEARLY_ALL = 0.95  # of the rows that were held out before; the rest would not be worth a changed dev split


def no_keys() -> Keys:
    return np.zeros(0, np.int64)


class RowKeys:
    """Knows a row by its input alone, so one with a corrected label is still the same. Keys are stored.

    Where a family keeps the rows of one text together, as the questions on a passage, that text is a key too.
    """

    def __init__(self, rules: "DataRules") -> None:
        self._by_text, self._keys = rules.holdout().by_text, array("q")

    def add(self, examples: Iterable[Example]) -> "RowKeys":
        for each in examples:
            whole = text_key(each.text if each.text_pair is None else f"{each.text}\0{each.text_pair}")
            self._keys.extend((whole, text_key(each.text) if self._by_text else whole))
        return self

    def distinct(self) -> Keys:
        return np.unique(np.asarray(self._keys))

    def among(self, keys: Keys) -> NDArray[np.bool_]:
        """Return whether each row has one of `keys`, which are sorted."""
        own = np.asarray(self._keys).reshape(-1, 2)
        if not len(keys):
            return np.zeros(len(own), bool)
        return np.asarray((keys.take(np.searchsorted(keys, own), mode="clip") == own).any(axis=1))


@dataclass(frozen=True, eq=False)
class SeenRows:
    trained: Keys = field(default_factory=no_keys)
    held_out: Keys = field(default_factory=no_keys)  # of train, as dev; none of them is in `trained`

    def joined(self, other: "SeenRows") -> "SeenRows":
        trained = np.union1d(self.trained, other.trained)
        return SeenRows(trained, np.setdiff1d(np.union1d(self.held_out, other.held_out), trained))


@dataclass(frozen=True, eq=False, kw_only=True)
class Earlier:
    name: str  # for messages
    rows: SeenRows
    vocabulary: Vocabulary | None = None  # of a plain tokenizer. Its tokens keep their ids.
    target_vocabulary: Vocabulary | None = None

    def recipe(self, *, holds_out_dev: bool) -> dict[str, Any]:
        """Return its part of a cache key."""
        recipe: dict[str, Any] = {}
        if holds_out_dev and len(self.rows.trained):
            parts = self.rows.trained, self.rows.held_out
            recipe["earlier rows"] = [
                hashlib.sha256(each.astype("<i8").tobytes()).hexdigest() for each in parts
            ]
        if words := [each.tokens for each in (self.vocabulary, self.target_vocabulary) if each]:
            recipe["earlier tokens"] = digest_of(words)
        return recipe


def extended(old: Vocabulary, tokens: Sequence[str]) -> Vocabulary:
    added = [token for token in tokens if token not in old]
    return Vocabulary([*old.tokens, *added], padding=old.padding, unknown=old.unknown)


class UnseenHoldout(Holdout):
    """Dev keeps the rows that were held out before, and takes its usual share of those that are new.

    Filling it from all the untrained rows would take most of a new label's, and leave few to learn from.
    """

    def __init__(self, rules: "DataRules", seen: SeenRows) -> None:
        super().__init__()
        self._rules, self._seen = rules, seen
        self._old, self._new = rules.holdout(), rules.holdout()
        self._was_held, self._is_new = array("b"), array("b")

    def add(self, examples: Sequence[Example]) -> None:
        keys = RowKeys(self._rules).add(examples)
        untrained = ~keys.among(self._seen.trained)
        was_held = keys.among(self._seen.held_out) & untrained
        for holdout, marks, own in (
            (self._old, self._was_held, was_held.tolist()),
            (self._new, self._is_new, (untrained & ~was_held).tolist()),
        ):
            holdout.add(list(compress(examples, own)))
            marks.extend(own)

    def choose(self, fraction: float, seed: int) -> NDArray[np.bool_]:
        was_held, is_new = np.asarray(self._was_held, bool), np.asarray(self._is_new, bool)
        chosen = was_held.copy()
        if was_held.any() and (share := fraction * (~is_new).sum() / was_held.sum()) < _NEARLY_ALL:
            chosen[was_held] = self._old.choose(float(share), seed)
        if is_new.any():
            chosen[is_new] = self._new.choose(fraction, seed)
        return chosen
