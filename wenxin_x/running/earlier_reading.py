"""A continued run or a student reads its files as the old run read its own, where they bear that out."""

import logging
import shlex
import warnings
from collections.abc import Mapping
from inspect import signature
from itertools import islice
from typing import Any

from wenxin_x.data.encoders.labels import labels_of
from wenxin_x.data.examples import Example
from wenxin_x.data.formats.options import column_number
from wenxin_x.data.task import TaskInfo
from wenxin_x.dataset.declaration import Declaration
from wenxin_x.dataset.habits import habitual_keywords, named_columns
from wenxin_x.dataset.registry import dataset_class, family_class
from wenxin_x.dataset.stored import StoredExamples
from wenxin_x.errors import ConfigError, DataError, WenxinXWarning

logger = logging.getLogger("wenxin_x")

_ROWS_TRIED = 1000


def reading_kept(model: str, old: TaskInfo, data: Any, task: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the old run's columns and label separator, where `given` names none and `data` has them."""
    if data is None or isinstance(data, StoredExamples) or (isinstance(data, str) and data == "sample"):
        return {}
    if dataset_class(task).name != old.family:  # a built-in set knows its own columns
        return {}
    reading = {name: given.get(name) for name in signature(Declaration).parameters if name != "paths"}
    unset = {
        name: value
        for name, value in (named_columns(old) | habitual_keywords(old)).items()
        if reading.get(name) is None
    }
    separator = unset.pop("label_separator", None)
    by_number = isinstance(unset.get("label"), list) and any(map(column_number, unset["label"]))
    kept = unset if unset and not by_number and _first_rows(old, data, reading | unset) else {}
    if separator:
        rows = _first_rows(old, data, reading | kept)
        if any(separator in label for row in rows for label in labels_of(row)):
            kept["label_separator"] = separator
    if kept:
        flags = [
            f"--{name.replace('_', '-')} {shlex.quote(each)}"
            for name, value in kept.items()
            for each in (value if isinstance(value, list) else [value])
        ]
        logger.info("%s was trained with %s, so this run is too.", model, " ".join(flags))
    return kept


def _first_rows(old: TaskInfo, data: Any, reading: Mapping[str, Any]) -> list[Example]:
    """Return none if the data cannot be read so. If it cannot be read at all, training says why."""
    try:
        with warnings.catch_warnings(action="ignore", category=WenxinXWarning):  # this reading is only tried
            source = next(iter(family_class(old.family)(data, **reading)._sources().values()))
            return [item for item in islice(source, _ROWS_TRIED) if isinstance(item, Example)]
    except (ConfigError, DataError):
        return []
