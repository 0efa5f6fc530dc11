"""What the training loop and prediction need from a network, and what a head needs from an encoder."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from wenxin_x.data.rows import Rows
from wenxin_x.networks.batch import Batch, Indices, Tokens
from wenxin_x.networks.layers import Linear
from wenxin_x.networks.ops import Ops
from wenxin_x.networks.params import Init, Param, Scope
from wenxin_x.networks.primitives import Tensor


class Encoder(Protocol):
    width: int
    head_init: Init

    def tokens(self, ops: Ops, tokens: Tokens) -> Tensor:
        """Return [cells, width]."""

    def sentences(self, ops: Ops, tokens: Tokens) -> Tensor:
        """Return [rows, width]."""


class Network(ABC):
    """Parameters under `head.` belong to the task; all others may come from a pretrained model."""

    by_token = False  # its logits are [cells, width] and not [rows, width]
    compares_rows = False  # its loss needs the logits of all the batch's rows at once
    can_smooth = False  # its loss heeds `smoothing`
    smoothing = 0.0
    teaches = False  # `row_outputs` also keeps what only a student needs
    tokens_per_pass: int | None = None  # on a CPU, a larger batch is taken in parts, to bound the memory

    def __init__(self, scope: Scope) -> None:
        self.params: Sequence[Param] = scope.params
        self.linears: Sequence[Linear] = scope.linears

    @abstractmethod
    def logits(self, ops: Ops, batch: Batch) -> Tensor: ...

    @abstractmethod
    def loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        """Return the sum over the batch, so that parts of a batch add up exactly."""

    def with_loss(self, loss: Callable[[Ops, Tensor, Batch], Tensor]) -> Self:
        """Return a copy that trains on a user's loss."""
        return self.but(loss=loss)

    def batch_loss(self, ops: Ops, batch: Batch) -> Tensor:
        """Return `loss` of the batch's logits. Where those are large, a network may take them in pieces."""
        return self.loss(ops, ops.observe("logits", self.logits(ops, batch)), batch)

    def with_noise(self, rows: Rows, seed: Sequence[int]) -> Rows:
        """Return training rows as one step reads them. `seed` stands for the run and the step."""
        return rows

    def stand_ins(self, rows: Rows) -> Indices:
        """Return, for each row, the one that is run for it: itself, or an earlier one with the same input."""
        return np.arange(len(rows["input_ids"]))

    def loss_weight(self, batch: Batch) -> float:
        """Return what the summed loss is divided by: rows, unless a network counts tokens."""
        return len(batch)

    def has_loss(self, batch: Batch) -> bool:
        """Whether evaluation rows hold what `loss` needs."""
        return True

    def row_outputs(self, ops: Ops, logits: Tensor, batch: Batch) -> Sequence[NDArray[Any]]:
        """Return, for each row, what its prediction is made from."""
        values, layout = ops.to_numpy(logits), batch.inputs.layout
        return (
            np.split(values[layout.real_cells], np.cumsum(layout.lengths)[:-1])
            if self.by_token
            else list(values)
        )

    def cross_entropy(
        self, ops: Ops, logits: Tensor, targets: Indices, weights: Sequence[float] = ()
    ) -> Tensor:
        """Return the sum over the rows, with this network's label smoothing and any class weights."""
        plain = ops.cross_entropy(logits, targets)
        losses = plain * ops.from_numpy(np.take(weights, targets)[:, None]) if weights else plain
        if not self.smoothing:
            return ops.total(losses)
        shares = np.array(weights or [1.0] * logits.shape[1])[:, None] / logits.shape[1]
        log_sums = plain + ops.pick(logits, np.arange(len(targets)), targets)
        of_all_classes = log_sums * float(shares.sum()) - ops.matmul(logits, ops.from_numpy(shares))
        return ops.total(losses * (1 - self.smoothing) + of_all_classes * self.smoothing)

    def logits_from_graph(self, run: Callable[[Rows], NDArray[Any]], batch: Batch) -> Any:
        """`run` is the saved graph, which pads its rows."""
        return run(batch.rows)[batch.inputs.layout.real] if self.by_token else run(batch.rows)

    def but(self, **replaced: Any) -> Self:
        """Return a copy that shares the parameters: one with `logits` from a static graph, say."""
        network = copy.copy(self)
        vars(network).update(replaced)
        return network
