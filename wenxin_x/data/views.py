"""MindText's columns, as padded views of the stored rows."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from datasets_cache import Ragged
from wenxin_x._support.suggest import unknown_name
from wenxin_x.data.prepared import PreparedData, PreparedSplit
from wenxin_x.data.rows import IGNORE, Rows

SPELLINGS = {"type_token_ids": "token_type_ids", "ner_tags": "tags"}
TARGET_COLUMNS = (
    *("label", "labels", "output_ids", "output_length"),
    *("tags", "start_position", "end_position", "entities", "relations"),
)


class View(NamedTuple):
    kind: Literal["tokens", "mask", "zeros", "number", "position", "multi_hot", "threes"]
    stored: str
    along: str | None = None  # the id column whose padding it shares
    fill: int = 0
    usual: bool = True  # given when no columns are named


def available_views(prepared: PreparedData, split: PreparedSplit) -> dict[str, View]:
    padding, stored = prepared.padding, split.take(np.arange(1))
    pretrained = padding["pretrained"]
    views: dict[str, View] = {}
    if "pair_ids" in stored:
        for number, text in enumerate(("input", "pair", "negative"), 1):
            ids = f"{text}_ids"
            views[f"input{number}_ids"] = View("tokens", ids, ids, padding["pad_id"])
            views[f"input{number}_length"] = View("number", f"{text}_length")
            views[f"input{number}_mask"] = View("mask", ids, ids, usual=pretrained)
    else:
        windowed = "word_index" in stored or "token_start" in stored
        views["input_ids"] = View("tokens", "input_ids", "input_ids", padding["pad_id"])
        views["input_length"] = View("number", "input_length", usual=not pretrained)
        views["token_type_ids"] = View("tokens", "token_type_ids", "input_ids", padding["pad_type_id"])
        if "token_type_ids" in stored and not split.info.has_segments:  # nothing to gather
            views["token_type_ids"] = views["token_type_ids"]._replace(kind="zeros", stored="input_ids")
        views["attention_mask"] = View("mask", "input_ids", "input_ids", usual=pretrained)
        views["input_mask"] = View("mask", "input_ids", "input_ids", usual=windowed and not pretrained)

    views["label"] = View("multi_hot" if isinstance(stored.get("label"), Ragged) else "number", "label")
    views["labels"] = View("tokens", "target_ids", "target_ids", padding["target_pad_id"], usual=pretrained)
    views["output_ids"] = views["labels"]._replace(usual=not pretrained)
    views["output_length"] = View("number", "target_length", usual=not pretrained)
    views["tags"] = View("tokens", "tags", "input_ids", IGNORE)
    for name in ("start_position", "end_position"):
        views[name] = View("position", name, "input_ids")
    views["entities"], views["relations"] = (
        View("threes", "entities", "input_ids"),
        View("threes", "relations"),
    )
    for name in ("word_index", "token_start", "token_end"):
        views[name] = View("tokens", name, "input_ids", -1, usual=False)
    views["example"] = View("number", "example", usual=False)
    for name in stored.keys() - {view.stored for view in views.values()}:  # a plug-in's own
        if not isinstance(stored[name], Ragged):
            views[name] = View("number", name, usual=False)
    return {name: view for name, view in views.items() if view.stored in stored}


def select_views(
    prepared: PreparedData, split: PreparedSplit, names: Sequence[str] | None
) -> dict[str, View]:
    """Return the named columns in order. An unlabelled split goes without the target columns named."""
    views = available_views(prepared, split)
    if names is None:
        return {name: view for name, view in views.items() if view.usual}
    selected = {}
    for name in names:
        meant = SPELLINGS.get(name, name)
        if meant in views:
            selected[name] = views[meant]
        elif split.labelled or meant not in TARGET_COLUMNS:
            raise unknown_name(f"column of the {split.name} split", name, views)
    return selected


class _Grid:
    """Many padded batches of one id column, laid end to end in a flat array."""

    def __init__(self, ids: Ragged, sizes: NDArray[Any], widths: NDArray[Any], side: str) -> None:
        lengths = ids.lengths
        row_widths = np.repeat(widths, sizes)
        row_ends = np.cumsum(row_widths)
        self.shift = row_widths - lengths if side == "left" else np.zeros_like(lengths)
        self._places = np.repeat(row_ends - row_widths + self.shift - ids.offsets[:-1], lengths)
        self._places += np.arange(len(self._places))
        ends = np.cumsum(sizes * widths).tolist()
        self._batches = list(zip([0, *ends], ends, widths.tolist(), strict=False))
        self._size = ends[-1]

    def batches(self, values: NDArray[Any] | int, fill: int) -> list[NDArray[np.int32]]:
        flat = np.full(self._size, fill, np.int32)
        if not isinstance(values, int) or values != fill:
            flat[self._places] = values
        return [flat[start:end].reshape(-1, width) for start, end, width in self._batches]


def _threes(stored: Ragged, shift: NDArray[Any] | None, edges: Sequence[int]) -> list[NDArray[Any]]:
    """Return [batch, most, 3] for each batch. With `shift`, the first two of each three are positions."""
    counts = stored.lengths // 3
    whole = stored.padded(-1, 3 * int(counts.max(initial=1))).reshape(len(stored), -1, 3)
    if shift is not None:
        whole[..., :2] += (whole[..., :2] >= 0) * shift[:, None, None]
    return [whole[start:end, : counts[start:end].max(initial=1)] for start, end in pairwise(edges)]


def render(
    views: Mapping[str, View],
    rows: Rows,
    sizes: NDArray[Any],
    widths: Mapping[str, NDArray[Any]],
    *,
    side: str,
    num_labels: int,
) -> list[list[NDArray[Any]]]:
    """Pad consecutive batches of `rows` in one go. Return, for each view, its array in each batch."""
    grids = {ids: _Grid(rows[ids], sizes, width, side) for ids, width in widths.items()}
    edges = [0, *np.cumsum(sizes).tolist()]
    columns: list[list[NDArray[Any]]] = []
    for view in views.values():
        stored = rows[view.stored]
        if view.kind == "threes":
            columns.append(_threes(stored, grids[view.along].shift if view.along else None, edges))
            continue
        if view.along and view.kind != "position":
            values = stored.values if view.kind == "tokens" else int(view.kind == "mask")
            columns.append(grids[view.along].batches(values, view.fill))
            continue
        if view.kind == "multi_hot":
            whole = np.zeros((len(stored), num_labels), np.float32)
            whole[np.repeat(np.arange(len(stored)), stored.lengths), stored.values] = 1
        elif view.along:
            whole = (stored + grids[view.along].shift).astype(np.int32)[:, None]
        else:
            whole = stored[:, None]
        columns.append([whole[start:end] for start, end in pairwise(edges)])
    return columns
