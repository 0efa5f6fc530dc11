"""Lets a kernel on NumPy arrays take part in Paddle's differentiation, with nothing copied."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle.autograd import PyLayer

from wenxin_x.runtime.kernels.compiler import Differentiable, Floats

_PLACE = paddle.CPUPlace()
# Paddle's constructor leaks a list whenever it gets keywords, even none, as it does from 3.3's own wrapper.
# That is kilobytes a pass, which a server would never get back.
_CONSTRUCT = getattr(paddle, "original_init", paddle.Tensor.__init__)


def view(x: paddle.Tensor) -> Floats:
    """A writable array on a float32 tensor's memory. DLPack's would be read-only, and needs Paddle 3."""
    if x.dtype != paddle.float32:
        raise TypeError(f"the CPU kernels take float32, not {x.dtype}")
    x = x if x.is_contiguous() else x.detach().contiguous()
    described = {"data": (x.data_ptr(), False), "shape": tuple(x.shape), "typestr": "<f4", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=described, keeps_alive=x))


def as_tensor(array: NDArray[Any], *, copy: bool = False) -> paddle.Tensor:
    tensor = paddle.Tensor.__new__(paddle.Tensor)
    _CONSTRUCT(tensor, array, _PLACE, False, not copy, "kernel")  # place, persistable, zero_copy, name
    return tensor


class _Recorded(PyLayer):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, kernel: Callable[..., Differentiable], *inputs: paddle.Tensor) -> Any:
        output, context.differentiate = kernel(*map(view, inputs))
        context.wanted = [not each.stop_gradient for each in inputs]
        return as_tensor(output)

    @staticmethod
    def backward(context: Any, above: paddle.Tensor) -> tuple[Any, ...]:
        gradients = context.differentiate(view(above))
        del context.differentiate  # frees what the forward pass kept
        pairs = zip(gradients, context.wanted, strict=False)
        return tuple(as_tensor(gradient) if wanted else None for gradient, wanted in pairs)


def needs_gradient(*inputs: paddle.Tensor) -> bool:
    return bool(paddle.is_grad_enabled()) and not all(each.stop_gradient for each in inputs)


def apply_kernel(kernel: Callable[..., Differentiable], *inputs: paddle.Tensor | None) -> paddle.Tensor:
    """Inputs that are None come last, and are left out."""
    given = [each for each in inputs if each is not None]
    if needs_gradient(*given):
        return _Recorded.apply(kernel, *given)
    return as_tensor(kernel(*map(view, given))[0])
