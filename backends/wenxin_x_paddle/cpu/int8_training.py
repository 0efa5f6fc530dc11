"""LoRA on a base in int8. A frozen matrix is no tensor, and the gradient passes through it as bytes too."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import paddle

from wenxin_x.networks import Indices, Ops, Param, Weights
from wenxin_x.runtime.kernels.compiler import Differentiable, Floats
from wenxin_x.runtime.kernels.int8 import pack, product
from wenxin_x_paddle.cpu import products
from wenxin_x_paddle.cpu.int8 import Int8Ops, Matrix, as_stored
from wenxin_x_paddle.cpu.ops import CpuOps
from wenxin_x_paddle.cpu.tensors import apply_kernel, as_tensor, needs_gradient, view

_TOKENS_AT_A_TIME = 1024  # of an output table, which are turned back into floats


class Frozen:
    """A weight in bytes. A linear layer's is kept twice, since each pass reads it in its own order."""

    def __init__(self, matrix: Matrix, weight: Weights) -> None:
        self.matrix, self.shape = matrix, list(weight.shape)
        self._turned = None if matrix.table else pack(weight.T)

    @classmethod
    def of(cls, param: Param, weight: Weights) -> "Frozen | Weights":
        """What prediction leaves in float32 stays so here."""
        kept = as_stored(param, weight)
        return cls(kept, weight) if isinstance(kept, Matrix) else kept

    def multiply(self, x: Floats, bias: Floats | None = None, *, wanted: bool) -> Differentiable:
        """`x @ weight + bias`, with a table transposed. `wanted` tells whether `x` needs its gradient."""
        return product(x, self.matrix.packed, bias), lambda above: [
            self._back(above) if wanted else None,
            None,
        ]

    def _back(self, above: Floats) -> Floats:
        if self._turned:
            # Where an outlier rounds a row's small values away, they were too small to steer a step.
            return product(above, self._turned, coarsest=math.inf)
        # The gradient of logits is one large value among very many small ones, which count as much together.
        tokens, total = np.arange(self.shape[0]), np.zeros((len(above), self.shape[1]), np.float32)
        for first in tokens[::_TOKENS_AT_A_TIME]:
            own = slice(first, first + _TOKENS_AT_A_TIME)
            rows = self.matrix.packed.take_columns(tokens[own])
            products.product(np.ascontiguousarray(above[:, own]), rows, onto=total)
        return total


def _whole(x: Any) -> Any:
    """For a rare operation, which borrows the matrix in float32 for its one call."""
    return as_tensor(np.asarray(x.matrix)) if isinstance(x, Frozen) else x


def _is_layer(weight: Any) -> bool:
    return isinstance(weight, Frozen) and not weight.matrix.table


class Int8BaseOps(CpuOps):
    """Whatever is trained is a tensor, and is computed as in float32."""

    def __init__(self, parameters: Mapping[str, paddle.Tensor], frozen: Mapping[str, Frozen]) -> None:
        super().__init__(parameters)
        self._frozen = frozen

    def read(self, param: Param) -> Any:
        return self._frozen.get(param.name) or super().read(param)

    def for_steps(self) -> Ops:
        arrays = {name: view(tensor) for name, tensor in self._parameters.items()}
        return Int8Ops(arrays | {name: each.matrix for name, each in self._frozen.items()})

    def linear(self, x: paddle.Tensor, weight: Any, bias: paddle.Tensor | None = None) -> paddle.Tensor:
        if not _is_layer(weight) or (bias is not None and needs_gradient(bias)):
            return super().linear(_whole(x), _whole(weight), bias)
        return apply_kernel(partial(weight.multiply, wanted=needs_gradient(x)), x, bias)

    def adapted_linear(
        self,
        x: paddle.Tensor,
        weight: Any,
        bias: paddle.Tensor | None,
        down: paddle.Tensor,
        up: paddle.Tensor,
        scale: float,
    ) -> paddle.Tensor:
        frozen = partial(weight.multiply, wanted=needs_gradient(x))
        return apply_kernel(partial(products.adapted, frozen=frozen, scale=scale), x, down, up, bias)

    def matmul(self, left: Any, right: Any, *, transpose_right: bool = False) -> paddle.Tensor:
        if isinstance(right, Frozen) and right.matrix.table == transpose_right and len(left.shape) == 2:
            return apply_kernel(partial(right.multiply, wanted=needs_gradient(left)), left)
        return super().matmul(_whole(left), _whole(right), transpose_right=transpose_right)

    def take(self, x: Any, indices: Indices) -> paddle.Tensor:
        if isinstance(x, Frozen) and x.matrix.table:
            return as_tensor(x.matrix.packed.take_columns(indices))
        return super().take(_whole(x), indices)

    def sum_in_turn(self, terms: Sequence[Callable[..., Any]], *inputs: Any) -> paddle.Tensor:
        def with_frozen(term: Callable[..., Any], *tensors: paddle.Tensor) -> Any:
            given = iter(tensors)
            return term(*(each if isinstance(each, Frozen) else next(given) for each in inputs))

        tensors = [each for each in inputs if not isinstance(each, Frozen)]
        return super().sum_in_turn([partial(with_frozen, term) for term in terms], *tensors)

    def to_numpy(self, x: Any) -> Weights:
        return super().to_numpy(_whole(x))

    def reshape(self, x: Any, shape: Sequence[int]) -> paddle.Tensor:
        return super().reshape(_whole(x), shape)

    def transposed(self, x: Any) -> paddle.Tensor:
        return super().transposed(_whole(x))

    def concat(self, parts: Sequence[Any], axis: int) -> paddle.Tensor:
        return super().concat(list(map(_whole, parts)), axis)

    def split(self, x: Any, sizes: Sequence[int], axis: int) -> Sequence[paddle.Tensor]:
        return super().split(_whole(x), sizes, axis)
