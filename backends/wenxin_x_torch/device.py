"""What `SequenceOps` asks of PyTorch: integer tensors, and the recurrent kernels, which are cuDNN's."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np
import torch
from torch import Tensor

from wenxin_x.networks import Indices
from wenxin_x.networks.sequences import Cell, SequenceOps
from wenxin_x_torch.ops import TorchOps


class DeviceOps(SequenceOps, TorchOps):
    def _integers(self, array: Indices) -> Tensor:
        return self._tensor(array, np.int64)

    def _range(self, stop: int) -> Tensor:
        return torch.arange(stop, device=self._device)

    def _gather(self, x: Tensor, indices: Tensor) -> Tensor:
        return x.index_select(0, indices.ravel()).view(*indices.shape, -1)

    def _look_up(self, table: Tensor, edges: Tensor, keys: Tensor) -> Tensor:
        return table.index_select(0, torch.searchsorted(edges, keys, right=True))

    def _float32(self, x: Tensor) -> Tensor:
        return x.float()

    def _without_autocast(self) -> AbstractContextManager[object]:
        context: AbstractContextManager[object] = torch.autocast(self._device, enabled=False)
        return context

    def _filled(self, shape: Sequence[int], value: float) -> Tensor:
        return torch.full(tuple(shape), value, dtype=torch.float32, device=self._device)

    def _normalised(self, x: Tensor) -> tuple[Tensor, Tensor]:
        sums = x.detach().sum(1, keepdim=True)
        return x / sums, sums

    def _run_cell(
        self,
        cell: Cell,
        steps: Tensor,
        states: Sequence[Tensor],
        weights: Tensor,
        shapes: Sequence[tuple[int, ...]],
    ) -> tuple[Tensor, Sequence[Tensor]]:
        # As views of one buffer, the weights are neither copied again nor warned of.
        views = weights.split([math.prod(shape) for shape in shapes])
        kernel, start = (torch.lstm, list(states)) if cell == "LSTM" else (torch.gru, states[0])
        outputs, *last = kernel(
            steps,
            start,
            [view.view(shape) for view, shape in zip(views, shapes, strict=True)],
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=torch.is_grad_enabled(),  # or cuDNN keeps nothing for a backward pass
            bidirectional=False,
            batch_first=False,
        )
        return outputs, last
