"""An approximate index of a corpus: a graph of neighbours, built by usearch and kept in the cache."""

import errno
import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from datasets_cache import CacheError, Entry, EntryWriter, Store
from datasets_cache.manifest import write_stamp
from wenxin_x._support.nearest import BLOCK_ROWS, Block, Matches, Vectors, nearest
from wenxin_x.data.split_info import INDEX_ENTRY
from wenxin_x.errors import ConfigError
from wenxin_x.inference.search.documents import Documents
from wenxin_x.inference.search.entries import check_digests, discard, entries_with, record_digests
from wenxin_x.inference.search.vector_cache import Keys, StoredVectors, keys_digest
from wenxin_x.networks import Indices

logger = logging.getLogger("wenxin_x")

FORMAT_VERSION = 1
RECALL_DEPTH, RECALL_QUERIES, WANTED_RECALL = 10, 200, 0.98
_BREADTHS = (64, 128, 256, 512, 1024)  # how many candidates a walk through the graph keeps
_BUILDING_BREADTH = 96
_STALE_SHARE = 0.1  # an older index is extended, unless more of its texts than this have left the corpus
_INDEX, _KEYS = "index.usearch", "keys.npy"
# usearch has no Manhattan distance. The Euclidean one finds the candidates, and the recall shows the cost.
_METRICS = {"cosine": "cos", "dot": "ip", "euclidean": "l2sq", "manhattan": "l2sq"}


def import_usearch() -> Any:
    try:
        import usearch.index
    except ImportError as error:
        raise ConfigError(
            f"An approximate search needs usearch, which cannot be imported ({error}).\n"
            'Fix: in a checkout of wenxin-x, run pip install ".[search]"; or leave out --approximate.'
        ) from error
    return usearch


