"""The operations on a CUDA card. None but `to_numpy` waits for it. They also run on a CPU, for tests."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from wenxin_x.networks import Layout, Memory
from wenxin_x_torch.ops import TorchOps


class GpuOps(TorchOps):
    def hardware(self) -> str:
        return "no card" if self._device == "cpu" else str(torch.cuda.get_device_name())

    def _tensor(self, array: NDArray[Any], dtype: type[np.generic]) -> Tensor:
        if self._device == "cpu":
            return super()._tensor(array, dtype)
        staged = torch.from_numpy(np.require(array, dtype, ("C", "W"))).pin_memory()
        return staged.to(self._device, non_blocking=True)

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

    def _seen(self, keys: Layout, queries: int, causal: bool) -> Tensor:
        seen = self._tensor(keys.real[:, None, None, :], np.bool_)
        return seen & self._tensor(np.tri(queries, keys.longest), np.bool_) if causal else seen

    def attention(
        self,
        queries: Tensor,
        layout: Layout,
        memory: Memory,
        *,
        scale: float,
        causal: bool = False,
        bias: Tensor | None = None,
        dropout: float = 0.0,
    ) -> Tensor:
        keys, mask = memory.layout, None if bias is None else bias[None]
        if causal or not keys.real.all():
            key = ("seen", layout.longest, causal)
            seen = keys.derived(key, lambda: self._seen(keys, layout.longest, causal))
            mask = seen if bias is None else torch.where(seen, bias, -torch.inf)
        by_head = self._by_head(queries, layout, memory.heads)
        with self._drawing(dropout) as applied:
            mixed = functional.scaled_dot_product_attention(
                by_head, memory.keys, memory.values, mask, applied, scale=scale
            )
        by_place = mixed.transpose(1, 2).reshape(layout.rows * layout.longest, -1)
        return self.take(by_place, layout.cell_rows * layout.longest + layout.positions)
