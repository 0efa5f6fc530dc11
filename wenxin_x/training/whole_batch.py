"""The exact gradient of a loss that compares a batch's rows, when no pass holds more than a part of them.

Every part is first run without gradients, and the workers exchange the logits. Each part then runs again,
with the same dropout, and takes the loss of the whole batch in which only its own logits are live. So it
adds just its own share of the gradient, and the shares sum to the gradient of one large pass.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wenxin_x.networks import Batch, Indices, Network, Ops, Tensor, Weights
from wenxin_x.runtime.team import Team


class WholeBatch(NamedTuple):
    batch: Batch
    places: Indices  # of each of its rows, among all the workers' parts laid end to end
    sizes: list[int]  # how many rows each worker runs


class SharedLogits:
    """Serves one step of one worker. Its first part needs no earlier run: its logits are seen as it goes."""

    def __init__(
        self,
        network: Network,
        whole: WholeBatch,
        parts: Sequence[Batch],
        later: Sequence[Weights],
        team: Team,
    ) -> None:
        """`later` holds the logits of every part but the first."""
        self._network, self._whole, self._parts, self._later, self._team = network, whole, parts, later, team
        self._all: Weights = np.empty(0, np.float32)

    def share_of_loss(self, part: int, weight: float, ops: Ops) -> Tensor:
        """Its value is the whole batch's loss, and its gradient this part's share of that one's."""
        batch, sizes, rank = self._parts[part], self._whole.sizes, self._team.rank
        ops.expect(batch)
        live = ops.observe("logits", self._network.logits(ops, batch))
        if part == 0 and (self._later or self._team.size > 1):
            self._all = self._exchanged(ops, np.concatenate([ops.to_numpy(live), *self._later]))
        if not sizes[rank]:  # it runs a row only because the others wait for its gradient
            return ops.total(live) * 0.0
        start = sum(sizes[:rank]) + sum(map(len, self._parts[:part]))
        before, after = self._all[:start], self._all[start + len(batch) :]
        pieces = [*_constants(ops, before), live, *_constants(ops, after)]
        logits = ops.take(ops.concat(pieces, 0) if len(pieces) > 1 else live, self._whole.places)
        return self._network.loss(ops, logits, self._whole.batch) * (1 / (weight or 1))

    def _exchanged(self, ops: Ops, own: Weights) -> Weights:
        if self._team.size == 1:
            return own
        sizes = self._whole.sizes
        padded = ops.from_numpy(np.pad(own, [(0, max(sizes) - len(own)), (0, 0)]))
        gathered = zip(self._team.gather_tensors(padded), sizes, strict=True)
        return np.concatenate([ops.to_numpy(each)[:size] for each, size in gathered])


def _constants(ops: Ops, values: Weights) -> list[Tensor]:
    return [ops.from_numpy(values)] if len(values) else []