class ApproximateIndex:
    """The graph holds 16-bit vectors under their texts' keys. What it finds is scored again exactly."""

    def __init__(self, documents: Documents, vectors: StoredVectors, model: dict[str, Any]) -> None:
        """`model` is the recipe of the vectors."""
        self._documents, self._vectors = documents, vectors
        self._usearch, self._store, self._turn = import_usearch(), Store(), threading.Lock()
        self._by_key = np.argsort(documents.passages.keys, kind="stable")
        self._keys = documents.passages.keys[self._by_key]
        self._kind = {"format": FORMAT_VERSION, "usearch": self._usearch.__version__, "vectors": model}
        self._kind["metric"] = _METRICS[vectors.measure]
        self._replaced: list[str] = []
        recipe = {**self._kind, "texts": keys_digest(self._keys)}
        self._entry, _ = self._store.get_or_build(
            INDEX_ENTRY, recipe, self._build, origin=documents.origin, quiet=True
        )
        discard(self._store, [key for key in self._replaced if key != self._entry.key])
        check_digests(self._entry)
        self._graph = self._new_graph(self._entry.files / _INDEX, view=True)
        self._graph.expansion_search = self._entry.metadata["breadth"]
        self.recall: float = self._entry.metadata["recall"]
        write_stamp(self._entry.path, "used")

    def nearest(self, queries: Vectors, count: int) -> Matches:
        """As the exact search does. Each query gets `count` documents, if the corpus has as many."""
        rows = self._documents.passages.rows
        found = Matches.joined(self._walk(query, number, count) for number, query in enumerate(queries))
        return found.best(rows, count)

    def _walk(self, query: Vectors, number: int, count: int) -> Matches:
        rows, asked = self._documents.passages.rows, 2 * count
        while asked < len(self._graph):
            with self._turn:
                keys = self._graph.search(query, asked, threads=1).keys
            passages = self._passages_of(keys)
            if len(np.unique(rows[passages])) >= count:
                # Equal texts get equal scores only from one product.
                _, firsts, same = np.unique(self._documents.passages.keys[passages], True, True)
                vectors = self._vectors.comparable(self._vectors.take(passages[firsts]))
                [scores] = Block(firsts, vectors, measure=self._vectors.measure).scores(query[None])
                return Matches(np.full(len(passages), number), passages, scores[same])
            asked *= 4  # they were passages of a few documents, or texts that have left the corpus
        everything = nearest(query[None], self._vectors.blocks(), rows, count)
        return everything._replace(queries=everything.queries + number)

    def _passages_of(self, keys: Keys) -> Indices:
        firsts, ends = np.searchsorted(self._keys, keys), np.searchsorted(self._keys, keys, side="right")
        counts = ends - firsts
        return self._by_key[np.repeat(ends - np.cumsum(counts), counts) + np.arange(counts.sum())]

    def _new_graph(self, path: Path | None = None, *, view: bool = False) -> Any:
        return self._usearch.index.Index(
            ndim=self._vectors.width,
            metric=self._kind["metric"],
            dtype="f16",
            expansion_add=_BUILDING_BREADTH,
            enable_key_lookups=False,
            path=path,
            view=view,
        )

    def _build(self, writer: EntryWriter) -> None:
        keys, firsts = np.unique(self._documents.passages.keys, return_index=True)
        self._graph, held = self._earlier_graph(keys)
        new = np.sort(firsts[~np.isin(keys, held, assume_unique=True)])
        for start in range(0, len(new), 4 * BLOCK_ROWS):
            numbers = new[start : start + 4 * BLOCK_ROWS]
            span = f"{start + 1:,} to {start + len(numbers):,} of {len(new):,}"
            logger.info("%s: adding passages to the approximate index, %s.", self._documents.origin, span)
            self._graph.add(
                self._documents.passages.keys[numbers], self._vectors.take(numbers), threads=_threads()
            )
        writer.metadata.update(self._tune())
        np.save(writer.files / _KEYS, np.union1d(keys, held))
        try:
            self._graph.save(writer.files / _INDEX)
        except RuntimeError as error:  # usearch gives no error number, and the folder is our own
            raise OSError(errno.ENOSPC, str(error)) from error
        record_digests(writer)

    def _earlier_graph(self, keys: Keys) -> tuple[Any, Keys]:
        """Return the graph of a corpus that was nearly this one, with its keys; or else an empty graph."""
        for found in entries_with(self._store, INDEX_ENTRY, self._kind):
            with suppress(CacheError, OSError, ValueError):  # it is damaged, or was just pruned
                entry = Entry(found.path)
                held = np.load(entry.files / _KEYS)
                if np.isin(held, keys, assume_unique=True).mean() >= 1 - _STALE_SHARE:
                    check_digests(entry)
                    graph = self._new_graph(entry.files / _INDEX)
                    if entry.origin == self._documents.origin:
                        self._replaced.append(entry.key)
                    return graph, held
        return self._new_graph(), keys[:0]

    def _tune(self) -> dict[str, Any]:
        """Find the narrowest walk that has the wanted recall, with some of the passages as queries."""
        size = min(RECALL_QUERIES, len(self._vectors))
        sample = np.random.default_rng(0).choice(len(self._vectors), size, replace=False)
        recall = self.recall_on(self._vectors.comparable(self._vectors.take(sample)), own=sample)
        for breadth in _BREADTHS:
            self._graph.expansion_search = breadth
            if (found := recall()) >= WANTED_RECALL:
                break
        return {"breadth": breadth, "recall": found}

    def recall_on(self, queries: Vectors, own: Indices | None = None) -> Callable[[], float]:
        """Return a function that measures the share of the exact best documents that the index finds.

        If the queries are the passages `own`, their documents do not count: those are too easy to find.
        """
        rows = self._documents.passages.rows

        def counted(matches: Matches) -> Matches:
            if own is not None:
                matches = matches.take(rows[matches.passages] != rows[own[matches.queries]])
            return matches.take(matches.ranks() < RECALL_DEPTH)

        exact = counted(nearest(queries, self._vectors.blocks(), rows, RECALL_DEPTH + 1))
        floors = np.full(len(queries), np.inf)
        np.minimum.at(floors, exact.queries, exact.scores)
        floors -= 1e-6 * np.maximum(1, np.abs(np.nan_to_num(floors)))  # a document that ties is as good

        def measure() -> float:
            found = counted(self.nearest(queries, RECALL_DEPTH + 1))
            right = np.count_nonzero(found.scores >= floors[found.queries])
            return right / len(exact.scores) if len(exact.scores) else 1.0

        return measure


def _threads() -> int:
    """As many as the frameworks take. To usearch, 0 means every core."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdecimal() else 0
