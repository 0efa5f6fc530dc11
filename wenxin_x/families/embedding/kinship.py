"""Which texts belong together, across all the rows of a split."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wenxin_x.networks import Weights

Keys: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]

_MATCH_FROM = 2 / 3  # of the way from a split's lowest score to its highest
_SCORES_AT_ONCE = 1 << 23


def matches(scores: NDArray[Any]) -> Flags:
    """Which pairs count as right answers: those with a high score, and those with none, which is NaN."""
    unscored: Flags = np.isnan(scores)
    if unscored.all():
        return unscored
    low, high = np.nanmin(scores), np.nanmax(scores)
    high_enough = scores >= low + (high - low) * _MATCH_FROM - 1e-6 if high > low else scores > 0
    return np.asarray(unscored | high_enough)


class Kinship:
    """Two texts are kin if they share a group: a pair that matches, or a label."""

    def __init__(self, texts: Keys, groups: Keys) -> None:
        """Each text is in the group at the same place."""
        from scipy import sparse

        self._keys, rows = np.unique(texts, return_inverse=True)
        names, columns = np.unique(groups, return_inverse=True)
        shape = len(self._keys) + 1, len(names) + 1  # the last row is of any other text, and is empty
        self._groups = sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)

    @classmethod
    def of_pairs(cls, firsts: Keys, seconds: Keys) -> "Kinship":
        return cls(np.concatenate([firsts, seconds]), np.tile(np.arange(len(firsts)), 2))

    def _groups_of(self, texts: Keys) -> Any:
        places = np.searchsorted(self._keys, texts)
        known = np.append(self._keys, 0)[places] == texts
        return self._groups[np.where(known, places, len(self._keys))]

    def among(self, queries: Keys, texts: Keys) -> Flags:
        """[queries, texts]: whether each text is kin to the query, or is the query itself."""
        return self._among(queries, texts, self._groups_of(texts).T)

    def _among(self, queries: Keys, texts: Keys, members: Any) -> Flags:
        return np.asarray(((self._groups_of(queries) @ members).toarray() > 0) | (queries[:, None] == texts))

    def cosines(
        self, queries: Keys, query_vectors: Weights, texts: Keys, text_vectors: Weights
    ) -> Iterator[tuple[slice, Weights, Flags]]:
        """Yield a block of the queries at a time: its place, its cosine with every text, and `among`."""
        members, candidates = self._groups_of(texts).T.tocsr(), unit_rows(text_vectors).T
        size = max(1, _SCORES_AT_ONCE // len(texts))
        for start in range(0, len(queries), size):
            block = slice(start, start + size)
            scores = unit_rows(query_vectors[block]) @ candidates
            yield block, scores, self._among(queries[block], texts, members)


def unit_rows(vectors: Weights) -> Weights:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))
