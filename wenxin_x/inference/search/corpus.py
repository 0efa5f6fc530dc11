"""A corpus that is open for searching."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeAlias

from wenxin_x._support.checks import check_whole_numbers
from wenxin_x._support.nearest import BLOCK_ROWS, QUERIES_AT_ONCE, Vectors, nearest
from wenxin_x.data.arguments import from_keywords
from wenxin_x.data.examples import Example
from wenxin_x.errors import ConfigError
from wenxin_x.inference.search.approximate import RECALL_DEPTH, ApproximateIndex
from wenxin_x.inference.search.documents import Documents
from wenxin_x.inference.search.embedder import Embedder
from wenxin_x.inference.search.inputs import object_examples
from wenxin_x.inference.search.rerank import Reranker
from wenxin_x.inference.search.vector_cache import VectorCache

if TYPE_CHECKING:
    from wenxin_x.inference.model import Model

logger = logging.getLogger("wenxin_x")

Result: TypeAlias = dict[str, Any]
RerankModel: TypeAlias = "str | os.PathLike[str] | Model"

_USUAL_CANDIDATES = 50


@dataclass(frozen=True, slots=True, kw_only=True)
class Ranking:
    top_k: int = 10
    rerank: "RerankModel | None" = None
    rerank_label: str | None = None
    candidates: int | None = None

    def __post_init__(self) -> None:
        check_whole_numbers(self, "top_k")
        if self.top_k is None:
            raise ConfigError("top_k is None.\nFix: use a whole number, 1 or more.")
        check_whole_numbers(self, "candidates")
        if self.candidates is not None and self.candidates < self.top_k:
            raise ConfigError(
                f"candidates is {self.candidates}, too few to choose the top {self.top_k} from.\n"
                f"Fix: raise --candidates to {self.top_k} or more, or lower --top-k."
            )
        if not (isinstance(self.rerank, str | os.PathLike | None) or hasattr(self.rerank, "predict_file")):
            raise ConfigError(
                f"rerank is {self.rerank!r:.60}.\nFix: give a model's id or folder, or a loaded one."
            )
        if self.rerank is None and (self.candidates, self.rerank_label) != (None, None):
            raise ConfigError("--candidates and --rerank-label are for reranking.\nFix: add --rerank MODEL.")

    @property
    def depth(self) -> int:
        """How many documents the vectors must find."""
        return self.top_k if self.rerank is None else self.candidates or max(self.top_k, _USUAL_CANDIDATES)


class Corpus:
    """Made by `Model.open_corpus`. It stays as it was opened, whatever becomes of its file or list.

    `len()` counts its rows and `passages` its vectors, of which `encoded` were not in the cache. `recall` is
    the approximate index's, or None. Threads may share one.
    """

    def __init__(
        self,
        embedder: Embedder,
        documents: Documents,
        reranker: Callable[[Ranking], Reranker | None],
        *,
        query_prompt: str,
        document_prompt: str,
        approximate: bool,
    ) -> None:
        self._embedder, self._documents, self._reranker = embedder, documents, reranker
        self._query_prompt, self._query_cutter = query_prompt, embedder.cutter(query_prompt)
        cache = VectorCache(embedder, document_prompt)
        self._vectors = cache.of_keys(documents.passages.keys, documents.passage_texts, documents.origin)
        self.passages, self.encoded = len(self._vectors), cache.encoded
        self._index = None
        if approximate:
            self._index = ApproximateIndex(documents, self._vectors, cache.recipe)
            logger.info(
                "The approximate index finds %.1f%% of the exact top %d, with its own passages as queries.",
                100 * self._index.recall,
                RECALL_DEPTH,
            )
        self.recall = self._index.recall if self._index else None

    def __len__(self) -> int:
        return self._documents.count

    def search(
        self,
        queries: Iterable[str | Mapping[str, Any]],
        *,
        top_k: int = 10,
        rerank: "RerankModel | None" = None,
        rerank_label: str | None = None,
        candidates: int | None = None,
    ) -> list[Result]:
        """Return `{"hits": [...]}` for each query, in order. The options are those of `Model.search`."""
        ranking = from_keywords(Ranking, locals())
        examples = object_examples(queries, self._embedder, "queries")
        return [result for _, result in self._stream(examples, ranking)]

    def measure_recall(self, queries: Sequence[str]) -> float:
        """Return the share of these queries' exact top 10 that a search finds."""
        texts = [text for text in queries if text.strip()][:QUERIES_AT_ONCE]
        return self._index.recall_on(self._embed(texts))() if self._index and texts else 1.0

    def _embed(self, queries: list[str]) -> Vectors:
        return self._vectors.comparable(self._embedder.embed(queries, self._query_prompt))

    def _stream(self, queries: Iterable[Example], ranking: Ranking) -> Iterator[tuple[Example, Result]]:
        reranker = self._reranker(ranking)
        depth = min(ranking.depth, len(self))
        size = max(1, min(QUERIES_AT_ONCE, BLOCK_ROWS // depth))
        remaining = iter(queries)
        while chunk := list(islice(remaining, size)):
            texts = [query.text for query in chunk]
            hits = self._hits(texts, depth)
            if reranker:
                hits = reranker.reranked(texts, hits)
            cut = self._query_cutter.too_long(texts)
            for number, (query, found) in enumerate(zip(chunk, hits, strict=True)):
                result: Result = {} if query.id is None else {"id": query.id}
                result["hits"] = found[: ranking.top_k]
                if not query.text.strip():
                    result["empty"] = True
                elif number in cut:
                    result["truncated"] = True
                yield query, result

    def _hits(self, queries: list[str], count: int) -> list[list[dict[str, Any]]]:
        hits: list[list[dict[str, Any]]] = [[] for _ in queries]
        if asked := [number for number, text in enumerate(queries) if text.strip()]:
            vectors = self._embed([queries[number] for number in asked])
            if self._index:
                matches = self._index.nearest(vectors, count)
            else:
                matches = nearest(vectors, self._vectors.blocks(), self._documents.passages.rows, count)
            if self._vectors.measure == "cosine":  # rounding may take it past 1
                matches = matches._replace(scores=matches.scores.clip(-1, 1))
            for query, passage, score in zip(*(column.tolist() for column in matches), strict=True):
                hits[asked[query]].append(self._documents.hit(passage, score))
        return hits
