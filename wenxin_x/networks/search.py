"""Greedy and beam search over a generator's cached state."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wenxin_x.networks.batch import Indices, Layout, Tokens
from wenxin_x.networks.generator import Generator
from wenxin_x.networks.ops import Ops


class _Decoder:
    """The live rows of a search. Finished ones are dropped, so they cost nothing."""

    def __init__(self, ops: Ops, network: Generator[Any], source: Tokens) -> None:
        self.ops, self.network = ops, network
        self.source, self.past = network.encode(ops, source)
        self.owners: Indices = np.arange(source.layout.rows)  # the input that each row decodes
        self.ids: Indices = np.full((source.layout.rows, 1), network.start_id)

    def next_logits(self) -> NDArray[np.float32]:
        last = self.ids[:, -1]
        tokens = Tokens(last, np.zeros_like(last), Layout.uniform(len(last)))
        logits, self.past = self.network.decode(self.ops, tokens, self.source, self.past)
        return self.ops.to_numpy(logits)

    def advance(self, rows: Indices, ids: Indices) -> None:
        """Continue each of `rows` with its id."""
        if not np.array_equal(rows, np.arange(len(self.ids))):
            self.past = self.network.select_past(self.ops, self.past, rows)
        if not np.array_equal(self.owners[rows], self.owners):
            self.source = [self.ops.select_memory(memory, rows) for memory in self.source]
        self.owners, self.ids = self.owners[rows], np.column_stack([self.ids[rows], ids])


def greedy_search(
    ops: Ops, network: Generator[Any], source: Tokens, *, end_id: int, limit: int | Indices
) -> list[Indices]:
    """Return each row's ids, with the end id if it came within `limit` tokens, for all rows or for each."""
    decoder, results = _Decoder(ops, network, source), {}
    limits = np.broadcast_to(limit, source.layout.rows)
    for length in range(1, limits.max() + 1):
        best = decoder.next_logits().argmax(axis=1)
        done = (best == end_id) | (length == limits[decoder.owners])
        for row in np.flatnonzero(done):
            results[decoder.owners[row]] = np.append(decoder.ids[row, 1:], best[row])
        if done.all():
            break
        decoder.advance(np.flatnonzero(~done), best[~done])
    return [results[row] for row in sorted(results)]


class _Beam(NamedTuple):
    total: float  # the sum of its tokens' log-probabilities
    ids: Indices
    row: int  # the decoder's, which it continues
    ended: bool

    @property
    def mean(self) -> float:
        return self.total / len(self.ids)


def beam_search(
    ops: Ops,
    network: Generator[Any],
    source: Tokens,
    *,
    end_id: int,
    limit: int | Indices,
    beams: int,
    length_penalty: float | None = None,
) -> list[Indices]:
    """As `greedy_search`, for the text with the highest log-probability per token that the beams find.

    With a `length_penalty`, it is Paddle's search: an ended text keeps its place among the beams, and the
    best has the highest log-probability divided by ((5 + length) / 6) to that power.
    """
    decoder, keep = _Decoder(ops, network, source), _keep_apart if length_penalty is None else _keep_together
    limits, totals = np.broadcast_to(limit, source.layout.rows), np.zeros(source.layout.rows, np.float32)
    finished: list[list[_Beam]] = [[] for _ in totals]
    for length in range(1, limits.max() + 1):
        scores = decoder.next_logits()
        scores -= scores.max(axis=1, keepdims=True)
        scores += (totals - np.log(np.exp(scores).sum(axis=1)))[:, None]
        live: list[_Beam] = []
        for owner in np.unique(decoder.owners):
            last = length == limits[owner]
            # Twice the width, so that enough go on even if every beam ends here.
            found = [
                _Beam(
                    scores[row, token], np.append(decoder.ids[row, 1:], token), row, last or token == end_id
                )
                for row, token in _best(scores, np.flatnonzero(decoder.owners == owner), 2 * beams)
            ]
            finished[owner], running = keep(finished[owner], found, beams)
            live += running
        if not live:
            break
        totals = np.array([beam.total for beam in live])
        decoder.advance(*np.array([(beam.row, beam.ids[-1]) for beam in live]).T)

    def merit(beam: _Beam) -> float:
        if length_penalty is None:
            return beam.mean
        return float(beam.total / ((5 + np.count_nonzero(beam.ids != end_id)) / 6) ** length_penalty)

    return [max(texts, key=merit).ids for texts in finished]


def _keep_apart(ended: list[_Beam], found: list[_Beam], beams: int) -> tuple[list[_Beam], list[_Beam]]:
    """Return the ended texts and the running ones, up to `beams` of each. `found` has the best first."""
    ended = sorted([*ended, *(beam for beam in found[:beams] if beam.ended)], key=lambda beam: -beam.mean)
    running = [beam for beam in found if not beam.ended][:beams]
    hopeful = running and (len(ended) < beams or running[0].mean > ended[beams - 1].mean)
    return ended[:beams], running if hopeful else []


def _keep_together(ended: list[_Beam], found: list[_Beam], beams: int) -> tuple[list[_Beam], list[_Beam]]:
    """The same, with `beams` in all."""
    kept = sorted([*ended, *found], key=lambda beam: -beam.total)[:beams]
    return [beam for beam in kept if beam.ended], [beam for beam in kept if not beam.ended]


def _best(scores: NDArray[np.float32], rows: Indices, count: int) -> list[tuple[int, int]]:
    """Return the highest (row, token) pairs among `rows`, best first."""
    flat = scores[rows].ravel()
    top = np.argpartition(flat, -min(count, len(flat)))[-count:]
    places, tokens = np.divmod(top[np.argsort(-flat[top], kind="stable")], scores.shape[1])
    return list(zip(rows[places].tolist(), tokens.tolist(), strict=True))


def search(
    ops: Ops,
    network: Generator[Any],
    source: Tokens,
    *,
    end_id: int,
    limit: int | Indices,
    beams: int,
    length_penalty: float | None = None,
) -> list[Indices]:
    if beams == 1:
        return greedy_search(ops, network, source, end_id=end_id, limit=limit)
    return beam_search(
        ops, network, source, end_id=end_id, limit=limit, beams=beams, length_penalty=length_penalty
    )
