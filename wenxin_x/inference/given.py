"""Turns what `Model.predict` is given into examples."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, cast

from wenxin_x.data.examples import Example
from wenxin_x.data.formats.objects import is_instance
from wenxin_x.data.formats.options import usual_names
from wenxin_x.data.formats.values import RowFault
from wenxin_x.data.layouts.prompts import asked_in
from wenxin_x.errors import DataError
from wenxin_x.families.base import Family

_ROLES = ("text", "text_pair")


def column_names(inputs: Any) -> list[Any] | None:
    """Return None unless `inputs` is a DataFrame or a `datasets.Dataset`."""
    if is_instance(inputs, "pandas", "DataFrame"):
        return list(inputs.columns)
    return list(inputs.column_names) if is_instance(inputs, "datasets", "Dataset") else None


def listed_examples(
    inputs: Any, family: Family, columns: Mapping[str, str] | None = None
) -> Iterator[Example]:
    """`columns` are those that training read, by role. A mapping may hold its texts under their names."""
    if isinstance(inputs, str | Mapping | os.PathLike):
        fix = "put a single input in a list"
        if is_instance(inputs, "datasets", "DatasetDict"):
            fix = f"choose one of its splits: {', '.join(cast(Any, inputs))}"
        elif isinstance(inputs, os.PathLike):
            fix = "use predict_file for a file"
        elif isinstance(inputs, Mapping) and all(isinstance(value, list) for value in inputs.values()):
            fix = "make a DataFrame of these columns"
        raise DataError(f"predict takes a list of inputs, a DataFrame or a Dataset.\nFix: {fix}.")
    own = {role: name for role, name in (columns or {}).items() if role in _ROLES}
    return (_example(item, number, family, own) for number, item in enumerate(inputs, 1))


def _keys(family: Family, role: str) -> list[str]:
    """The keys under which a mapping may hold a text, best first."""
    keys = [role, *usual_names(family.name, role)[:1], "context" if role == "text" else "question"]
    return (
        keys if role == "text" else [key for key in keys if key not in usual_names(family.name, "text")[:1]]
    )


def _texts(item: Mapping[str, Any], family: Family, own: Mapping[str, str]) -> list[Any]:
    """The usual keys come first, and training's own only where those leave a text unfound."""
    found = {role: next((item[key] for key in _keys(family, role) if key in item), None) for role in _ROLES}
    if any(found[role] is None for role in own) and all(name in item for name in own.values()):
        others = {key: value for key, value in item.items() if key not in own.values()}
        found = dict(zip(_ROLES, _texts(others, family, {}), strict=True))
        found |= {role: item[name] for role, name in own.items()}
    return [found[role] for role in _ROLES]


def _example(item: Any, number: int, family: Family, own: Mapping[str, str]) -> Example:
    text, pair, identifier = item, None, None
    try:
        if "texts" in family.reads and (asked := asked_in(item)) is not None:
            identifier = item.get("id") if isinstance(item, Mapping) else None
            return Example(str(asked), file="<inputs>", line=number, id=identifier, turns=asked.turns or None)
        if isinstance(item, Mapping):
            item = family.read_input(item)
            text, pair = _texts(item, family, own)
            identifier = item.get("id")
        elif isinstance(item, tuple | list) and len(item) == 2:
            text, pair = item
        pair = None if pair is None else family.read_second_text(pair)
    except RowFault as fault:
        raise DataError(f"Input {number}: {fault.reason}.\nFix: {fault.fix}") from None
    if not isinstance(text, str) or not isinstance(pair, str | None):
        raise DataError(
            f"Input {number} is {item!r:.80}, which holds no text.\n"
            "Fix: give a string, a pair of strings, or a mapping with text (or context and question)."
        )
    return Example(text, text_pair=pair, file="<inputs>", line=number, id=identifier)
