"""Label names, and their numbers."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, cast

import numpy as np

from datasets_cache import Ragged
from wenxin_x.data.annotations import is_annotated, types_of
from wenxin_x.data.examples import Example
from wenxin_x.data.rows import Column
from wenxin_x.errors import DataError

LABELS_SHOWN = 12


def labels_of(example: Example) -> Sequence[str]:
    return labels_in(example.target)


def labels_in(target: Any) -> Sequence[str]:
    if isinstance(target, str):
        return (target,)
    return types_of(target) if is_annotated(target) else target or ()


def in_natural_order(labels: Iterable[str]) -> tuple[str, ...]:
    """Sort numbers by value, so that the label "10" has id 10; the outside tag comes first."""

    def key(label: str) -> tuple[int, int, str]:
        number = re.fullmatch(r"-?[0-9]{1,18}", label)
        return (1, int(label), label) if number else (0 if label == "O" else 2, 0, label)

    return tuple(sorted(labels, key=key))


def describe_unknown(label: str, known: Iterable[str]) -> str:
    names = [repr(name) for name in known]
    more = f" and {len(names) - LABELS_SHOWN} more" if len(names) > LABELS_SHOWN else ""
    return f"the label {label!r} is not one of {', '.join(names[:LABELS_SHOWN])}{more}"


def label_ids(examples: Sequence[Example], ids: Mapping[str, int], *, many: bool) -> Column:
    """Return one id for each example, or with `many` a row of ids."""
    targets = [example.target for example in examples]
    rows = cast(list[Sequence[str]], targets)
    try:
        names = chain.from_iterable(rows) if many else cast(list[str], targets)
        values = np.fromiter(map(ids.__getitem__, names), np.int32)
    except KeyError as error:
        label = error.args[0]
        example = next(example for example in examples if label in labels_of(example))
        raise DataError(
            f"{example.file}:{example.line}: {describe_unknown(label, ids)}.\n"
            "Fix: correct the row, or declare every label with --labels (labels= in Python)."
        ) from None
    return Ragged.from_lengths(values, np.fromiter(map(len, rows), np.int64)) if many else values
