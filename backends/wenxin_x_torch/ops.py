"""The operations in PyTorch."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from wenxin_x.networks import Function, Indices, Ops, Param, Weights
from wenxin_x_torch.in_turn import SumInTurn

_FUNCTIONS: dict[Function, Callable[[Any], Any]] = {
    "abs": torch.abs,
    "cos": torch.cos,
    "exp": torch.exp,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "log": torch.log,
    "relu": torch.relu,
    "rsqrt": torch.rsqrt,
    "sigmoid": torch.sigmoid,
    "silu": functional.silu,
    "sin": torch.sin,
    "softplus": functional.softplus,
    "tanh": torch.tanh,
}


class TorchOps(Ops):
    def __init__(self, parameters: Mapping[str, Tensor], device: str) -> None:
        self._parameters, self._device = parameters, device

    def _tensor(self, array: NDArray[Any], dtype: type[np.generic]) -> Tensor:
        # PyTorch warns of a read-only array, and those mapped from the cache are.
        return torch.from_numpy(np.require(array, dtype, ("C", "W"))).to(self._device)

    def read(self, param: Param) -> Tensor:
        return self._parameters[param.name]

    def from_numpy(self, array: NDArray[Any]) -> Tensor:
        return self._tensor(array, np.float32)

    def to_numpy(self, x: Tensor) -> Weights:
        return np.array(x.float().numpy(force=True), np.float32)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return x.reshape(*shape)

    def transposed(self, x: Tensor) -> Tensor:
        return x.T

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return torch.cat(list(parts), axis)

    def split(self, x: Tensor, sizes: Sequence[int], axis: int) -> Sequence[Tensor]:
        return list(torch.split(x, list(sizes), axis))

    def take(self, x: Tensor, indices: Indices) -> Tensor:
        rows = torch.index_select(x, 0, self._tensor(indices.ravel(), np.int64))
        return rows.reshape(*indices.shape, x.shape[1])

    def put(self, x: Tensor, places: Indices, rows: Tensor) -> Tensor:
        return x.index_copy_(0, self._tensor(places, np.int64), rows)

    def sum_in_turn(self, terms: Sequence[Callable[..., Any]], *inputs: Tensor) -> Tensor:
        if terms[1:] and torch.is_grad_enabled():
            return SumInTurn.apply(terms, *inputs)
        return super().sum_in_turn(terms, *inputs)

    def matmul(self, left: Tensor, right: Tensor, *, transpose_right: bool = False) -> Tensor:
        if transpose_right or left.ndim > 2 or not torch.is_autocast_enabled(self._device):
            return left @ (right.mT if transpose_right else right)
        # These are sums of squares, a CRF's odds and a recurrence, which half precision cannot hold.
        with torch.autocast(self._device, enabled=False):
            return left.float() @ right.float()

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return x @ weight if bias is None else torch.addmm(bias, x, weight)

    def apply(self, function: Function, x: Tensor) -> Tensor:
        return _FUNCTIONS[function](x)

    def softmax(self, x: Tensor) -> Tensor:
        return torch.softmax(x, -1)

    def total(self, x: Tensor) -> Tensor:
        return x.sum(dtype=torch.float32)

    def largest(self, x: Tensor) -> Tensor:
        # amax would share the gradient among tied values.
        return x.max(1).values

    def layer_norm(self, x: Tensor, scale: Tensor, bias: Tensor, epsilon: float) -> Tensor:
        return functional.layer_norm(x.float(), [x.shape[-1]], scale, bias, epsilon)

    def cross_entropy(self, logits: Tensor, targets: Indices) -> Tensor:
        return functional.cross_entropy(logits, self._tensor(targets, np.int64), reduction="none")[:, None]
