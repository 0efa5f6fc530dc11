"""The operations on a GPU or an Ascend card. They also run on a CPU, where they are tested."""

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import mindspore
import numpy as np
from mindspore import Tensor, ops

from wenxin_x.networks import Indices
from wenxin_x.networks.sequences import Cell, SequenceOps
from wenxin_x_mindspore.ops import MindSporeOps

# Each round folds a number's high bits into its low ones, and multiplies by an odd constant to carry them up.
_HASH_ROUNDS = (16, 0x7FEB352D), (15, 0x2C1B3C6D)


@cache
def _lstm(inputs: int, width: int) -> Any:
    return ops.LSTM(inputs, width, num_layers=1, has_bias=True, bidirectional=False, dropout=0.0)


def _int32(value: int) -> Tensor:
    return Tensor(np.array(value, np.int32))


class DeviceOps(SequenceOps, MindSporeOps):
    def __init__(self, parameters: Mapping[str, Tensor]) -> None:
        """Works on MindSpore's current device."""
        super().__init__(parameters)
        self._target = mindspore.get_context("device_target")
        # Ascend's kernel takes only float16.
        self.cells = () if self._target == "Ascend" else ("LSTM",)
        self._rounds = [(_int32(shift), _int32(factor)) for shift, factor in _HASH_ROUNDS]

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        """Keep a value if a hash of its place, keyed by the step's generator, is large enough.

        MindSpore's dropout kernel reads its seed once and then counts calls, so a resumed run would differ.
        """
        if self.random is None or rate == 0:
            return x
        stride, start = self.random.integers(-(2**31), 2**31, 2).tolist()
        width = x.shape[-1]
        places = self._column(math.prod(x.shape[:-1])) * _int32(width) + self._count(width)
        draws = places * _int32(stride | 1) + _int32(start)
        for shift, factor in self._rounds:
            draws = ops.bitwise_xor(draws, ops.bitwise_right_shift(draws, shift)) * factor
        kept = draws >= _int32(int(rate * 2**32) - 2**31)
        return x * ops.reshape(self._float32(kept) * (1 / (1 - rate)), x.shape)

    def _integers(self, array: Indices) -> Tensor:
        return self._tensor(array, np.int32)

    def _range(self, stop: int) -> Tensor:
        return self._integers(np.arange(stop))

    def _gather(self, x: Tensor, indices: Tensor) -> Tensor:
        return ops.gather(x, indices, 0)

    def _look_up(self, table: Tensor, edges: Tensor, keys: Tensor) -> Tensor:
        return ops.gather(table, ops.searchsorted(edges, keys, right=True), 0)

    def _float32(self, x: Tensor) -> Tensor:
        return x.astype(mindspore.float32)

    def _without_autocast(self) -> AbstractContextManager[object]:
        return nullcontext()

    def _filled(self, shape: Sequence[int], value: float) -> Tensor:
        return ops.full(tuple(map(int, shape)), float(value), dtype=mindspore.float32)

    def _normalised(self, x: Tensor) -> tuple[Tensor, Tensor]:
        sums = ops.stop_gradient(x).sum(1, keepdims=True)
        return x / sums, sums

    def _run_cell(
        self,
        cell: Cell,
        steps: Tensor,
        states: Sequence[Tensor],
        weights: Tensor,
        shapes: Sequence[tuple[int, ...]],
    ) -> tuple[Tensor, Sequence[Tensor]]:
        if self._target == "CPU":  # oneDNN has one bias, and an LSTM's second is zeros
            weights = weights[: -shapes[-1][0]]
        kernel = _lstm(steps.shape[2], states[0].shape[2])
        outputs, *last = kernel(steps, *states, ops.reshape(weights, (-1, 1, 1)))[:3]
        return outputs, last
