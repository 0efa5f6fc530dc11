"""Other forms of what MindSpore runs slowly or roughly on a CPU, where `asnumpy` shares memory."""

from typing import Any

import mindspore
import numpy as np
from mindspore import Parameter, Tensor, ops

from wenxin_x._host import sum_of_squares
from wenxin_x.networks.params import Weights
from wenxin_x.networks.primitives import Function
from wenxin_x_mindspore.ops import MindSporeOps

# The normal distribution's tail to within 1e-7: formula 26.2.17 of Abramowitz and Stegun.
_TAIL_SCALE = 0.2316419
_TAIL_TERMS = (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)


def _normal_distribution(x: Weights) -> tuple[Weights, Weights]:
    """Return the cumulative probability and the density."""
    # Capped where the tail is far below rounding, before it turns into slow denormal numbers.
    distance = np.minimum(np.abs(x), 10)
    density = np.exp(distance * distance * -0.5) * (2 * np.pi) ** -0.5
    variable = 1 / (distance * _TAIL_SCALE + 1)
    tail = variable * _TAIL_TERMS[0]
    for term in _TAIL_TERMS[1:]:
        tail += term
        tail *= variable
    tail *= density
    return np.copysign(0.5 - tail, x) + 0.5, density


class _Gelu(mindspore._Function):  # type: ignore[misc]
    """MindSpore's own calls a scalar erf for each value."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        values = x.asnumpy()
        below, density = _normal_distribution(values)
        context.slope = below + values * density
        return Tensor.from_numpy(values * below)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return Tensor.from_numpy(gradient.asnumpy() * context.slope)


class CpuOps(MindSporeOps):
    def apply(self, function: Function, x: Tensor) -> Tensor:
        if function == "gelu":
            return _Gelu.apply(x)
        if function == "tanh":  # MindSpore's own is wrong in the fourth place
            return ops.sigmoid(x * 2.0) * 2.0 - 1.0
        if function == "gelu_tanh":
            return x * ops.sigmoid(x * (x * x * 0.044715 + 1) * (8 / np.pi) ** 0.5)
        return super().apply(function, x)

    def sum_of_squares(self, x: Tensor) -> float:
        return sum_of_squares(x.asnumpy())

    def scale_in_place(self, parameter: Parameter, factor: float) -> None:
        values = parameter.asnumpy()
        values *= np.float32(factor)
