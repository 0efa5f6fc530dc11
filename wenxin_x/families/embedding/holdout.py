"""Chooses a dev split on which retrieval can be scored, and which shares no text with train."""

import warnings
from array import array
from collections.abc import Sequence

import numpy as np

from wenxin_x.data.duplicates import clusters, text_key
from wenxin_x.data.examples import Example
from wenxin_x.data.holdout import Holdout
from wenxin_x.errors import WenxinXWarning
from wenxin_x.families.embedding.encoding import label_key
from wenxin_x.families.embedding.kinship import Flags
from wenxin_x.networks import Indices

_LARGEST_SHARE = 0.25  # of the examples, in one cluster that may go to dev


class WholeClusters(Holdout):
    """A passage takes all its queries along, and a query all its passages. It keeps 16 bytes an example."""

    by_text = True

    def __init__(self) -> None:
        super().__init__()
        self.manner = "no text on both sides"
        self._firsts, self._seconds, self._labelled = array("q"), array("q"), False

    def add(self, examples: Sequence[Example]) -> None:
        for each in examples:
            self._labelled = each.text_pair is None
            self._firsts.append(text_key(each.text))
            self._seconds.append(
                label_key(each.target) if each.text_pair is None else text_key(each.text_pair)
            )

    def choose(self, fraction: float, seed: int) -> Flags:
        firsts, seconds = np.asarray(self._firsts), np.asarray(self._seconds)
        # RandomState's stream is frozen, so no NumPy release changes a split.
        wanted, random = int(len(firsts) * fraction + 1e-9), np.random.RandomState(seed)
        if not wanted:
            return np.zeros(len(firsts), bool)
        if self._labelled:
            return _in_twos(firsts, seconds, wanted, random)
        chosen = _some_of(clusters(firsts, seconds), wanted, random)
        if chosen.any():
            return chosen
        chosen = _some_of(np.unique(firsts, return_inverse=True)[1], wanted, random)
        if chosen.any():
            _warn_of_shared_answers()
        return chosen

    def strata(self) -> Indices:
        return np.asarray(self._seconds) if self._labelled else np.zeros_like(self._seconds)

    def groups(self, parts: int) -> Indices | None:
        if self._labelled:
            return None
        whole = clusters(np.asarray(self._firsts), np.asarray(self._seconds))
        sizes = np.bincount(whole)
        if len(sizes) >= 2 * parts and sizes.max() <= max(1 / parts, _LARGEST_SHARE) * len(whole):
            return whole
        _warn_of_shared_answers()
        return np.unique(self._firsts, return_inverse=True)[1]


def _warn_of_shared_answers() -> None:
    warnings.warn(
        "The pairs share so many texts that no part of them stands alone. Dev has queries of its "
        "own, but their answers are also in train, so it does not show how new passages would fare.",
        WenxinXWarning,
        stacklevel=3,
    )


def _some_of(numbers: Indices, wanted: int, random: np.random.RandomState) -> Flags:
    """Take whole clusters, and two at least, since a query needs a wrong answer too. If it cannot, none."""
    sizes = np.bincount(numbers)
    order = random.permutation(len(sizes))
    order = order[sizes[order] <= max(wanted, _LARGEST_SHARE * len(numbers))]
    taken = order[: max(2, np.searchsorted(np.cumsum(sizes[order]), wanted) + 1)]
    enough = 2 <= len(taken) < len(sizes) and 2 * sizes[taken].sum() >= wanted
    return np.isin(numbers, taken) & enough


def _in_twos(texts: Indices, labels: Indices, wanted: int, random: np.random.RandomState) -> Flags:
    """A dev text needs another of its label to find, and train keeps two of each label."""
    keys, first = np.unique(texts, return_index=True)
    order = random.permutation(len(keys))
    order = order[np.argsort(labels[first][order], kind="stable")]
    in_order = labels[first][order]
    places = np.arange(len(order)) - np.searchsorted(in_order, in_order)
    seconds = np.flatnonzero((places % 2 == 1) & (places > 1))
    count = min(len(seconds), max(2, round(wanted * len(keys) / len(texts) / 2)))
    picks = seconds[((np.arange(count) + 0.5) * len(seconds) / max(count, 1)).astype(np.int64)]
    return np.isin(texts, keys[order[np.concatenate([picks - 1, picks])]])
