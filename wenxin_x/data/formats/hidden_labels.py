"""Test sets are often published with -1 in place of every label."""

from collections.abc import Callable
from typing import Any

from wenxin_x.data.corrections import mark_corrected
from wenxin_x.data.examples import Example
from wenxin_x.data.formats.options import Items, Notes


class NoClass(str):
    """An empty label that is no mistake: -1 in a class column of `datasets`."""


_HIDDEN = ("-1", "-1.0", -1.0)


def _is_hidden(target: Any) -> bool:
    return bool(target) and all(
        each in _HIDDEN for each in (target if isinstance(target, tuple) else [target])
    )


def without_hidden_labels(read: Callable[[], Items], notes: Notes) -> Items:
    """`read` starts the split anew. In a split that has any other label, -1 is a label too."""
    targets = (item.target for item in read() if isinstance(item, Example))
    hidden = _is_hidden(next(targets, None)) and all(map(_is_hidden, targets))
    for item in read():
        if hidden and isinstance(item, Example):
            mark_corrected()
            notes["labels of -1 read as no label"] += 1
            item = item._replace(target=None)
        yield item
