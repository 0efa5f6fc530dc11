"""Other forms of what MindSpore runs slowly or roughly on a CPU, where `asnumpy` shares memory."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import mindspore
import numpy as np
from mindspore import Tensor, ops

from wenxin_x.networks import Function, Indices, Layout
from wenxin_x.networks.ops import LstmState, Rotation, Stored
from wenxin_x.runtime.backend import AdamW
from wenxin_x.runtime.kernels import activations, adamw, cached, norms, rotary
from wenxin_x.runtime.kernels.compiler import Differentiable, Floats
from wenxin_x_mindspore import kernels
from wenxin_x_mindspore.device import DeviceOps
from wenxin_x_mindspore.ops import MindSporeOps, Slots


def _view(x: Tensor) -> Floats:
    return np.ascontiguousarray(x.asnumpy())


def _is_frozen(x: Tensor) -> bool:
    return isinstance(x, mindspore.Parameter) and not x.requires_grad


class _Kernel(mindspore._Function):  # type: ignore[misc]
    """Lets a kernel on NumPy arrays take part in MindSpore's differentiation."""

    @staticmethod
    def forward(context: Any, kernel: Callable[..., Differentiable], *inputs: Tensor) -> Tensor:
        with np.errstate(all="ignore"):  # the loop reports a loss that is not finite
            output, context.differentiate = kernel(*map(_view, inputs))
        context.inputs = len(inputs)
        return Tensor.from_numpy(output)

    @staticmethod
    def backward(context: Any, above: Tensor) -> tuple[Tensor | None, ...]:
        with np.errstate(all="ignore"):
            gradients = context.differentiate(_view(above))[: context.inputs]
        return None, *(None if each is None else Tensor.from_numpy(each) for each in gradients)


class PlainCpuOps(MindSporeOps):
    def apply(self, function: Function, x: Tensor) -> Tensor:
        if function == "tanh":  # MindSpore's own is wrong in the fourth place
            return ops.sigmoid(x * 2.0) * 2.0 - 1.0
        if function == "gelu_tanh":
            return x * ops.sigmoid(x * (x * x * 0.044715 + 1) * (8 / np.pi) ** 0.5)
        return super().apply(function, x)


class CpuOps(PlainCpuOps):
    def __init__(self, parameters: Mapping[str, Tensor]) -> None:
        super().__init__(parameters)
        self._as_on_a_card = DeviceOps(parameters)

    def recurrent(
        self, x: Tensor, layout: Layout, weights: Any, *, reverse: bool = False, initial: Any = None
    ) -> tuple[Tensor, LstmState]:
        # MindSpore's calls are so slow that its kernel wins, padding and all.
        run = super().recurrent if layout.longest == 1 else self._as_on_a_card.recurrent
        return run(x, layout, weights, reverse=reverse, initial=initial)

    def matmul(self, left: Tensor, right: Tensor, *, transpose_right: bool = False) -> Tensor:
        # MindSpore hands every product to other threads and spins meanwhile. On two cores it multiplies on
        # one, and on a busy machine each handover costs a time slice.
        kernel = partial(kernels.matmul, transpose_right=transpose_right, frozen=_is_frozen(right))
        return _Kernel.apply(kernel, left, right)

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if bias is None:
            return self.matmul(x, weight)
        return _Kernel.apply(partial(kernels.linear, frozen=_is_frozen(weight)), x, weight, bias)

    def take(self, x: Tensor, indices: Indices) -> Tensor:
        # The gradient of MindSpore's gather costs ten times the gather.
        return _Kernel.apply(partial(kernels.take, indices=indices), x)

    def apply(self, function: Function, x: Tensor) -> Tensor:
        if function == "gelu" and x.ndim == 2:  # MindSpore's own calls a scalar erf for each value
            return _Kernel.apply(activations.gelu, x)
        return super().apply(function, x)

    def gated(self, function: Function, gate: Tensor, values: Tensor) -> Tensor:
        if function in activations.GATES:
            return _Kernel.apply(partial(activations.gated, function=function), gate, values)
        return super().gated(function, gate, values)

    def rotate(self, x: Tensor, rotation: Rotation) -> Tensor:
        cosines, sines = map(_view, rotation[:2])
        return _Kernel.apply(
            partial(rotary.rotate, cosines=cosines, sines=sines, interleaved=rotation.interleaved), x
        )

    def layer_norm(self, x: Tensor, scale: Tensor, bias: Tensor, epsilon: float) -> Tensor:
        return _Kernel.apply(partial(norms.layer_norm, epsilon=epsilon), x, scale, bias)

    def residual_norm(
        self, x: Tensor, branch: Tensor, scale: Tensor, bias: Tensor, epsilon: float, dropout: float
    ) -> Tensor:
        kernel = partial(norms.layer_norm, epsilon=epsilon, mask=self.dropout_mask(branch.shape, dropout))
        return _Kernel.apply(kernel, x, scale, bias, branch)

    def put(self, x: Tensor, places: Indices, rows: Tensor) -> Tensor:
        _view(x)[places] = _view(rows)
        return x

    def cached_attention(
        self, queries: Tensor, layout: Layout, stored: Stored, *, scale: float, reach: int | None
    ) -> Tensor:
        if layout.longest > cached.MOST_QUERIES:
            return super().cached_attention(queries, layout, stored, scale=scale, reach=reach)
        kernel = partial(cached.cached_attention, layout=layout, stored=stored, scale=scale, reach=reach)
        return _Kernel.apply(kernel, queries, stored.keys, stored.values)

    def squared_norm(self, tensors: Sequence[Tensor]) -> float:
        return adamw.squared_norm(map(_view, tensors))

    def adamw_step(
        self, slots: Slots, gradient: Tensor, optimizer: AdamW, *, step: int, rate: float, scale: float
    ) -> None:
        weights, means, variances = (each.asnumpy() for each in slots)
        adamw.adamw_step(
            weights,
            _view(gradient),
            means,
            variances,
            rate=rate,
            betas=(optimizer.beta1, optimizer.beta2),
            beta_powers=(optimizer.beta1**step, optimizer.beta2**step),
            epsilon=optimizer.epsilon,
            decay=optimizer.weight_decay,
            gradient_scale=scale,
        )
