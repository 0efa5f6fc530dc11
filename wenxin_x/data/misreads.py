"""Labels that suggest a file was not read as its owner meant: some stop the build, others are warned of."""

import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any

from wenxin_x.data.encoders.labels import labels_of
from wenxin_x.data.examples import Example
from wenxin_x.data.formats.grid import TOTALS
from wenxin_x.data.formats.options import name_key, shown, usual_names
from wenxin_x.data.prepared import PreparedData
from wenxin_x.data.splits import Split
from wenxin_x.data.task import FAMILIES, TaskInfo
from wenxin_x.errors import DataError, WenxinXWarning

if TYPE_CHECKING:
    from wenxin_x.data.screening import Chunk
    from wenxin_x.data.spec import DataSpec

MOST_LABELS = 100_000
_ROWS_TO_STOP = 20  # fewer may well be one example of each class
_FEW_SHOT_ROWS_TO_STOP = 2000
_USES_TO_WARN = 10
_NEARLY_ALL = 0.7
_RARE = 0.02
_END_ROWS = 3


def check_declared(labels: Collection[str] | None) -> None:
    if labels and len(labels) > MOST_LABELS:
        raise DataError(
            f"{len(labels):,} labels are declared, and the limit is {MOST_LABELS:,}.\n"
            "Fix: merge the rare labels, or leave them out."
        )


def watch_labels(chunks: Iterable["Chunk"], spec: "DataSpec") -> Iterator["Chunk"]:
    """Pass on the chunks whose labels are being gathered, and stop if they are too many, or all differ."""
    if not spec.rules.has_labels or spec.labels is not None:
        yield from chunks
        return
    found: set[str] = set()
    opening: list[Example] = []
    rows, all_own = 0, not (spec.rules.has_words or spec.rules.labels_parts)
    for chunk in chunks:
        examples = chunk.examples
        opening, rows = opening or examples[:3], rows + len(examples)
        one_of_each = {example.target: example for example in examples}.values()
        found.update(chain.from_iterable(map(labels_of, one_of_each)))
        all_own = all_own and len(found) == rows and all(len(labels_of(each)) == 1 for each in examples)
        if len(found) > MOST_LABELS:
            if all_own:
                raise _own_labels_error(opening, f"the first {rows:,}")
            raise DataError(
                f"{examples[-1].file}:{examples[-1].line}: there are {len(found):,} different labels by this "
                f"row, and the limit is {MOST_LABELS:,}.\n"
                "Fix: check that --label names the right column. If it does, merge the rare labels."
            )
        yield chunk
    if all_own and rows >= (_FEW_SHOT_ROWS_TO_STOP if spec.few_shot else _ROWS_TO_STOP):
        raise _own_labels_error(opening, f"the {rows:,}")


def check_stored(data: PreparedData, spec: "DataSpec") -> None:
    """Refuse an entry of an earlier release that `watch_labels` would not let be built."""
    train = data.splits.get("train")
    if train and len(data.labels) >= max(train.num_examples, _ROWS_TO_STOP) and spec.labels is None:
        from wenxin_x.data.screening import Chunk

        parts = (split for split in data.splits.values() if split.info.source == "train")
        chunks = (Chunk(encoded.examples, [], []) for split in parts for encoded in split.chunks())
        for _ in watch_labels(chunks, spec):
            pass


def _own_labels_error(opening: list[Example], rows: str) -> DataError:
    labels = ", ".join(shown(labels_of(example)[0]) for example in opening)
    return DataError(
        f"{opening[0].file}: every row has its own label: no two of {rows} rows share one ({labels}, ...). "
        "The label column seems to hold ids or free text, and not classes.\n"
        "Fix: name the column of classes with --label. For scores use --task regression, and for text "
        "--task generation. If each class really has one example, list them with --labels; "
        f"--few-shot needs no list for fewer than {_FEW_SHOT_ROWS_TO_STOP:,}."
    )


