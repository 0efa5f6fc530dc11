"""Differentiates the terms of a sum one after another, so that only one's activations exist at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor


class SumInTurn(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, terms: Sequence[Callable[..., Tensor]], *inputs: Tensor) -> Tensor:
        copies, values = [each.detach().requires_grad_(each.requires_grad) for each in inputs], []
        for term in terms:
            with torch.enable_grad():
                value = term(*copies)
            value.backward()
            values.append(value.detach())
        context.gradients = [each.grad for each in copies]
        return torch.stack(values).sum()

    @staticmethod
    def backward(context: Any, above: Tensor) -> tuple[Tensor | None, ...]:
        return None, *(None if each is None else each.mul_(above) for each in context.gradients)
