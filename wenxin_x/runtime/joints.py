"""Parameters that a card trains side by side in one tensor. Outside the session they keep their own names."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from wenxin_x._support.tensor_files import LazyTensors
from wenxin_x.networks import Param, Weights


class Joints:
    def __init__(self, params: Sequence[Param], trained: Collection[str] = ()) -> None:
        """A joint is made only if all its parts are `trained`, and at one rate."""
        groups = defaultdict(list)
        for param in params:
            if param.part:
                groups[param.part.joint].append(param)
        self.parts = {
            joint: parts
            for joint, parts in groups.items()
            if all(each.name in trained and each.rate_scale == parts[0].rate_scale for each in parts)
        }
        self._given = params
        self.params = list({each.name: each for each in map(self._stored, params)}.values())

    def _stored(self, param: Param) -> Param:
        if not param.part or param.part.joint not in self.parts:
            return param
        shape = *param.shape[:-1], param.shape[-1] * len(self.parts[param.part.joint])
        return replace(param, name=param.part.joint, shape=shape, part=None)

    def joined(self, arrays: Mapping[str, Weights]) -> Mapping[str, Weights]:
        def read(name: str) -> Weights:
            parts = self.parts.get(name)
            return np.concatenate([arrays[each.name] for each in parts], -1) if parts else arrays[name]

        return LazyTensors((param.name for param in self.params), read)

    def parted(self, arrays: Mapping[str, Weights]) -> dict[str, Weights]:
        """Undo `joined`, for all the parameters or some."""
        found = dict(arrays)
        for joint in self.parts.keys() & found.keys():
            values = np.split(found.pop(joint), len(self.parts[joint]), -1)
            found |= {each.name: value.copy() for each, value in zip(self.parts[joint], values, strict=True)}
        return {param.name: found[param.name] for param in self._given if param.name in found}
