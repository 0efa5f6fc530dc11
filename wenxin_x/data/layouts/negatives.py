"""A query with a column for each of its negatives: negative_1, negative_2 and so on."""

import re
from typing import Any

from wenxin_x.data.formats.options import Notes, ReadOptions, Rows, name_key
from wenxin_x.data.layouts.base import Table, TableLayout

_NUMBERED = re.compile(r"(hard)?neg(ative)?\d+")


def _numbered(table: Table, options: ReadOptions) -> list[Any]:
    if "passages" not in options.rules.reads or "text_negative" in options.columns:
        return []
    return [name for name in table.names if _NUMBERED.fullmatch(name_key(name))]


def _read(table: Table, options: ReadOptions, _: Notes) -> Rows:
    names = _numbered(table, options)
    return table.rows(
        lambda record: {**record, names[0]: list(map(record.get, names))}, options, text_negative=names[0]
    )


NUMBERED_NEGATIVES = TableLayout(
    name="a column a negative", recognises=lambda table, options: bool(_numbered(table, options)), read=_read
)
