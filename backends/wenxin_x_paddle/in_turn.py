"""Differentiates the terms of a sum one after another, so that only one's activations exist at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import paddle
from paddle.autograd import PyLayer


class _WithKnownGradients(PyLayer):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, known: Callable[[], list[Any]], *inputs: paddle.Tensor) -> Any:
        value, *context.gradients = known()  # Paddle would take the tensors of a list for inputs
        return value.clone()

    @staticmethod
    def backward(context: Any, above: paddle.Tensor) -> tuple[Any, ...]:
        gradients, context.gradients = context.gradients, None
        return tuple(None if each is None else each * above.astype(each.dtype) for each in gradients)


def sum_in_turn(terms: Sequence[Callable[..., paddle.Tensor]], inputs: Sequence[paddle.Tensor]) -> Any:
    copies, total = [each.detach() for each in inputs], 0.0
    for copy, own in zip(copies, inputs, strict=True):
        copy.stop_gradient = own.stop_gradient
    for term in terms:
        value = term(*copies)
        value.backward()
        total = value.detach() + total
    return _WithKnownGradients.apply(lambda: [total, *(each.grad for each in copies)], *inputs)
