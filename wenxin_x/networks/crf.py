"""A linear-chain conditional random field."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x.networks.batch import Indices, Layout
from wenxin_x.networks.ops import Ops
from wenxin_x.networks.params import Scope, constant
from wenxin_x.networks.primitives import Tensor

_AT_EDGE = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])


def _kinds(layout: Layout) -> Indices:
    """Return each token's row of `_AT_EDGE`, which says whether it is its row's first, and its last."""
    last = layout.positions == layout.lengths[layout.cell_rows] - 1
    kinds: Indices = (layout.positions == 0) + 2 * last
    return kinds


class Crf:
    """Emissions are [tokens, tags], packed, and every row has at least one token."""

    def __init__(self, scope: Scope, tags: int, *, rate_scale: float = 1.0) -> None:
        self.transitions = scope.param(
            "transitions", (tags, tags), constant(0), rate_scale=rate_scale
        )  # [from, to]
        self.edges = scope.param("edges", (2, tags), constant(0), rate_scale=rate_scale)  # first and last tag

    def _with_edges(self, ops: Ops, emissions: Tensor, layout: Layout) -> Tensor:
        by_kind = ops.matmul(ops.from_numpy(_AT_EDGE), ops.read(self.edges))
        return emissions + ops.take(by_kind, _kinds(layout))

    def _moves(self, layout: Layout, tags: Indices) -> Indices:
        """Return where each token's transition is among them all, or one past the end for a row's first."""
        size = self.transitions.shape[0]
        return np.where(layout.positions, np.roll(tags, 1).astype(np.int64) * size + tags, size * size)

    def indices(self, layout: Layout, tags: Indices) -> list[Indices]:
        """Return what `loss` asks a device for."""
        return [tags, _kinds(layout), self._moves(layout, tags), np.sign(layout.positions)]

    def loss(self, ops: Ops, emissions: Tensor, layout: Layout, tags: Indices) -> Tensor:
        """Return the negative log-likelihood of `tags`, summed over the rows."""
        ops.send_ahead(*self.indices(layout, tags))
        emissions, transitions = self._with_edges(ops, emissions, layout), ops.read(self.transitions)
        moves = ops.concat([ops.reshape(transitions, (-1, 1)), ops.from_numpy(np.zeros((1, 1)))], 0)
        taken = ops.total(ops.take(moves, self._moves(layout, tags)))
        return ops.chain_loss(emissions, transitions, layout, tags) - taken

    def _host_scores(self, ops: Ops, emissions: Tensor, layout: Layout) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the emissions with the edges added, and the transitions."""
        scores = ops.to_numpy(self._with_edges(ops, emissions, layout)).astype(np.float64)
        return scores, ops.to_numpy(ops.read(self.transitions)).astype(np.float64)

    def _both_ways(
        self, scores: NDArray[Any], transitions: NDArray[Any], layout: Layout
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """The forward-backward algorithm. Return each tag's log probability, and the backward sums."""
        order, odds = layout.time_order(), np.exp(transitions - transitions.max())

        def carried(logs: NDArray[Any], moves: NDArray[Any]) -> NDArray[Any]:
            top = logs.max(axis=1, keepdims=True)
            sums: NDArray[Any] = np.log(np.maximum(np.exp(logs - top) @ moves, np.finfo(float).tiny))
            return sums + top + float(transitions.max())  # type: ignore[no-any-return]

        steps = list(pairwise(np.split(order.cells, np.cumsum(order.counts)[:-1])))
        forward, backward = scores.copy(), np.zeros_like(scores)
        for before, step in steps:
            forward[step] += carried(forward[before[: len(step)]], odds)
        for before, step in reversed(steps):
            backward[before[: len(step)]] = carried(scores[step] + backward[step], odds.T)
        return forward + backward - np.logaddexp.reduce(forward + backward, axis=1, keepdims=True), backward

    def marginals(self, ops: Ops, emissions: Tensor, layout: Layout) -> NDArray[Any]:
        """Return [tokens, tags]: the log probability of every tag, over all tag sequences."""
        return self._both_ways(*self._host_scores(ops, emissions, layout), layout)[0]

    def log_chances(self, ops: Ops, emissions: Tensor, layout: Layout, tags: Indices) -> NDArray[Any]:
        """Return [tokens, 2]: the log probability of each of `tags`, alone and given the tag before it.

        Both are over all tag sequences. The sequences form a Markov chain, so a run of tags has its first
        one's chance alone, times the others' given the one before.
        """
        scores, transitions = self._host_scores(ops, emissions, layout)
        marginals, backward = self._both_ways(scores, transitions, layout)
        alone, later = marginals[np.arange(len(tags)), tags], np.flatnonzero(layout.positions)
        given = alone.copy()
        given[later] = (
            transitions[tags[later - 1], tags[later]]
            + (scores + backward)[later, tags[later]]
            - backward[later - 1, tags[later - 1]]
        )
        return np.stack([alone, given], 1)

    def best_tags(self, ops: Ops, emissions: Tensor, layout: Layout) -> Indices:
        """Return the most likely tag sequence of every row, [tokens], by the Viterbi algorithm."""
        order = layout.time_order()
        scores, transitions = self._host_scores(ops, emissions, layout)
        steps = np.split(scores[order.cells], np.cumsum(order.counts)[:-1])
        for before, step in pairwise(steps):
            step += (before[: len(step), :, None] + transitions).max(axis=1)
        chosen = [np.zeros(0, np.int64)]
        for step in reversed(steps):
            step[: len(chosen[-1])] += transitions[:, chosen[-1]].T
            chosen.append(step.argmax(axis=1))
        tags = np.empty(len(scores), np.int64)
        tags[order.cells] = np.concatenate(chosen[::-1])
        return tags
