"""Predictions as rows of a table, which can be corrected and then read again as training data."""

from collections.abc import Mapping
from typing import Any

_ENDS = ("subject", "object")
# A text in which nothing was found keeps one row. Its strings are empty, so that Parquet knows their type.
_NO_ENTITY = {"text": "", "label": "", "start": None, "end": None, "score": None}
_NO_RELATION = {"label": "", "score": None, **dict.fromkeys(_ENDS, _NO_ENTITY)}


def _described(entity: Mapping[str, Any], name: str) -> dict[str, Any]:
    return {
        name: entity["text"],
        f"{name}_type": entity["label"],
        f"{name}_start": entity["start"],
        f"{name}_end": entity["end"],
    }


def _judged(found: Mapping[str, Any]) -> dict[str, Any]:
    return {name: found[name] for name in ("score", "confident") if name in found}


def entity_rows(prediction: Mapping[str, Any]) -> list[dict[str, Any]]:
    found = prediction["entities"] or [_NO_ENTITY]
    return [{**_described(entity, "entity"), **_judged(entity)} for entity in found]


def triple_rows(prediction: Mapping[str, Any]) -> list[dict[str, Any]]:
    def row(relation: Mapping[str, Any]) -> dict[str, Any]:
        subject, other = (_described(relation[end], end) for end in _ENDS)
        return {**subject, "relation": relation["label"], **other, **_judged(relation)}

    return [row(relation) for relation in prediction["relations"] or [_NO_RELATION]]
