"""The rows that ERNIE-GEN cannot take, and how long a text it has positions for."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from wenxin_x.data.rows import Rows
from wenxin_x.networks import Indices, Layout
from wenxin_x.wenxin.infilling.keys import ROLES


def segment_ids(settings: Mapping[str, Any]) -> int:
    dialog = settings["task_type"] == "dialog"
    return int(settings["turn_type_size"] * ROLES if dialog else settings["tgt_type_id"] + 1)


def room_for_target(settings: Mapping[str, Any], positions: int, source_lengths: Indices) -> Indices:
    """Return how many tokens can follow each source and the target's [CLS]."""
    return positions - 1 - source_lengths * int(settings["continuous_position"])


def row_tests(settings: Mapping[str, Any], positions: int, rows: Rows) -> Iterator[tuple[Indices, str, str]]:
    """Yield bad rows, with the cause and the fix."""
    segments = rows["token_type_ids"]
    highest, lengths = np.maximum.reduceat(segments.values, segments.offsets[:-1]), segments.lengths
    if settings["task_type"] == "dialog":
        yield (
            np.flatnonzero(highest // ROLES >= settings["turn_type_size"]),
            f"the model tells only {settings['turn_type_size'] - 1} earlier turn(s) apart",
            "give the model and the reader the same turn_type_size",
        )
        roles = np.maximum.reduceat(segments.values % ROLES, segments.offsets[:-1])
        cause = "the model has no role for knowledge"
        yield np.flatnonzero(roles >= settings["role_type_size"]), cause, f"use a role_type_size of {ROLES}"
    else:
        names = settings["columns"]
        yield (
            np.flatnonzero(highest != len(names) - 1),
            f"the model reads {len(names)} source(s): {', '.join(names)}",
            "give that many. For more than two, use predict --param_path",
        )
    wanted = rows["target_ids"].lengths if "target_ids" in rows else 1
    too_long = wanted > room_for_target(settings, positions, lengths)
    if not settings["continuous_position"]:
        places = Layout(lengths).places_in_runs(segments.values)
        too_long = too_long | (np.maximum.reduceat(places, segments.offsets[:-1]) >= positions)
    yield (
        np.flatnonzero(too_long),
        f"the sources and the target need more than ERNIE's {positions} positions",
        "lower max_src_len, which cuts each source, or max_tgt_len",
    )
