"""The operations of every layer, handed straight to Paddle's core.

A card finishes most of them sooner than Paddle's Python functions have checked their arguments.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
from paddle import _C_ops

from wenxin_x.networks import Function, Indices, Param
from wenxin_x_paddle.device import DeviceOps
from wenxin_x_paddle.ops import as_if_trained

# One kernel for the product and the bias, which Paddle's own `linear` takes on a card. 3.3.0's has other
# arguments.
_LINEAR_KERNEL = tuple(map(int, re.findall(r"\d+", paddle.__version__))) >= (3, 3, 1)
_SEEDS_AT_ONCE = 64


def as_type(x: paddle.Tensor, dtype: Any) -> paddle.Tensor:
    return x if x.dtype == dtype else x.astype(dtype)


def _first(result: Any) -> paddle.Tensor:
    """Some releases also return what the backward pass needs."""
    return result[0] if isinstance(result, (tuple, list)) else result


class DirectOps(DeviceOps):
    _drawn: tuple[np.random.Generator | None, list[int]] = None, []  # seeds to come, last first

    def read(self, param: Param) -> paddle.Tensor:
        if param.part is None or param.part.joint not in self._parameters:
            return self._parameters[param.name]
        (joint, place), width = param.part, param.shape[-1]
        return self._parameters[joint][..., place * width : (place + 1) * width]

    def read_parts(self, params: Sequence[Param]) -> Sequence[paddle.Tensor]:
        if params and (part := params[0].part) and part.joint in self._parameters:
            return [self._parameters[part.joint]]
        return [self._parameters[param.name] for param in params]

    def reshape(self, x: paddle.Tensor, shape: Sequence[int]) -> paddle.Tensor:
        return _C_ops.reshape(x, list(shape))

    def concat(self, parts: Sequence[paddle.Tensor], axis: int) -> paddle.Tensor:
        return _C_ops.concat(list(parts), axis)

    def take(self, x: paddle.Tensor, indices: Indices) -> paddle.Tensor:
        return self._gather(x, self._tensor(indices, np.int64))

    def _gather(self, x: paddle.Tensor, indices: paddle.Tensor) -> paddle.Tensor:
        return _C_ops.embedding(indices, x, -1, False)  # no row for padding, and a dense gradient

    def apply(self, function: Function, x: paddle.Tensor) -> paddle.Tensor:
        return _C_ops.gelu(x, False) if function == "gelu" else super().apply(function, x)

    def softmax(self, x: paddle.Tensor) -> paddle.Tensor:
        return _C_ops.softmax(x, -1)

    def layer_norm(
        self, x: paddle.Tensor, scale: paddle.Tensor, bias: paddle.Tensor, epsilon: float
    ) -> paddle.Tensor:
        return _first(_C_ops.layer_norm(x, *as_if_trained(x, scale, bias), epsilon, len(x.shape) - 1))

    def linear(
        self, x: paddle.Tensor, weight: paddle.Tensor, bias: paddle.Tensor | None = None
    ) -> paddle.Tensor:
        if bias is not None and _LINEAR_KERNEL:
            return _C_ops.linear_v2(x, weight, bias, False)  # the weight is not transposed
        product = _C_ops.matmul(x, weight, False, False)
        # A float32 bias would turn the sum back into float32.
        return product if bias is None else product + as_type(bias, product.dtype)

    def matmul(
        self, left: paddle.Tensor, right: paddle.Tensor, *, transpose_right: bool = False
    ) -> paddle.Tensor:
        if transpose_right or len(left.shape) > 2:
            return _C_ops.matmul(left, right, False, transpose_right)
        # These are sums of squares, a CRF's odds and a recurrence, which half precision cannot hold.
        with self._without_autocast():
            return _C_ops.matmul(self._float32(left), self._float32(right), False, False)

    def _seed(self, random: np.random.Generator) -> int:
        """With these, a step's masks depend on its generator alone, however many are drawn at once."""
        source, seeds = self._drawn
        if source is not random or not seeds:
            # Recomputation copies the generator, which must then be no further on than the pass.
            seeds = random.integers(1, 2**31, 1 if self.recomputer else _SEEDS_AT_ONCE).tolist()[::-1]
            self._drawn = random, seeds
        return seeds.pop()

    def dropout(self, x: paddle.Tensor, rate: float) -> paddle.Tensor:
        if self.random is None or rate == 0:
            return x
        seed = self._seed(self.random)  # only the kernel itself takes one
        return _first(_C_ops.dropout(x, None, float(rate), False, "upscale_in_train", seed, True))
