"""What the training loop and prediction need from a network, and what a head needs from an encoder."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self

from numpy.typing import NDArray

from wenxin_x.networks.batch import Batch, Tokens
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

    def __init__(self, scope: Scope) -> None:
        self.params: Sequence[Param] = scope.params

    @abstractmethod
    def logits(self, ops: Ops, batch: Batch) -> Tensor: ...

    @abstractmethod
    def loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        """Return the sum over the batch, so that parts of a batch add up exactly."""

    def loss_weight(self, batch: Batch) -> float:
        """Return what the summed loss is divided by: rows, unless a network counts tokens."""
        return len(batch)

    def has_loss(self, batch: Batch) -> bool:
        """Whether evaluation rows hold what `loss` needs."""
        return True

    def row_outputs(self, ops: Ops, logits: Tensor, batch: Batch) -> Sequence[NDArray[Any]]:
        """Return, for each row, what its prediction is made from."""
        return list(ops.to_numpy(logits))

    def with_logits(self, logits: Callable[[Ops, Batch], Tensor]) -> Self:
        """Return a copy that gets its logits another way, such as from a static graph."""
        network = copy.copy(self)
        network.logits = logits  # type: ignore[assignment, method-assign]
        return network
