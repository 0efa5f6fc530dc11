"""Cuts each step's one global batch into a worker's parts."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from datasets_cache import Ragged
from wenxin_x.data.rows import Rows, RowSource, take_rows
from wenxin_x.networks import Batch, Indices, Network
from wenxin_x.runtime.team import Team, deal
from wenxin_x.training.whole_batch import WholeBatch

_LONG_ROW = 256


class Work(NamedTuple):
    parts: list[Batch]
    weight: float  # of the whole global batch, which each part's summed loss is divided by
    rows: int  # in the whole global batch
    whole: WholeBatch | None = None  # for a network that compares rows


def _load(rows: Rows) -> int:
    """Count tokens. Those of a long row count for more, since attention's memory grows with its square."""
    lengths = rows["input_ids"].lengths
    return int(np.maximum(lengths, lengths**2 // _LONG_ROW).sum())


def share_of_batch(
    source: RowSource,
    rows: Indices,
    network: Network,
    team: Team,
    accumulate: int,
    noise: Sequence[int],
    most_tokens: int | None = None,
) -> Work:
    """`noise` seeds whatever the network does to its training rows in this step.

    Rows that have more than `most_tokens` in all are cut into more parts than `accumulate` asks for.
    """

    def batch(own: Indices) -> Batch:
        return Batch(network.with_noise(source.take(own), noise))

    def cut(own: Indices) -> list[Batch]:
        needed = -(-_load(source.take(own)) // most_tokens) if most_tokens else 1
        return [batch(part) for part in np.array_split(own, min(max(accumulate, needed), len(own)))]

    if network.compares_rows:
        return _share_of_whole(batch(rows), len(rows), network, team, accumulate)
    if team.size == 1:
        parts = cut(rows)
        # Not the sum of the parts' weights: a weight may count the whole batch's padding.
        whole = parts[0] if len(parts) == 1 else batch(rows)
        return Work(parts, network.loss_weight(whole), len(rows))
    # Each worker reads the whole batch, which costs less than telling one another their weights.
    whole, tokens = batch(rows), np.zeros(len(rows), np.int64)
    for name, column in whole.rows.items():
        if isinstance(column, Ragged) and name != "token_type_ids":
            tokens += column.lengths
    own = deal(tokens, team.size)[team.rank]
    if not len(own):
        # The others wait for this worker's gradient. An infinite weight makes it zero.
        return Work(cut(rows[[tokens.argmin()]]), np.inf, len(rows))
    return Work(cut(rows[own]), network.loss_weight(whole), len(rows))


def _share_of_whole(whole: Batch, count: int, network: Network, team: Team, accumulate: int) -> Work:
    """Each different row is run once, by one worker. A part has rows of like length, so as to pad little."""
    stand_ins, lengths = network.stand_ins(whole.rows), whole.rows["input_ids"].lengths
    distinct = np.unique(stand_ins)
    distinct = distinct[np.argsort(-lengths[distinct], kind="stable")]
    hands = [distinct[hand] for hand in deal(lengths[distinct], team.size)]
    places = np.empty(len(whole), np.int64)
    places[np.concatenate(hands)] = np.arange(len(distinct))
    own = hands[team.rank] if len(hands[team.rank]) else distinct[-1:]
    earlier_tokens = np.cumsum(lengths[own]) - lengths[own]
    part_of = earlier_tokens * accumulate // lengths[own].sum()
    parts = [Batch(take_rows(whole.rows, own[part_of == part])) for part in np.unique(part_of)]
    shared = WholeBatch(whole, places[stand_ins], list(map(len, hands)))
    return Work(parts, network.loss_weight(whole), count, shared)


def prepared(make: Callable[[int], Work], steps: range, *, ahead: bool) -> Generator[Work, None, None]:
    """Yield each step's work. With `ahead`, a thread makes the next while one is in use."""
    if not ahead or not steps:
        yield from map(make, steps)
        return
    with ThreadPoolExecutor(1, "prefetch") as thread:
        coming = thread.submit(make, steps[0])
        for step in steps[1:]:
            ready, coming = coming, thread.submit(make, step)
            yield ready.result()
        yield coming.result()
