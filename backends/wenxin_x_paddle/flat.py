"""Keeps all parameters in one buffer and all gradients in another, so that one call serves them all.

The private methods are those that Fleet's own fusion of tensors uses.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import paddle

from wenxin_x.networks import Param, Weights

_ALIGNMENT = 64  # values; each tensor starts where the device's allocator could have put it
_MOST_VALUES = 2**30  # in one call, because kernels count in 32 bits


def view(buffer: paddle.Tensor, start: int, shape: Sequence[int]) -> paddle.Tensor:
    """Return a tensor on a flat buffer's own memory. No kernel runs."""
    part = buffer._slice(start, start + math.prod(shape))
    if len(shape) != 1:
        part.get_tensor()._set_dims(list(shape))
    return part


def pieces(buffer: paddle.Tensor, places: range) -> list[paddle.Tensor]:
    return [view(buffer, start, [min(_MOST_VALUES, places.stop - start)]) for start in places[::_MOST_VALUES]]


def overlap(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


class Rule(NamedTuple):
    """What sets one parameter's step apart from another's."""

    decays: bool
    rate_scale: float

    @classmethod
    def of(cls, param: Param) -> "Rule":
        return cls(param.decays, param.rate_scale)


class Plan:
    """Where each parameter lies in a buffer. Those of one rule are neighbours, and the gaps hold zeros."""

    def __init__(self, params: Sequence[Param], shards: int) -> None:
        self.params, self.starts, self.rules = params, dict[str, int](), dict[Rule, range]()
        end = 0
        for rule, alike in groupby(sorted(params, key=Rule.of), Rule.of):
            first = end
            for param in alike:
                self.starts[param.name] = end
                end += _aligned(math.prod(param.shape))
            self.rules[rule] = range(first, end)
        each = _aligned(-(-end // shards))
        self.shards = [range(rank * each, (rank + 1) * each) for rank in range(shards)]
        self.size = shards * each

    def _places(self, param: Param) -> range:
        return range(self.starts[param.name], self.starts[param.name] + math.prod(param.shape))

    def pack(self, arrays: Mapping[str, Weights], wanted: range) -> Weights:
        """Return one part of a buffer. Every array is read, because reading may be a broadcast."""
        packed = np.zeros(len(wanted), np.float32)
        for param in self.params:
            places, values = self._places(param), arrays[param.name].ravel()
            if both := overlap(places, wanted):
                first = both.start - places.start
                packed[both.start - wanted.start : both.stop - wanted.start] = values[
                    first : first + len(both)
                ]
        return packed

    def unpack(self, packed: Weights) -> dict[str, Weights]:
        return {
            param.name: packed[self.starts[param.name] :][: math.prod(param.shape)].reshape(param.shape)
            for param in self.params
        }

    def house(self, tensors: Mapping[str, paddle.Tensor]) -> tuple[paddle.Tensor, paddle.Tensor]:
        """Move the parameters into a buffer, and return it with the one that their gradients are added to."""
        parts, end = [], 0
        for name, start in [*self.starts.items(), (None, self.size)]:
            if start > end:
                parts.append(paddle.zeros([start - end], "float32"))
            if name is not None:
                parts.append(tensors[name].detach().flatten())
                end = start + parts[-1].shape[0]
        weights, gradients = paddle.concat(parts), paddle.zeros([self.size], "float32")
        for param in self.params:
            tensor, start = tensors[param.name], self.starts[param.name]
            view(weights, start, param.shape)._share_buffer_to(tensor)
            tensor._copy_gradient_from(view(gradients, start, param.shape))
        return weights, gradients
