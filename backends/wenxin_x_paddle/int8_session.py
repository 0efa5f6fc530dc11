"""A training session whose frozen matrices are held in int8 alone."""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from wenxin_x._support.tensor_files import overlaid
from wenxin_x.networks import Param, Weights
from wenxin_x.runtime.precision import Precision
from wenxin_x_paddle.cpu.int8_training import Frozen, Int8BaseOps
from wenxin_x_paddle.ops import PaddleOps
from wenxin_x_paddle.session import PaddleSession


class Int8BaseSession(PaddleSession):
    """Each weight is rounded as it is read, so the model is never whole in float32."""

    def __init__(
        self, params: Sequence[Param], weights: Mapping[str, Weights], frozen: Collection[str]
    ) -> None:
        largest_first = sorted(params, key=lambda param: -math.prod(param.shape))  # while memory is free
        read = {
            each.name: Frozen.of(each, weights[each.name]) for each in largest_first if each.name in frozen
        }
        self._frozen = {name: each for name, each in read.items() if isinstance(each, Frozen)}
        floats = {name: each for name, each in read.items() if not isinstance(each, Frozen)}
        tensors = [param for param in params if param.name not in self._frozen]
        super().__init__(tensors, overlaid(weights, floats), "cpu")

    def _make_ops(self, precision: Precision) -> PaddleOps:
        return Int8BaseOps(self._tensors, self._frozen)

    def weights(self, names: Collection[str] | None = None) -> dict[str, Weights]:
        """A frozen matrix comes back rounded."""
        names = [*self._frozen, *self._tensors] if names is None else names
        rounded = {name: np.array(self._frozen[name].matrix) for name in names if name in self._frozen}
        return rounded | super().weights([name for name in names if name not in rounded])
