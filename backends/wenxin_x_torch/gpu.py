"""The operations on a CUDA card. None but `to_numpy` waits for it. They also run on a CPU, for tests."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from wenxin_x.networks import Layout, Memory
from wenxin_x.networks.ops import Projections
from wenxin_x.networks.tiles import LONGEST_WHOLE, Sight
from wenxin_x.runtime.uploads import UploadingOps, Uploads
from wenxin_x_torch.device import DeviceOps


def _view(pack: Tensor, start: int, shape: Sequence[int]) -> Tensor:
    return pack[start : start + math.prod(shape)].view(*shape)


class GpuOps(UploadingOps, DeviceOps):
    def __init__(self, parameters: Mapping[str, Tensor], device: str) -> None:
        super().__init__(parameters, device)
        self.uploads = Uploads(self._send, _view)

    def hardware(self) -> str:
        return "no card" if self._device == "cpu" else str(torch.cuda.get_device_name())

    def _tensor(self, array: NDArray[Any], dtype: type[np.generic]) -> Tensor:
        return self.uploads.tensor(array, dtype)

    def _send(self, array: NDArray[Any]) -> Tensor:
        staged = torch.from_numpy(np.require(array, requirements="W"))
        return staged if self._device == "cpu" else staged.pin_memory().to(self._device, non_blocking=True)

    @contextmanager
    def _drawing(self, rate: float) -> Iterator[float]:
        """Yield the rate that applies, with the device's generator seeded from the step's.

        The fused kernels take no generator, so the global one is borrowed and then put back.
        """
        if self.random is None or rate == 0:
            yield 0.0
            return
        generator = torch.default_generator
        if self._device != "cpu":
            index = torch.cuda.current_device()  # which also starts CUDA, and so makes its generators
            generator = torch.cuda.default_generators[index]
        state = generator.get_state()
        generator.manual_seed(int(self.random.integers(2**63)))
        try:
            yield rate
        finally:
            generator.set_state(state)

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        with self._drawing(rate) as applied:
            return functional.dropout(x, applied)

    def attention(
        self,
        queries: Tensor,
        layout: Layout,
        memory: Memory,
        *,
        scale: float,
        causal: bool = False,
        reach: int | None = None,
        bias: Tensor | None = None,
        dropout: float = 0.0,
    ) -> Tensor:
        sight = Sight.of(layout, memory.layout, causal, reach)
        if sight.limited and layout.longest > LONGEST_WHOLE and bias is None:  # the mask would be a square
            return self._attend_in_tiles(queries * scale, layout, memory, sight, dropout)
        by_head = self._by_head(queries, layout, queries.shape[1] // memory.keys.shape[3])
        return self._fused(by_head, layout, memory, scale, sight, bias, dropout)

    def self_attention(
        self,
        x: Tensor,
        layout: Layout,
        projections: Projections,
        *,
        scale: float,
        bias: Tensor | None = None,
        dropout: float = 0.0,
    ) -> Tensor:
        heads = projections.heads
        queries, keys, values = self._by_head(self._projected(x, projections), layout, 3 * heads).chunk(3, 1)
        return self._fused(
            queries, layout, Memory(keys, values, layout, heads), scale, Sight(), bias, dropout
        )

    def _fused(
        self,
        by_head: Tensor,
        layout: Layout,
        memory: Memory,
        scale: float,
        sight: Sight,
        bias: Tensor | None,
        dropout: float,
    ) -> Tensor:
        keys, mask = memory.layout, None if bias is None else bias[None]
        if sight.limited or not keys.even:
            key = "seen", sight, layout.lengths.tobytes()
            seen = keys.derived(key, lambda: self._seen(layout, keys, sight).bool())
            mask = seen if bias is None else torch.where(seen, bias, -torch.inf)
        remembered: Sequence[Tensor] = memory[:2]
        if (group := by_head.shape[1] // memory.heads) > 1:  # the kernel that takes a mask takes no groups
            remembered = [each.repeat_interleave(group, 1) for each in remembered]
        with self._drawing(dropout) as applied:
            mixed = functional.scaled_dot_product_attention(by_head, *remembered, mask, applied, scale=scale)
        by_place = mixed.transpose(1, 2).reshape(layout.rows * layout.longest, -1)
        return by_place.index_select(0, self._places(layout, 1).ravel())

    def _by_head(self, x: Tensor, layout: Layout, heads: int) -> Tensor:
        """The attention kernels take this transposed view as it is."""
        padded = x.index_select(0, self._grid(layout).ravel())
        return padded.view(layout.rows, layout.longest, heads, -1).transpose(1, 2)
