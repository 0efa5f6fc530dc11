"""The methods with which a `Model` searches."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from wenxin_x._support.files import check_output, new_output
from wenxin_x._support.nearest import QUERIES_AT_ONCE, Vectors
from wenxin_x.data.arguments import from_keywords
from wenxin_x.data.examples import Example
from wenxin_x.dataset.inputs import read_inputs
from wenxin_x.errors import ConfigError
from wenxin_x.inference.origin import Origin
from wenxin_x.inference.search.approximate import RECALL_DEPTH
from wenxin_x.inference.search.corpus import Corpus, Ranking, Result
from wenxin_x.inference.search.inputs import as_rows, object_examples, task_for
from wenxin_x.inference.search.results import write_results
from wenxin_x.inference.search.searcher import Opening, Searcher
from wenxin_x.inference.search.vector_cache import VectorCache
from wenxin_x.inference.writers import choose_format

if TYPE_CHECKING:
    from wenxin_x.inference.model import Model

logger = logging.getLogger("wenxin_x")


class Searching:
    """A base of `Model`."""

    _origin: Origin  # set by `load`

    @cached_property
    def _searcher(self) -> Searcher:
        return Searcher(cast("Model", self))

    def search(
        self,
        query: str | Iterable[str | Mapping[str, Any]] | None = None,
        corpus: Any = None,
        *,
        queries: Any = None,
        output: str | os.PathLike[str] | None = None,
        top_k: int = 10,
        rerank: "str | os.PathLike[str] | Model | None" = None,
        rerank_label: str | None = None,
        candidates: int | None = None,
        approximate: bool = False,
        passage_tokens: int | None = None,
        query_prompt: str = "query",
        document_prompt: str = "document",
        text: str | None = None,
        query_text: str | None = None,
        encoding: str | None = None,
        header: bool | None = None,
        delimiter: str | None = None,
        sheet: str | int | None = None,
        overwrite: bool = False,
        format: str | None = None,
    ) -> Any:
        """Find the `top_k` best documents of `corpus` for each query. docs/search.md describes the options.

        `corpus` and `queries` are each a file, a list, a DataFrame or a `datasets.Dataset`. One `query` gives
        `{"hits": [...]}`, and several give a list of those. With `output` they are written there instead,
        and counts are returned. The corpus stays open for the next call, which notices if it was edited.
        """
        opening, ranking = from_keywords(Opening, locals()), from_keywords(Ranking, locals())
        if corpus is None or (query is None) == (queries is None):
            raise ConfigError(
                "A search needs a corpus, and either one query or several.\n"
                "Fix: give --corpus FILE, with --query TEXT or with --queries FILE."
            )
        searcher, rows = self._searcher, as_rows(corpus, "corpus")
        asked = as_rows([query] if isinstance(query, str) else queries if query is None else query, "queries")

        def read() -> Iterator[Example]:
            if isinstance(asked, Path):
                return read_inputs(
                    asked, task_for(searcher.embedder, "queries"), text=query_text, encoding=encoding
                )
            return object_examples(asked, searcher.embedder, "queries", query_text)

        # Whatever can be refused is refused before the corpus is encoded, which may take hours.
        next(read(), None)
        searcher.reranker(ranking)
        if output is not None:
            target = Path(output).expanduser()
            format = choose_format(target, format)
            sources = [each for each in (rows, asked) if isinstance(each, Path) and each.exists()]
            clash = next(
                (each for each in sources if target.exists() and each.samefile(target)), Path(os.devnull)
            )
            check_output(clash, target, overwrite=overwrite)
        opened, encoded = searcher.current(rows, opening)
        answers = opened._stream(read(), ranking)
        if output is None:
            results = [result for _, result in answers]
            return results[0] if isinstance(query, str) else results
        with new_output(target, overwrite=overwrite) as partial:
            counts = _write(partial, cast(str, format), opened, answers)
        return counts | {"documents": len(opened), "passages": opened.passages, "encoded": encoded}

    def open_corpus(
        self,
        corpus: Any,
        *,
        approximate: bool = False,
        passage_tokens: int | None = None,
        query_prompt: str = "query",
        document_prompt: str = "document",
        text: str | None = None,
        encoding: str | None = None,
        header: bool | None = None,
        delimiter: str | None = None,
        sheet: str | int | None = None,
    ) -> Corpus:
        """Read a corpus and encode what the cache lacks, as `search` does, and return it ready to search."""
        opening = from_keywords(Opening, locals())
        return self._searcher.open(as_rows(corpus, "corpus"), opening)[1]

    def cached_vectors(
        self, texts: Iterable[str | Mapping[str, Any]], *, prompt: str | None = None
    ) -> Vectors:
        """Return what `embed` would, but encode only the texts that the cache lacks, and keep those there."""
        embedder = self._searcher.embedder
        listed = [example.text for example in object_examples(texts, embedder, "corpus")]
        if not listed:
            return embedder.embed([], prompt)
        return VectorCache(embedder, prompt).of_texts(listed, "<list>").take(np.arange(len(listed)))


def _write(
    path: Path, format: str, corpus: Corpus, answers: Iterable[tuple[Example, Result]]
) -> dict[str, Any]:
    """Return the counts; after an approximate search, also its recall on the first of these queries."""
    counts: dict[str, Any] = dict.fromkeys(("queries", "empty", "truncated"), 0)
    first: list[str] = []

    def counted() -> Iterator[tuple[Example, Result]]:
        for query, result in answers:
            counts["queries"] += 1
            counts["empty"] += "empty" in result
            counts["truncated"] += "truncated" in result
            if len(first) < QUERIES_AT_ONCE and "empty" not in result:
                first.append(query.text)
            yield query, result

    write_results(path, format, counted())
    if corpus.recall is not None:
        counts["recall"] = corpus.measure_recall(first) if first else corpus.recall
        share = 100 * counts["recall"]
        logger.info("On %d of these queries it found %.1f%% of the top %d.", len(first), share, RECALL_DEPTH)
    return counts
