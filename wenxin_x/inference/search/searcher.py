"""What a model keeps between searches: the corpora that it opened last, and its reranker."""

import os
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wenxin_x._support.checks import check_whole_numbers
from wenxin_x.data.formats.objects import object_name
from wenxin_x.dataset.inputs import input_source
from wenxin_x.inference.origin import Origin
from wenxin_x.inference.search.approximate import import_usearch
from wenxin_x.inference.search.corpus import Corpus, Ranking
from wenxin_x.inference.search.documents import filed_documents, listed_documents
from wenxin_x.inference.search.embedder import Embedder
from wenxin_x.inference.search.inputs import object_examples, task_for
from wenxin_x.inference.search.rerank import Reranker
from wenxin_x.inference.search.watching import FileWatch, ObjectWatch
from wenxin_x.model_io.exported import is_export

if TYPE_CHECKING:
    from wenxin_x.inference.model import Model

_CORPORA_KEPT = 4


@dataclass(frozen=True, slots=True, kw_only=True)
class Opening:
    """How a corpus is read, cut and indexed."""

    text: str | None = None
    encoding: str | None = None
    header: bool | None = None
    delimiter: str | None = None
    sheet: str | int | None = None
    passage_tokens: int | None = None
    query_prompt: str = "query"
    document_prompt: str = "document"
    approximate: bool = False

    def __post_init__(self) -> None:
        check_whole_numbers(self, "passage_tokens")

    def reading(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("text", "encoding", "header", "delimiter", "sheet")}


class _Rerankers:
    """Loads a reranker to run as the searching model does, and keeps the last one."""

    def __init__(self, like: Origin) -> None:
        self._like, self._turn = like, threading.Lock()
        self._last: tuple[Any, Reranker] | None = None

    def __call__(self, ranking: Ranking) -> Reranker | None:
        if ranking.rerank is None:
            return None
        with self._turn:
            wanted = ranking.rerank, ranking.rerank_label
            if self._last is None or self._last[0] != wanted:
                self._last = wanted, Reranker(self._loaded(ranking.rerank), ranking.rerank_label)
            return self._last[1]

    def _loaded(self, model: "str | os.PathLike[str] | Model") -> "Model":
        from wenxin_x.inference.loading import load

        if not isinstance(model, str | os.PathLike):
            return model
        precision: Any = "fp32" if is_export(Path(model)) else self._like.precision
        return load(model, backend=self._like.backend, device=self._like.device, precision=precision)


class Searcher:
    def __init__(self, model: "Model") -> None:
        self.embedder = Embedder(model)
        self.reranker = _Rerankers(self.embedder.origin)
        self._kept: list[tuple[Opening, FileWatch | ObjectWatch, Corpus]] = []  # the last used comes last
        self._turn = threading.Lock()

    def current(self, rows: Any, opening: Opening) -> tuple[Corpus, int]:
        """Return the corpus as it is now, and how many passages that took encoding."""
        with self._turn:
            for place in reversed(range(len(self._kept))):
                if self._kept[place][0] == opening and self._kept[place][1].is_same(rows):
                    self._kept.append(self._kept.pop(place))
                    return self._kept[-1][2], 0
            # An earlier version is dropped first, so that the cache can delete the index that it holds.
            self._kept = [each for each in self._kept[1 - _CORPORA_KEPT :] if not each[1].follows(rows)]
            watch, corpus = self.open(rows, opening)
            self._kept.append((opening, watch, corpus))
            return corpus, corpus.encoded

    def open(self, rows: Any, opening: Opening) -> tuple[FileWatch | ObjectWatch, Corpus]:
        """The watch starts before the reading, so that it also notices an edit made meanwhile."""
        if opening.approximate:
            import_usearch()  # before the long wait
        watch: FileWatch | ObjectWatch
        cutter = self.embedder.cutter(opening.document_prompt, opening.passage_tokens)
        if isinstance(rows, Path):
            source = input_source(rows, task_for(self.embedder, "corpus"), **opening.reading())
            watch = FileWatch(rows, source.fingerprint)
            documents = filed_documents(rows, source, cutter)
        else:
            watch = ObjectWatch(rows)
            examples = object_examples(rows, self.embedder, "corpus", opening.text)
            documents = listed_documents(examples, cutter, object_name(rows))
        corpus = Corpus(
            self.embedder,
            documents,
            self.reranker,
            query_prompt=opening.query_prompt,
            document_prompt=opening.document_prompt,
            approximate=opening.approximate,
        )
        return watch, corpus
