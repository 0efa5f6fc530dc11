"""Notices annotations that the chosen family does not learn from."""

from functools import cache

from wenxin_x.data.formats.options import ReadOptions, shown
from wenxin_x.data.layouts.base import HEAD_RECORDS, Table, nested
from wenxin_x.data.task import FAMILIES

_COLUMNS = {
    "relations": ("relations", "relation_list", "relation_mentions", "spo_list", "triples", "triple_list"),
    "spans": ("entities", "spans", "entity_mentions", "entity_list", "ner_tags"),
    "labels": ("cats",),
    "answers": ("answers", "qas"),
}


@cache  # asked for each annotation, and listing the families reads every package's entry points
def who_reads(kind: str) -> str:
    readers = " or ".join(f"--task {family.name}" for family in FAMILIES if kind in family.reads)
    return f"{readers} reads {kind}" if readers else f"no installed family reads {kind}"


def ignored_columns(table: Table, options: ReadOptions) -> list[str]:
    """One sentence for each column that holds another family's annotations."""
    used = {table.find(*options.names_for(role)) for role in ("text", "text_pair", "label")}
    found = []
    for kind, names in _COLUMNS.items():
        for column in map(table.find, () if kind in options.rules.reads else names):
            if column is None or column in used:
                continue
            cells = [cell for cell in map(nested, table.values(column)) if isinstance(cell, list | dict)]
            if any(cells) or (cells and len(table.head) == HEAD_RECORDS):  # later rows may have some
                found.append(f"The column {shown(column)} is ignored by {options.family}; {who_reads(kind)}.")
    return found
