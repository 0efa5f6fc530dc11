"""Greedy and beam search over a generator's cached state."""

from typing import Any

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
    ops: Ops, network: Generator[Any], source: Tokens, *, end_id: int, limit: int
) -> list[Indices]:
    """Return each row's ids, with the end id if it came within `limit` tokens."""
    decoder, results = _Decoder(ops, network, source), {}
    for length in range(1, limit + 1):
        best = decoder.next_logits().argmax(axis=1)
        done = (best == end_id) | (length == limit)
        for row in np.flatnonzero(done):
            results[decoder.owners[row]] = np.append(decoder.ids[row, 1:], best[row])
        if done.all():
            break
        decoder.advance(np.flatnonzero(~done), best[~done])
    return [results[row] for row in sorted(results)]


def beam_search(
    ops: Ops, network: Generator[Any], source: Tokens, *, end_id: int, limit: int, beams: int
) -> list[Indices]:
    """As `greedy_search`, for the text with the highest log-probability per token that the beams find."""
    decoder = _Decoder(ops, network, source)
    totals = np.zeros(source.layout.rows, np.float32)
    finished: list[list[tuple[float, Indices]]] = [[] for _ in totals]
    for length in range(1, limit + 1):
        scores = decoder.next_logits()
        scores -= scores.max(axis=1, keepdims=True)
        scores += (totals - np.log(np.exp(scores).sum(axis=1)))[:, None]
        live: list[tuple[int, int]] = []
        for owner in np.unique(decoder.owners):
            running, texts = [], finished[owner]
            # Twice the width, so that enough go on even if every beam ends here.
            for rank, (row, token) in enumerate(
                _best(scores, np.flatnonzero(decoder.owners == owner), 2 * beams)
            ):
                if token != end_id and length < limit:
                    running.append((row, token))
                elif rank < beams:
                    texts.append((scores[row, token] / length, np.append(decoder.ids[row, 1:], token)))
            texts[:] = sorted(texts, key=lambda text: -text[0])[:beams]
            if running and (len(texts) < beams or scores[running[0]] / length > texts[-1][0]):
                live += running[:beams]
        if not live:
            break
        rows, ids = np.array(live).T
        totals = scores[rows, ids]
        decoder.advance(rows, ids)
    return [texts[0][1] for texts in finished]


def _best(scores: NDArray[np.float32], rows: Indices, count: int) -> list[tuple[int, int]]:
    """Return the highest (row, token) pairs among `rows`, best first."""
    flat = scores[rows].ravel()
    top = np.argpartition(flat, -min(count, len(flat)))[-count:]
    places, tokens = np.divmod(top[np.argsort(-flat[top], kind="stable")], scores.shape[1])
    return list(zip(rows[places].tolist(), tokens.tolist(), strict=True))


def search(
    ops: Ops, network: Generator[Any], source: Tokens, *, end_id: int, limit: int, beams: int
) -> list[Indices]:
    if beams == 1:
        return greedy_search(ops, network, source, end_id=end_id, limit=limit)
    return beam_search(ops, network, source, end_id=end_id, limit=limit, beams=beams)