def misread_signs(data: PreparedData) -> list[dict[str, Any]]:
    """Return each sign's kind and message. It reads only the label ids of the first labelled split."""
    split = next((split for split in data.splits.values() if split.labelled), None)
    rules = FAMILIES[data.task.family]
    if split is None or not rules.has_labels or rules.labels_parts:
        return []
    if not data.labels:
        message = f"No row of {split.name} has a label. Check that --label names the right column."
        return [{"split": split.name, "kind": "no_labels", "message": message}]
    columns = data.layouts.get(split.info.source, {}).get("columns", ())
    signs = _signs(_label_counts(split, data.labels), split, data.task, columns)
    return [{"split": split.name, "kind": kind, "message": message} for kind, message in signs]


def warn_of_misreads(data: PreparedData, *, few_shot: bool = False) -> None:
    """With `few_shot`, a row or two for each label is what is expected."""
    for sign in misread_signs(data):
        if not (few_shot and sign["kind"] == "many_labels"):
            warnings.warn(sign["message"], WenxinXWarning, stacklevel=3)


def _label_counts(split: Split, labels: tuple[str, ...]) -> dict[str, int]:
    column = next((name for name in ("label", "tags") if name in split.column_names), None)
    if column is None or next(split.column(column)).dtype.kind != "i":  # a plug-in may have its own way
        return {}
    counts = split.count_ids(column, len(labels)).tolist()
    return {label: count for label, count in zip(labels, counts, strict=False) if count}


def _signs(
    counts: Mapping[str, int], split: Split, task: TaskInfo, columns: Iterable[str]
) -> Iterator[tuple[str, str]]:
    rules, uses, advice = FAMILIES[task.family], sum(counts.values()), "--label names the right column."
    if len(counts) == 1:
        yield (
            "single_class",
            f"{split.name} has a single class, {shown(next(iter(counts)))}, so there is nothing to learn or "
            f"to score. Check that {advice}",
        )
    if uses >= _USES_TO_WARN and len(counts) >= _NEARLY_ALL * uses:
        units, number = ("words", uses) if rules.has_words else ("rows", split.num_examples)
        yield (
            "many_labels",
            f"{split.name} has nearly as many labels as {units}: {len(counts):,} in {number:,}. They may be "
            f"ids, scores or free text. Check that {advice}",
        )
    names = set(map(name_key, [*columns, *task.columns.values()]))
    if rules.many_labels:  # such a file may have a column for each label
        names -= set(map(name_key, task.reading.get("label", ())))
    # A name that other files use, such as "comment", is a likely class, unless it is as rare as a header.
    usual = {name_key(name) for role in rules.columns for name in usual_names(task.family, role)}
    strays = _strays(counts, split) if 1 in counts.values() else {}
    for label, count in counts.items():
        key = name_key(label)
        if not key.isdecimal() and (key in names or (key in usual and count <= max(1, _RARE * uses))):
            yield (
                "label_is_column_name",
                f"The label {shown(label)} in {split.name} is also a column's name. A header may have been "
                "read as a row: remove it, or give --header.",
            )
        elif row := strays.get(label):
            yield (
                "stray_label",
                f"{row.file}:{row.line}: only this row has the label {shown(label)}, and it is among the "
                "first or last. If it is a title, a header or a total, remove it.",
            )


def _strays(counts: Mapping[str, int], split: Split) -> dict[str, Example]:
    """Labels that occur once, at either end of a split: in a total, or where all the others are common."""
    others_common = min((count for count in counts.values() if count > 1), default=0) >= _USES_TO_WARN
    size = min(_END_ROWS, split.num_examples)
    ends = [*split.examples(0, size), *split.examples(split.num_examples - size, size)]
    suspects = (row for row in ends if others_common or row.text.strip().casefold() in TOTALS)
    return {label: row for row in suspects for label in labels_of(row) if counts.get(label) == 1}
