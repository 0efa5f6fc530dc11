"""Label Studio's exports: whole tasks (JSON), and a row for each annotation (JSON-MIN, CSV and TSV)."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from wenxin_x.data.corrections import mark_corrected
from wenxin_x.data.formats.options import Notes, ReadOptions, Rows, name_key, shown
from wenxin_x.data.formats.values import RowFault, as_text
from wenxin_x.data.layouts.base import Record, Table, TableLayout, first_of, nested, objects_in, unlabelled
from wenxin_x.data.layouts.ignored import who_reads
from wenxin_x.data.layouts.spans import SpanCell, read_spans
from wenxin_x.errors import DataError, WenxinXWarning

_KINDS = {  # what each type of result holds
    "choices": "labels",
    "taxonomy": "labels",
    "labels": "spans",
    "textarea": "texts",
    "rating": "numbers",
    "number": "numbers",
    "relation": "relations",
}
_BOOKKEEPING = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement")
_UNNAMED = "related"  # a project need not give its relations any labels
_TARGET = "the annotation"  # a field that no task's data has


def _wanted(options: ReadOptions) -> str:
    kind = options.rules.reads[0]
    return "spans" if kind == "answers" else kind


def _items(value: Any) -> list[Any]:
    """The choices, texts, numbers or spans of a result's value, in full or as JSON-MIN shortens it."""
    if isinstance(value, list):
        return [item for each in value for item in _items(each)]
    if not isinstance(value, Mapping) or "start" in value:
        return [] if value in (None, "") else [value]
    if isinstance(paths := value.get("taxonomy"), list):
        return ["/".join(map(str, path)) if isinstance(path, list) else path for path in paths]
    return _items(first_of(value, "choices", "text", "rating", "number"))


def _target(items: list[Any], text: Any, options: ReadOptions, notes: Notes) -> Any:
    """Turn one annotation's items into the cell that the family reads."""
    rules = options.rules
    if "answers" in rules.reads:
        spans = read_spans(items, text := as_text(text), notes)
        return [{"text": text[start:end], "answer_start": start} for start, end, _ in spans]
    if "relations" in rules.reads:
        entities = [item for item in items if "from_id" not in item]
        return {"entities": entities, "relations": [item for item in items if "from_id" in item]}
    if "spans" in rules.reads:
        return SpanCell(items)
    if rules.many_labels:
        return items
    if not items:
        raise unlabelled(f"this task was submitted with no {rules.target_noun}")
    return items if len(items) > 1 else items[0]


def _several(file: str, names: list[Any], kind: str) -> DataError:
    return DataError(
        f"{file}: the {kind} could be those of {' or of '.join(map(shown, names))}.\n"
        f"Fix: choose with --label, as in --label {names[0]}."
    )


def _text_column(data: Table, options: ReadOptions) -> Any:
    """A project may call its text anything. If there is only one, it is meant."""
    if (found := data.find(*options.names_for("text"))) is not None or "text" in options.columns:
        return found
    texts = [name for name in data.names if any(isinstance(cell, str) for cell in data.values(name))]
    return texts[0] if len(texts) == 1 else None


# Whole tasks


def _is_tasks(table: Table, options: ReadOptions) -> bool:
    if "data" not in table.names or not all(isinstance(cell, Mapping) for cell in table.values("data")):
        return False
    return table.find("annotations", "completions") is not None or {*table.names} <= {
        *("id", "data", "predictions", "meta")
    }


def _annotation(task: Record, notes: Notes) -> Record:
    """The one marked as ground truth, or else the last."""
    given = list(objects_in([first_of(task, "annotations", "completions")]))
    done = [each for each in given if not (each.get("was_cancelled") or each.get("skipped"))]
    if not done:
        skipped = given or task.get("cancelled_annotations")
        raise unlabelled("this task was skipped" if skipped else "this task has no annotation")
    if len(done) > 1:
        notes["tasks with several annotations, of which the ground truth or the last was taken"] += 1
    return next((each for each in done if each.get("ground_truth")), done[-1])


def _relations(result: Record, regions: set[Any], notes: Notes) -> list[Record]:
    """The arrow points from `from_id` to `to_id`, unless its direction was turned."""
    ends = str(result.get("from_id")), str(result.get("to_id"))
    if not regions.issuperset(ends):
        notes["relations left out because an end is no labelled span"] += 1
        return []
    if not result.get("labels"):
        notes[f"relations with no label, read as {_UNNAMED!r}"] += 1
    ways = {"left": [ends[::-1]], "bi": [ends, ends[::-1]]}.get(str(result.get("direction")), [ends])
    return [{"from_id": one, "to_id": other, "type": result.get("labels") or _UNNAMED} for one, other in ways]


