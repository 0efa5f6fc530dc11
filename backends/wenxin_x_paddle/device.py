"""What `SequenceOps` asks of Paddle: integer tensors, and the recurrent kernel, which is cuDNN's."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from itertools import accumulate, pairwise

import numpy as np
import paddle
from paddle.nn import functional

from wenxin_x.networks import Indices
from wenxin_x.networks.sequences import Cell, SequenceOps
from wenxin_x_paddle.ops import PaddleOps


class DeviceOps(SequenceOps, PaddleOps):
    def _integers(self, array: Indices) -> paddle.Tensor:
        return self._tensor(array, np.int64)

    def _range(self, stop: int) -> paddle.Tensor:
        return paddle.arange(stop, dtype="int64")

    def _gather(self, x: paddle.Tensor, indices: paddle.Tensor) -> paddle.Tensor:
        return functional.embedding(indices, x)

    def _look_up(self, table: paddle.Tensor, edges: paddle.Tensor, keys: paddle.Tensor) -> paddle.Tensor:
        return paddle.gather(table, paddle.searchsorted(edges, keys, right=True))

    def _float32(self, x: paddle.Tensor) -> paddle.Tensor:
        return x if x.dtype == paddle.float32 else x.astype(paddle.float32)

    def _without_autocast(self) -> AbstractContextManager[object]:
        context: AbstractContextManager[object] = paddle.amp.auto_cast(enable=False)
        return context

    def _filled(self, shape: Sequence[int], value: float) -> paddle.Tensor:
        return paddle.full(list(shape), value, paddle.float32)

    def _normalised(self, x: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
        sums = paddle.sum(x.detach(), 1, keepdim=True)
        return x / sums, sums

    def _run_cell(
        self,
        cell: Cell,
        steps: paddle.Tensor,
        states: Sequence[paddle.Tensor],
        weights: paddle.Tensor,
        shapes: Sequence[tuple[int, ...]],
    ) -> tuple[paddle.Tensor, Sequence[paddle.Tensor]]:
        inputs = [steps, weights, *states]
        learning = paddle.is_grad_enabled() and not all(each.stop_gradient for each in inputs)
        if learning:
            for each in inputs:  # the backward kernel writes a frozen weight's gradient too
                each.stop_gradient = False
        # Slices are views, so the kernel finds its weights end to end, and neither copies them nor warns.
        edges = pairwise(accumulate(map(math.prod, shapes), initial=0))
        parts = [
            weights[start:stop].reshape(shape) for (start, stop), shape in zip(edges, shapes, strict=True)
        ]
        outputs, _, last = paddle._C_ops.rnn(
            steps,
            list(states),
            parts,
            None,  # the rows' lengths
            paddle.nn.Layer().create_tensor(dtype="uint8"),  # dropout's state, empty as in Paddle's own layer
            0.0,  # dropout
            False,  # both directions
            steps.shape[2],
            states[0].shape[2],
            1,  # layers
            cell,
            1,  # a seed of 0 would draw from the global generator
            not learning,  # keeps nothing for a backward pass
        )
        return outputs, last
