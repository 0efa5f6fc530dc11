"""The plain operations, for any device."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from mindspore import Parameter, Tensor, ops
from numpy.typing import NDArray

from wenxin_x.networks import Function, Indices, Ops, Param, Weights
from wenxin_x.runtime.backend import AdamW
from wenxin_x_mindspore.in_turn import SumInTurn, is_differentiating

_FUNCTIONS: dict[Function, Callable[[Any], Any]] = {
    "abs": ops.abs,
    "cos": ops.cos,
    "exp": ops.exp,
    "gelu": ops.gelu,
    "gelu_tanh": ops.GeLU(),
    "log": ops.log,
    "relu": ops.relu,
    "rsqrt": ops.rsqrt,
    "sigmoid": ops.sigmoid,
    "silu": lambda x: x * ops.sigmoid(x),
    "sin": ops.sin,
    "softplus": ops.Softplus(),
    "tanh": ops.tanh,
}
_PRODUCTS = {
    (batched, transposed): (ops.BatchMatMul if batched else ops.MatMul)(transpose_b=transposed)
    for batched in (False, True)
    for transposed in (False, True)
}
_SOFTMAX, _LOG_SOFTMAX, _WINNERS = ops.Softmax(), ops.LogSoftmax(), ops.ArgMaxWithValue(1)
_ADAM = ops.Adam()  # not AdamWeightDecay, which has no bias correction


class Slots(NamedTuple):
    """What the optimiser updates for one parameter."""

    weights: Parameter
    means: Parameter
    variances: Parameter


class MindSporeOps(Ops):
    def __init__(self, parameters: Mapping[str, Tensor]) -> None:
        self._parameters = parameters

    def _tensor(self, array: NDArray[Any], dtype: type[np.generic]) -> Tensor:
        return Tensor.from_numpy(np.require(array, dtype, ("C", "W")))

    def read(self, param: Param) -> Tensor:
        return self._parameters[param.name]

    def from_numpy(self, array: NDArray[Any]) -> Tensor:
        return self._tensor(array, np.float32)

    def to_numpy(self, x: Tensor) -> Weights:
        return np.array(x.asnumpy(), np.float32)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return ops.reshape(x, tuple(map(int, shape)))

    def transposed(self, x: Tensor) -> Tensor:
        return ops.transpose(x, (1, 0))

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return ops.cat(list(parts), axis)

    def split(self, x: Tensor, sizes: Sequence[int], axis: int) -> Sequence[Tensor]:
        return list(ops.split(x, list(sizes), axis))

    def take(self, x: Tensor, indices: Indices) -> Tensor:
        return ops.gather(x, self._tensor(indices, np.int32), 0)

    def sum_in_turn(self, terms: Sequence[Callable[..., Any]], *inputs: Tensor) -> Tensor:
        if terms[1:] and is_differentiating():
            return SumInTurn.apply(terms, *inputs)
        return super().sum_in_turn(terms, *inputs)

    def matmul(self, left: Tensor, right: Tensor, *, transpose_right: bool = False) -> Tensor:
        return _PRODUCTS[left.ndim > 2, transpose_right](left, right)

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        product = self.matmul(x, weight)
        return product if bias is None else ops.bias_add(product, bias)

    def apply(self, function: Function, x: Tensor) -> Tensor:
        return _FUNCTIONS[function](x)

    def softmax(self, x: Tensor) -> Tensor:
        # MindSpore keeps one backward graph for each rank. One built for a width of one leaves out the sum,
        # and would make every later gradient wrong.
        return x * 0.0 + 1.0 if x.shape[-1] == 1 else _SOFTMAX(x)

    def total(self, x: Tensor) -> Tensor:
        return x.sum()

    def largest(self, x: Tensor) -> Tensor:
        return _WINNERS(x)[1]

    def layer_norm(self, x: Tensor, scale: Tensor, bias: Tensor, epsilon: float) -> Tensor:
        return ops.LayerNorm(1, 1, epsilon)(x, scale, bias)[0]

    def cross_entropy(self, logits: Tensor, targets: Indices) -> Tensor:
        return self.pick(_LOG_SOFTMAX(logits), np.arange(len(targets)), targets) * -1.0

    def squared_norm(self, tensors: Sequence[Tensor]) -> float:
        return float(sum(ops.square(x).sum() for x in tensors))

    def adamw_step(
        self, slots: Slots, gradient: Tensor, optimizer: AdamW, *, step: int, rate: float, scale: float
    ) -> None:
        """Take step number `step` in place, with the gradient multiplied by `scale`."""
        if optimizer.weight_decay:
            ops.assign(slots.weights, slots.weights * (1 - rate * optimizer.weight_decay))
        powers = optimizer.beta1**step, optimizer.beta2**step
        # The kernel adds epsilon before the bias correction; Paddle and PyTorch add it after.
        epsilon = optimizer.epsilon * (1 - powers[1]) ** 0.5
        _ADAM(*slots, *powers, rate, optimizer.beta1, optimizer.beta2, epsilon, gradient * scale)
