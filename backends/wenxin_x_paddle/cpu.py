"""Faster forms of the operations that Paddle runs slowly on a CPU. Each is tested against the plain one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle.autograd import PyLayer
from paddle.nn import functional

from wenxin_x._host import sum_of_squares
from wenxin_x.networks.batch import Indices
from wenxin_x_paddle.ops import PaddleOps

_LARGEST_GAP = 64  # Paddle's CPU softmax raises every logit to within this of its row's largest


def _view(x: paddle.Tensor) -> NDArray[Any]:
    return np.from_dlpack(x.detach().contiguous())


class _LayerNorm(PyLayer):  # type: ignore[misc]
    """Paddle's forward pass. Its own backward pass costs twenty times as much."""

    @staticmethod
    def forward(context: Any, x: Any, scale: Any, bias: Any, epsilon: float) -> Any:
        context.save_for_backward(x, scale)
        context.epsilon = epsilon
        return functional.layer_norm(x, [x.shape[-1]], weight=scale, bias=bias, epsilon=epsilon)

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, ...]:
        x, scale = map(_view, context.saved_tensor())
        above, width = _view(gradient), np.float32(len(scale))
        normed = x - np.einsum("ij->i", x)[:, None] / width
        inverse = (
            np.einsum("ij,ij->i", normed, normed)[:, None] / width + np.float32(context.epsilon)
        ) ** -0.5
        normed *= inverse
        of_scale, of_bias = np.einsum("ij,ij->j", above, normed), np.einsum("ij->j", above)
        of_x = above * scale
        normed *= np.einsum("ij,ij->i", of_x, normed)[:, None] / width
        of_x -= np.einsum("ij->i", of_x)[:, None] / width
        of_x -= normed
        of_x *= inverse
        return tuple(paddle.to_tensor(each) for each in (of_x, of_scale, of_bias))


class CpuOps(PaddleOps):
    def linear(
        self, x: paddle.Tensor, weight: paddle.Tensor, bias: paddle.Tensor | None = None
    ) -> paddle.Tensor:
        product = paddle.matmul(x, weight)
        if bias is None:
            return product
        # As a matrix product, the bias needs no broadcast and its gradient no reduction.
        return product.add_(paddle.matmul(paddle.ones([x.shape[0], 1]), bias.reshape([1, -1])))

    def layer_norm(
        self, x: paddle.Tensor, scale: paddle.Tensor, bias: paddle.Tensor, epsilon: float
    ) -> paddle.Tensor:
        if x.stop_gradient:
            return super().layer_norm(x, scale, bias, epsilon)
        return _LayerNorm.apply(x, scale, bias, epsilon)

    def largest(self, x: paddle.Tensor) -> paddle.Tensor:
        rows, count, width = x.shape
        winners = np.arange(rows)[:, None] * count + _view(x).argmax(axis=1)
        return self.reshape(self.pick(self.reshape(x, (-1, width)), winners, np.arange(width)), (rows, width))

    def cross_entropy(self, logits: paddle.Tensor, targets: Indices) -> paddle.Tensor:
        losses = super().cross_entropy(logits, targets)
        if not (_view(losses) >= _LARGEST_GAP).any():
            return losses
        # Give back what was cut from the loss. Its gradient is already right.
        values = _view(logits)
        gaps = values.max(axis=1) - values[np.arange(len(targets)), targets]
        return losses + self.from_numpy(np.maximum(gaps - _LARGEST_GAP, 0)[:, None])


def squared_norm(gradients: Sequence[paddle.Tensor]) -> float:
    return sum(sum_of_squares(_view(gradient)) for gradient in gradients)


class CpuAdamW(paddle.optimizer.AdamW):  # type: ignore[misc]
    """Multiplies each gradient by `gradient_scale` as it steps, so that clipping copies nothing."""

    gradient_scale = 1.0

    def _append_optimize_op(self, block: Any, param_and_grad: Any) -> Any:
        if self.gradient_scale != 1:
            param_and_grad[1].scale_(self.gradient_scale)
        return super()._append_optimize_op(block, param_and_grad)
