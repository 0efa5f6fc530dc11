"""A corpus's texts and ids, and its passages. A file's are kept in the cache, and mapped from there."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from datasets_cache import Entry, EntryWriter, Store
from wenxin_x._support.version import VERSION
from wenxin_x.data.examples import Example, Source
from wenxin_x.data.records import json_strings, strings
from wenxin_x.data.split_info import CORPUS_ENTRY
from wenxin_x.dataset.inputs import checked_examples
from wenxin_x.errors import DataError
from wenxin_x.inference.predictor import in_chunks
from wenxin_x.inference.search.passages import Cutter
from wenxin_x.inference.search.vector_cache import Keys, text_keys
from wenxin_x.networks import Indices


class Passages(NamedTuple):
    """Columns, in the corpus's order."""

    rows: Indices  # each one's document
    starts: Indices
    ends: Indices
    keys: Keys


@dataclass(frozen=True, slots=True, kw_only=True)
class Documents:
    origin: str
    count: int
    text: Callable[[int], str]
    id: Callable[[int], Any]
    passages: Passages
    entry: Entry | None = None  # held, so that it is not pruned

    def passage_texts(self, numbers: Indices) -> list[str]:
        rows, starts, ends = (column[numbers].tolist() for column in self.passages[:3])
        whole = {row: self.text(row) for row in set(rows)}
        return [whole[row][start:end] for row, start, end in zip(rows, starts, ends, strict=True)]

    def hit(self, passage: int, score: float) -> dict[str, Any]:
        row, start, end = (int(column[passage]) for column in self.passages[:3])
        text = self.text(row)
        hit = {"row": row, "id": self.id(row), "text": text, "score": score}
        if end - start < len(text):
            hit["passage"] = {"start": start, "end": end, "text": text[start:end]}
        return hit


def listed_documents(examples: Iterable[Example], cutter: Cutter, origin: str) -> Documents:
    texts: list[str] = []
    ids: list[Any] = []
    parts = []
    for chunk, passages in _with_passages(examples, cutter, origin):
        texts += [example.text for example in chunk]
        ids += [example.id for example in chunk]
        parts.append(passages)
    passages = Passages(*map(np.concatenate, zip(*parts, strict=True)))
    return Documents(
        origin=origin, count=len(texts), text=texts.__getitem__, id=ids.__getitem__, passages=passages
    )


def filed_documents(path: Path, source: Source, cutter: Cutter) -> Documents:
    fingerprint = source.fingerprint()

    def build(writer: EntryWriter) -> None:
        for chunk, passages in _with_passages(checked_examples(source), cutter, str(path)):
            texts, ids = [example.text for example in chunk], [example.id for example in chunk]
            writer.append("documents", {"text": strings(texts), "id": json_strings(ids)})
            writer.append("passages", passages._asdict())
        if source.fingerprint() != fingerprint:
            raise DataError(
                f"{path} changed while it was being read.\n"
                "Fix: wait until it is completely written, then search again."
            )

    # Reading is quick beside encoding, so each release makes its own entry, and none reads another's.
    recipe = {"release": VERSION, "source": fingerprint, "tokenizer": cutter.tokenizer.digest}
    recipe["passage_tokens"] = cutter.room
    entry, _ = Store().get_or_build(CORPUS_ENTRY, recipe, build, origin=str(path.absolute()), quiet=True)
    entry.verify()
    documents, table = entry.table("documents").arrow(), entry.table("passages")
    texts, ids, columns = documents["text"], documents["id"], table.take(np.arange(len(table)))
    return Documents(
        origin=str(path),
        count=len(documents),
        entry=entry,
        text=lambda row: texts[row].as_py(),
        id=lambda row: json.loads(ids[row].as_py() or "null"),
        passages=Passages(*(np.asarray(columns[name]) for name in Passages._fields)),
    )


def _with_passages(
    examples: Iterable[Example], cutter: Cutter, origin: str
) -> Iterator[tuple[Sequence[Example], Passages]]:
    done = found = 0
    for chunk in in_chunks(examples):
        texts = [example.text for example in chunk]
        edges = list(cutter.cut(texts))
        rows, starts, ends = np.array(edges, np.int64).reshape(-1, 3).T
        keys = text_keys(texts[number][start:end] for number, start, end in edges)
        yield chunk, Passages(rows + done, starts, ends, keys)
        done, found = done + len(chunk), found + len(edges)
    if not found:
        cause = "every text of this corpus is empty" if done else "this corpus has no rows"
        raise DataError(
            f"{origin}: {cause}.\nFix: check that it is the right one; --text names the column to search."
        )
