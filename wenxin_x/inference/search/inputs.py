"""How a corpus and its queries are read: as `predict` reads inputs, with the column names of retrieval."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from wenxin_x.data.examples import Example
from wenxin_x.data.formats.options import TEXT_NAMES, column_number, name_key, usual_names
from wenxin_x.data.formats.values import RowFault, as_text
from wenxin_x.data.task import TaskInfo
from wenxin_x.dataset.inputs import read_object_inputs
from wenxin_x.errors import DataError
from wenxin_x.inference.embedding import TEXTS, single_texts
from wenxin_x.inference.given import column_names
from wenxin_x.inference.search.embedder import Embedder

Role: TypeAlias = Literal["corpus", "queries"]
_NAMES: dict[Role, str] = {
    "corpus": f"{TEXT_NAMES} passage context paragraph body 正文 段落 question 问题 answer 答案 query",
    "queries": f"query question 查询 问题 {TEXT_NAMES}",
}


def task_for(embedder: Embedder, role: Role) -> TaskInfo:
    """A classifier's run knows the layout of its users' files; a run on pairs, only its columns' names."""
    own = embedder.task
    if role == "corpus" and embedder.family.texts == (1,) and embedder.family.has_labels:
        return _with_corpus_names(own, embedder.labels)
    trained = own.columns.get("text_pair" if role == "corpus" else "text")
    names: Any = (*([trained] if trained and not column_number(trained) else []), *_NAMES[role].split())
    return replace(TEXTS, columns={"text": names})


def _with_corpus_names(task: TaskInfo, labels: Sequence[str]) -> TaskInfo:
    """They come after its own. One that is also a label is left out, or a row could pass for a header."""
    trained, taken = task.columns.get("text"), set(map(name_key, labels))
    if task.name != task.family or column_number(trained):  # its layout is a built-in set's, or by position
        return task
    later = [name for name in _NAMES["corpus"].split() if name not in taken]
    names: Any = (*filter(None, [trained]), *usual_names(task.family, "text"), *later)
    return replace(task, columns={**task.columns, "text": names})


def as_rows(given: Any, role: Role) -> Any:
    """Return a `Path`, a list, a DataFrame or a `datasets.Dataset`."""
    if isinstance(given, str | os.PathLike):
        return Path(given).expanduser()
    if isinstance(given, list) or column_names(given) is not None:
        return given
    if isinstance(given, Mapping | bytes) or not isinstance(given, Iterable):
        raise DataError(
            f"{role} is {given!r:.60}.\nFix: give a file, a DataFrame, a Dataset, or a list of texts or of "
            'mappings such as {"id": 1, "text": "..."}.'
        )
    return list(given)


def object_examples(given: Any, embedder: Embedder, role: Role, text: str | None = None) -> Iterator[Example]:
    if isinstance(rows := as_rows(given, role), Path):
        raise DataError(f"{role} is {given!r:.60}, and not a list.\nFix: put a single text in a list.")
    if not len(rows):
        return iter(())
    if text or not isinstance(rows, list) or all(isinstance(row, Mapping) for row in rows):
        return read_object_inputs(rows, task_for(embedder, role), text=text)
    return map(_whole, single_texts(rows, embedder.family))


def _whole(example: Example) -> Example:
    try:
        as_text(example.text)
    except RowFault as fault:
        raise DataError(f"Input {example.line}: {fault.reason}.\nFix: {fault.fix}") from None
    return example
