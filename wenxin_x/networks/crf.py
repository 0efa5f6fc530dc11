"""A linear-chain conditional random field."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x.networks.batch import Indices, Layout
from wenxin_x.networks.ops import Ops
from wenxin_x.networks.params import Scope, constant
from wenxin_x.networks.primitives import Tensor


class Crf:
    """Emissions are [tokens, tags], packed, and every row has at least one token."""

    def __init__(self, scope: Scope, tags: int, *, rate_scale: float = 1.0) -> None:
        self.transitions = scope.param(
            "transitions", (tags, tags), constant(0), rate_scale=rate_scale
        )  # [from, to]
        self.edges = scope.param("edges", (2, tags), constant(0), rate_scale=rate_scale)  # first and last tag

    def _with_edges(self, ops: Ops, emissions: Tensor, layout: Layout) -> Tensor:
        at_edge = np.stack(
            [layout.positions == 0, layout.positions == layout.lengths[layout.cell_rows] - 1], 1
        )
        return emissions + ops.matmul(ops.from_numpy(at_edge), ops.read(self.edges))

    def loss(self, ops: Ops, emissions: Tensor, layout: Layout, tags: Indices) -> Tensor:
        """Return the negative log-likelihood of `tags`, summed over the rows."""
        emissions, transitions = self._with_edges(ops, emissions, layout), ops.read(self.transitions)
        every, later = np.arange(len(tags)), np.flatnonzero(layout.positions)
        gold = ops.total(ops.pick(emissions, every, tags))
        # Weighted rather than gathered, so that rows of one token still give the transitions a gradient.
        moves = np.zeros(self.transitions.shape, np.float32)
        np.add.at(moves, (tags[later - 1], tags[later]), 1)
        gold = gold + ops.total(transitions * ops.from_numpy(moves))

        # The forward algorithm, normalised at each step: a row's log partition is then the sum of its
        # steps' log-sum-exps, and the step itself is one matrix product.
        order, odds = layout.time_order(), ops.apply("exp", transitions)
        steps: list[Tensor] = []
        for scores in ops.split(ops.take(emissions, order.cells), order.counts, 0):
            if steps:
                before = ops.softmax(ops.take(steps[-1], np.arange(scores.shape[0])))
                scores = scores + ops.apply("log", ops.matmul(before, odds))
            steps.append(scores)
        scores, targets = ops.concat(steps, 0), tags[order.cells]
        return ops.total(ops.cross_entropy(scores, targets) + ops.pick(scores, every, targets)) - gold

    def _host_scores(self, ops: Ops, emissions: Tensor, layout: Layout) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the emissions with the edges added, and the transitions."""
        scores = ops.to_numpy(self._with_edges(ops, emissions, layout)).astype(np.float64)
        return scores, ops.to_numpy(ops.read(self.transitions)).astype(np.float64)

    def log_chances(self, ops: Ops, emissions: Tensor, layout: Layout, tags: Indices) -> NDArray[Any]:
        """Return [tokens, 2]: the log probability of each of `tags`, alone and given the tag before it.

        Both are over all tag sequences, by the forward-backward algorithm. The sequences form a Markov
        chain, so a run of tags has its first one's chance alone, times the others' given the one before.
        """
        order = layout.time_order()
        scores, transitions = self._host_scores(ops, emissions, layout)
        odds = np.exp(transitions - transitions.max())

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
        every, later = np.arange(len(tags)), np.flatnonzero(layout.positions)
        alone = (forward + backward)[every, tags] - np.logaddexp.reduce(forward + backward, axis=1)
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
