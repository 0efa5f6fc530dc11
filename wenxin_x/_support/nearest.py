"""Exact nearest neighbours, a block of vectors at a time, so that memory does not grow with the corpus."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Indices: TypeAlias = NDArray[np.integer[Any]]
Vectors: TypeAlias = NDArray[np.float32]

BLOCK_ROWS = 16_384
QUERIES_AT_ONCE = 256  # their scores for one block take 16 MB
_DISTANCES = {"euclidean": "euclidean", "manhattan": "cityblock"}  # with SciPy's names
MEASURES = ("cosine", "dot", *_DISTANCES)


class Block(NamedTuple):
    """Some passages, in rising order, with their vectors."""

    passages: Indices
    vectors: Vectors
    rows: Indices | None = None  # each passage's row of `vectors`, unless they line up
    scales: Vectors | None = None  # each passage's score is multiplied by its own
    measure: str = (
        "dot"  # for "cosine", the queries have length 1, and `vectors` too unless there are `scales`
    )

    def scores(self, queries: Vectors) -> Vectors:
        """Return [queries, passages]. A distance is negated, so that the highest score is always the best."""
        if self.measure in _DISTANCES:
            from scipy.spatial.distance import cdist

            scores: Vectors = (0 - cdist(queries, self.vectors, _DISTANCES[self.measure])).astype(np.float32)
        elif len(queries) == 1:
            # Row by row, on this thread. It waits for memory either way, and BLAS's threads would also wait
            # for the cores on which the framework's still spin after encoding the query.
            scores = (self.vectors[:, None, :] @ queries.T).reshape(1, -1)
        else:
            scores = queries @ self.vectors.T
        if self.rows is not None:
            scores = scores.take(self.rows, axis=1)
        if self.scales is not None:
            scores *= self.scales
        return scores


class Matches(NamedTuple):
    """Passages that queries found, as three columns."""

    queries: Indices
    passages: Indices
    scores: Vectors

    @classmethod
    def joined(cls, parts: Iterable["Matches"]) -> "Matches":
        none = cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32))
        return cls(*map(np.concatenate, zip(none, *parts, strict=True)))

    def take(self, which: NDArray[Any]) -> "Matches":
        return Matches(self.queries[which], self.passages[which], self.scores[which])

    def ranks(self) -> Indices:
        """Each one's place among its query's, from 0. They must be sorted by query."""
        return np.arange(len(self.queries)) - np.searchsorted(self.queries, self.queries)

    def best(self, documents: Indices, count: int) -> "Matches":
        """Keep the best passage of each query's `count` best documents, sorted by query and then by score.

        `documents` has each passage's document. Of equal scores, the earlier passage wins.
        """
        ranked = self.take(np.lexsort((self.passages, -self.scores, self.queries)))
        pairs = documents[ranked.passages] * (ranked.queries.max(initial=0) + 1) + ranked.queries
        distinct = ranked.take(np.sort(np.unique(pairs, return_index=True)[1]))
        return distinct.take(distinct.ranks() < count)


def inverse_lengths(vectors: Vectors) -> Vectors:
    """A vector of zeros gets a finite one, and so the cosine 0 with everything."""
    lengths: Vectors = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return np.reciprocal(np.maximum(lengths, np.float32(1e-12)))


def unit(vectors: Vectors) -> Vectors:
    return vectors * inverse_lengths(vectors)[:, None]


def nearest(queries: Vectors, blocks: Iterable[Block], documents: Indices, count: int) -> Matches:
    """Return what `Matches.best` would keep of every query's product with every passage."""
    kept, waiting = Matches.joined([]), []
    floors = np.full(len(queries), -np.inf, np.float32)  # a lower score can no longer be among the best
    for block in blocks:
        scores = block.scores(queries)
        hopeful = scores >= floors[:, None]
        if np.count_nonzero(hopeful) > 8 * count * len(queries):
            np.maximum(floors, _last_place(scores, documents[block.passages], count), out=floors)
            hopeful = scores >= floors[:, None]
        asking, columns = np.divmod(np.flatnonzero(hopeful), len(block.passages))
        waiting.append(Matches(asking, block.passages[columns], scores[asking, columns]))
        if sum(len(each.queries) for each in waiting) > BLOCK_ROWS:
            kept, waiting = Matches.joined([kept, *waiting]).best(documents, count), []
            last = kept.take(kept.ranks() == count - 1)
            floors[last.queries] = last.scores
    return Matches.joined([kept, *waiting]).best(documents, count)


def _last_place(scores: Vectors, documents: Indices, count: int) -> Vectors:
    """Return each query's score for its `count`th best document of one block."""
    firsts = np.flatnonzero(np.diff(documents, prepend=-1))
    if len(firsts) < count:
        return np.full(len(scores), -np.inf, np.float32)
    if len(firsts) < len(documents):
        scores = np.maximum.reduceat(scores, firsts, axis=1)
    return np.partition(scores, -count, axis=1)[:, -count]
