"""Differentiates the terms of a sum one after another, so that only one's activations exist at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import mindspore
from mindspore import Tensor, ops
from mindspore.graph.api import _pynative_executor


def is_differentiating() -> bool:
    return bool(_pynative_executor.enable_grad())


class SumInTurn(mindspore._Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, terms: Sequence[Callable[..., Tensor]], *inputs: Tensor) -> Tensor:
        # Only a parameter can be frozen.
        wanted = tuple(at for at, each in enumerate(inputs) if not _is_frozen(each))
        copies, total, sums = [ops.stop_gradient(each) for each in inputs], 0.0, dict[int, Tensor]()
        for term in terms:
            _pynative_executor.set_enable_grad(True)  # MindSpore turns it off around `forward`
            try:
                value, gradients = mindspore.value_and_grad(_named(term), wanted)(*copies)
            finally:
                _pynative_executor.set_enable_grad(False)
            total = value + total
            for at, gradient in zip(wanted, gradients if len(wanted) > 1 else [gradients], strict=True):
                sums[at] = sums[at] + gradient if at in sums else gradient
        context.gradients = [sums.get(at) for at in range(len(inputs))]
        return total

    @staticmethod
    def backward(context: Any, above: Tensor) -> tuple[Tensor | None, ...]:
        return None, *(None if each is None else each * above for each in context.gradients)


def _named(term: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """MindSpore asks a function for its name, which a `partial` lacks."""
    return lambda *inputs: term(*inputs)


def _is_frozen(x: Tensor) -> bool:
    return isinstance(x, mindspore.Parameter) and not x.requires_grad
