"""The plain operations, for any device."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle.nn import functional

from wenxin_x.networks import Function, Indices, Ops, Param, Weights
from wenxin_x_paddle.in_turn import sum_in_turn

_FUNCTIONS: dict[Function, Callable[[Any], Any]] = {
    "abs": paddle.abs,
    "cos": paddle.cos,
    "exp": paddle.exp,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate=True),
    "log": paddle.log,
    "relu": functional.relu,
    "rsqrt": paddle.rsqrt,
    "sigmoid": functional.sigmoid,
    "silu": lambda x: x * functional.sigmoid(x),  # the gradient of Paddle's own is NaN far below zero
    "sin": paddle.sin,
    "softplus": functional.softplus,
    "tanh": paddle.tanh,
}


def as_if_trained(x: paddle.Tensor, *weights: paddle.Tensor) -> Sequence[paddle.Tensor]:
    """With a frozen scale, Paddle's layer norm on a CPU leaves the scale out of the gradient of `x`.

    So frozen weights are replaced by views whose own gradients are thrown away.
    """
    if not weights[0].stop_gradient or x.stop_gradient:
        return weights
    views = [each.detach() if each.stop_gradient else each for each in weights]
    for each in views:
        each.stop_gradient = False
    return views


class PaddleOps(Ops):
    def __init__(self, parameters: Mapping[str, paddle.Tensor]) -> None:
        self._parameters = parameters

    def _tensor(self, array: NDArray[Any], dtype: type[np.generic]) -> paddle.Tensor:
        return paddle.to_tensor(np.ascontiguousarray(array, dtype))

    def read(self, param: Param) -> paddle.Tensor:
        return self._parameters[param.name]

    def from_numpy(self, array: NDArray[Any]) -> paddle.Tensor:
        return self._tensor(array, np.float32)

    def to_numpy(self, x: paddle.Tensor) -> Weights:
        return np.asarray(x.numpy(), np.float32)

    def reshape(self, x: paddle.Tensor, shape: Sequence[int]) -> paddle.Tensor:
        return paddle.reshape(x, list(shape))

    def transposed(self, x: paddle.Tensor) -> paddle.Tensor:
        return paddle.transpose(x, [1, 0])

    def concat(self, parts: Sequence[paddle.Tensor], axis: int) -> paddle.Tensor:
        return paddle.concat(list(parts), axis)

    def split(self, x: paddle.Tensor, sizes: Sequence[int], axis: int) -> Sequence[paddle.Tensor]:
        return list(paddle.split(x, list(sizes), axis))

    def take(self, x: paddle.Tensor, indices: Indices) -> paddle.Tensor:
        # The embedding kernel is Paddle's fastest row gather, forwards and backwards.
        return functional.embedding(self._tensor(indices, np.int64), x)

    def put(self, x: paddle.Tensor, places: Indices, rows: paddle.Tensor) -> paddle.Tensor:
        return paddle.scatter_(x, self._tensor(places, np.int64), rows)

    def sum_in_turn(self, terms: Sequence[Callable[..., Any]], *inputs: paddle.Tensor) -> paddle.Tensor:
        if terms[1:] and paddle.is_grad_enabled():
            return sum_in_turn(terms, inputs)
        return super().sum_in_turn(terms, *inputs)

    def matmul(
        self, left: paddle.Tensor, right: paddle.Tensor, *, transpose_right: bool = False
    ) -> paddle.Tensor:
        return paddle.matmul(left, right, transpose_y=transpose_right)

    def apply(self, function: Function, x: paddle.Tensor) -> paddle.Tensor:
        return _FUNCTIONS[function](x)

    def softmax(self, x: paddle.Tensor) -> paddle.Tensor:
        return functional.softmax(x)

    def total(self, x: paddle.Tensor) -> paddle.Tensor:
        return paddle.sum(x)

    def largest(self, x: paddle.Tensor) -> paddle.Tensor:
        # paddle.max would give the whole gradient to every tied value.
        # With broadcast=False, Paddle 2.6 would wait for the device to check the indices.
        return paddle.take_along_axis(x, paddle.argmax(x, 1, keepdim=True), 1).squeeze(1)

    def layer_norm(
        self, x: paddle.Tensor, scale: paddle.Tensor, bias: paddle.Tensor, epsilon: float
    ) -> paddle.Tensor:
        scale, bias = as_if_trained(x, scale, bias)
        return functional.layer_norm(x, [x.shape[-1]], weight=scale, bias=bias, epsilon=epsilon)

    def cross_entropy(self, logits: paddle.Tensor, targets: Indices) -> paddle.Tensor:
        return functional.cross_entropy(logits, self._tensor(targets[:, None], np.int64), reduction="none")
