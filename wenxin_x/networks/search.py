"""The one search. It takes a token a step for every running text, and lets waiting ones in as others end."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wenxin_x.networks.batch import Indices, Layout, Tokens
from wenxin_x.networks.choosing import Rules, Text
from wenxin_x.networks.generator import Writer
from wenxin_x.networks.ops import Ops

_JOINING_TOKENS = 2048  # of the prompts that join in one step, which bounds its memory


class Request(NamedTuple):
    key: int  # the caller's name for it
    ids: Indices
    segments: Indices
    rules: Rules
    limit: int  # of new tokens
    seed: Sequence[int] = (0,)  # all that its draws depend on

    @property
    def most_tokens(self) -> int:
        return len(self.ids) + self.rules.beams * self.limit


class Progress(NamedTuple):
    key: int
    ids: tuple[int, ...]  # so far; the last is an end id if one came within the limit
    finished: bool


class Search:
    """Requests may be added and dropped between steps. Each step needs the same session's `ops`."""

    def __init__(self, network: Writer, batch_size: int) -> None:
        self._network, self._batch_size, self._rows = network, batch_size, network.live_rows()
        self._waiting: deque[Request] = deque()
        self._running: list[tuple[Request, Text, int]] = []  # each with its first row in the last step

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running)

    def add(self, request: Request) -> None:
        self._waiting.append(request)

    def drop(self, key: int) -> None:
        self._waiting = deque(request for request in self._waiting if request.key != key)
        self._running = [each for each in self._running if each[0].key != key]

    def step(self, ops: Ops) -> list[Progress]:
        """Write one more token of each running text, and say how far each has come."""
        going_on = [
            (first + beam.row, beam.ids[-1]) for _, text, first in self._running for beam in text.running
        ]
        rows, ids = np.array(going_on, int).reshape(-1, 2).T
        joining = self._admitted()
        logits = self._rows.step(ops, rows, ids, _prompts(joining) if joining else None)
        texts = [(request, text) for request, text, _ in self._running]
        texts += [(request, self._begun(request)) for request in joining]
        self._running, first = [], 0
        for request, text in texts:
            count = len(text.running)
            text.extend(logits[first : first + count])
            if text.running:
                self._running.append((request, text, first))
            first += count
        return [Progress(request.key, text.settled, not text.running) for request, text in texts]

    def _begun(self, request: Request) -> Text:
        read = self._network.lead(request.ids)
        return Text(rules=request.rules, limit=request.limit, read=read, seed=request.seed)

    def _admitted(self) -> list[Request]:
        continues = self._network.continues
        if self._running and not continues:  # such a network's rows all stand at one position
            return []
        joining: list[Request] = []
        room = self._rows.most_tokens - sum(request.most_tokens for request, *_ in self._running)
        tokens = 0
        while self._waiting and len(self._running) + len(joining) < self._batch_size:
            room, tokens = room - self._waiting[0].most_tokens, tokens + len(self._waiting[0].ids)
            full = room < 0 or (tokens > _JOINING_TOKENS and joining)
            if full and (joining or self._running):
                break
            joining.append(self._waiting.popleft())
        return joining


def _prompts(requests: Sequence[Request]) -> Tokens:
    return Tokens(
        np.concatenate([request.ids for request in requests]),
        np.concatenate([request.segments for request in requests]),
        Layout(np.array([len(request.ids) for request in requests])),
    )


def requests_for(
    source: Tokens, rules: Rules, *, limit: int | Indices, seeds: Sequence[Sequence[int]] | None = None
) -> list[Request]:
    """Return one for each row, with its number as the key."""
    layout, requests = source.layout, []
    for row, most in enumerate(np.broadcast_to(limit, layout.rows).tolist()):
        cells = slice(layout.starts[row], layout.starts[row] + layout.lengths[row])
        seed = (row,) if seeds is None else seeds[row]
        requests.append(Request(row, source.ids[cells], source.segments[cells], rules, most, seed))
    return requests


def search(
    ops: Ops,
    network: Writer,
    source: Tokens,
    rules: Rules,
    *,
    limit: int | Indices,
    seeds: Sequence[Sequence[int]] | None = None,
    batch_size: int | None = None,
) -> list[Indices]:
    """Return each row's ids, with an end id if one came within `limit` tokens, for all rows or for each."""
    layout, results = source.layout, dict[int, Indices]()
    running = Search(network, batch_size or layout.rows)
    for request in requests_for(source, rules, limit=limit, seeds=seeds):
        running.add(request)
    while running.busy:
        results |= {each.key: np.array(each.ids) for each in running.step(ops) if each.finished}
    return [results[row] for row in range(layout.rows)]