def _task_rows(table: Table, options: ReadOptions, notes: Notes) -> Rows:
    data = Table.of([(line, task.get("data")) for line, task in table.head], table.file)
    text, kind = _text_column(data, options), _wanted(options)
    asked = [name_key(name) for name in options.names_for("label")] if "label" in options.columns else []
    annotated = any(objects_in(table.values(table.find("annotations", "completions"))))
    labelled = options.needs_labels or (options.purpose == "test" and annotated)
    used: list[Any] = []
    others: dict[str, None] = {}

    def items_of(annotation: Record) -> list[Any]:
        items, arrows = [], []
        for result in objects_in([annotation.get("result")]):
            control, value = result.get("from_name"), result.get("value")
            holds = _KINDS.get(str(result.get("type")).lower())
            if holds == "relations" and holds in options.rules.reads:
                arrows.append(result)
                continue
            on_a_span = isinstance(value, Mapping) and "start" in value
            fits = holds == kind or (kind, holds) == ("labels", "numbers")
            if fits and on_a_span == (kind == "spans") and (not asked or name_key(control) in asked):
                used.extend([control] if control not in used else [])
                items += [{**item, "id": result.get("id")} if on_a_span else item for item in _items(value)]
                continue
            others[shown(control or result.get("type"))] = None
            if holds and not fits:
                notes[f"{holds} left out ({who_reads(holds)})"] += 1
        if len(used) > 1 and kind != "spans":
            raise _several(table.file, used, kind)
        regions = {str(item["id"]) for item in items} if arrows else set()
        return items + [each for arrow in arrows for each in _relations(arrow, regions, notes)]

    def rewrite(task: Record) -> Record:
        if not isinstance(fields := task.get("data"), Mapping):
            raise RowFault('this task has no "data"', "export the project again, as JSON.")
        record = {"id": task.get("id"), **fields, _TARGET: None}
        if labelled:
            record[_TARGET] = _target(items_of(_annotation(task, notes)), fields.get(text), options, notes)
        return record

    yield from table.rows(rewrite, options, text=text, label=_TARGET)
    if others and not used:
        raise DataError(
            f"{table.file}: no annotation holds {kind}{f' named {asked[0]!r}' if asked else ''}; "
            f"they hold {', '.join(others)}.\nFix: check --task and --label."
        )


# A row for each annotation


def _is_flat(table: Table, options: ReadOptions) -> bool:
    return table.has("annotation_id", "annotator") or table.has("annotation_id", "lead_time")


def _may_be_annotated(table: Table, name: Any) -> bool:
    """JSON-MIN writes the imported fields, the id, the controls and the annotator, in that order."""
    order = [name, table.find("id"), table.find("annotator")]
    imported = [each for each in table.names if each in order] == order
    return not imported and any(cell != "" for cell in table.values(name))


def _flat_column(table: Table, options: ReadOptions) -> Any:
    """These exports do not say which fields were imported and which are annotations."""
    if "label" in options.columns:
        return table.find(*options.names_for("label"))
    taken = (
        *map(table.find, _BOOKKEEPING),
        *(table.find(*options.names_for(role)) for role in ("text", "text_pair")),
    )
    kind, fitting = _wanted(options), []
    for name in table.names:
        spanned = any("start" in item for item in objects_in(table.values(name)))
        if name not in taken and spanned == (kind == "spans"):
            fitting.append(name)
    if (usual := table.find(*options.names_for("label"))) in fitting:
        rivals = [name for name in fitting if name != usual and _may_be_annotated(table, name)]
        remembered = "label" in options.preferred and usual == table.find(options.names_for("label")[0])
        if rivals and options.needs_labels and not remembered:  # no error: most such files are read right
            warnings.warn(
                f"{table.file}: the labels are read from {shown(usual)}, but Label Studio also exports "
                f"imported fields. If the annotations are in {' or '.join(map(shown, rivals))}, "
                "choose with --label.",
                WenxinXWarning,
                stacklevel=2,
            )
        return usual
    if len(fitting) > 1 and options.needs_labels:
        raise _several(table.file, fitting, kind)
    return fitting[0] if len(fitting) == 1 else None if options.purpose == "predict" else usual


def _flat_rows(table: Table, options: ReadOptions, notes: Notes) -> Rows:
    if options.purpose == "predict":
        return table.rows(dict, options)
    if "relations" in options.rules.reads:
        raise DataError(
            f"{table.file}: Label Studio's JSON-MIN, CSV and TSV exports hold no relations.\n"
            "Fix: export the project as JSON, or use --task spans."
        )
    text, label = table.find(*options.names_for("text")), _flat_column(table, options)
    if label is None or not (options.needs_labels or any(table.values(label))):
        return table.rows(dict, options)

    def rewrite(record: Record) -> Record:
        found = record.get(label)
        cell = nested(found)
        # "[1]" may be what somebody typed.
        cell = cell if isinstance(cell, Mapping) or any(objects_in([cell])) else found
        if cell and isinstance(cell, str | int | float) and options.label_separator not in str(cell):
            return record
        if options.rules.many_labels or not (cell and isinstance(cell, str | int | float)):
            mark_corrected()
        if not (items := _items(cell)) and record.get(table.find("annotation_id")) in (None, ""):
            raise unlabelled("this task has no annotation")
        return {**record, label: _target(items, record.get(text), options, notes)}

    return table.rows(rewrite, replace(options, preferred={**options.preferred, "label": label}))


LABEL_STUDIO = TableLayout(name="Label Studio", recognises=_is_tasks, read=_task_rows, row_for_row=False)
LABEL_STUDIO_FLAT = TableLayout(
    name="Label Studio, a row for each annotation",
    recognises=_is_flat,
    read=_flat_rows,
    header_names=("annotation_id", "annotator", "lead_time"),
)
