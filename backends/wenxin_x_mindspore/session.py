"""Weights, gradients and the optimiser step in MindSpore."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import SupportsFloat

import mindspore
import numpy as np
from mindspore import Parameter, ops

from wenxin_x.networks import Ops, Param, Tensor, Weights
from wenxin_x.runtime.backend import AdamW, Execution, OptimizerState, Result, Session
from wenxin_x.runtime.host import fast_cpu_operations
from wenxin_x.runtime.precision import Precision
from wenxin_x_mindspore.cpu import CpuOps, PlainCpuOps
from wenxin_x_mindspore.device import DeviceOps
from wenxin_x_mindspore.ops import Slots


@dataclass(frozen=True)
class MindSporeBackend:
    device: str
    version: str = mindspore.__version__

    def session(self, params: Sequence[Param], weights: Mapping[str, Weights]) -> Session:
        return MindSporeSession(params, weights, self.device)

    def fast_precisions(self) -> Sequence[Precision]:
        return ()


def _parameters(params: Sequence[Param], values: Mapping[str, Weights] | None) -> dict[str, Parameter]:
    """Copy `values`, or start from zeros."""

    def value(param: Param) -> Weights:
        if values is None:
            return np.zeros(param.shape, np.float32)
        return np.array(values[param.name], np.float32, order="C")

    return {param.name: Parameter(mindspore.Tensor(value(param)), name=param.name) for param in params}


class MindSporeSession(Session):
    def __init__(self, params: Sequence[Param], weights: Mapping[str, Weights], device: str) -> None:
        self._params, self._tensors = params, _parameters(params, weights)
        self._gradients: list[mindspore.Tensor] = []
        on_cpu = CpuOps if fast_cpu_operations() else PlainCpuOps
        self._ops = (on_cpu if device == "cpu" else DeviceOps)(self._tensors)

    def configure(self, execution: Execution) -> None:
        execution.refuse("MindSpore", but=["frozen weights"])
        self._params = [param for param in self._params if param.name not in execution.frozen]
        for name in execution.frozen & self._tensors.keys():
            self._tensors[name].requires_grad = False

    def run(self, compute: Callable[[Ops], Result]) -> Result:
        self._ops.random = None
        with mindspore._no_grad():
            return compute(self._ops)

    def start_training(self, optimizer: AdamW, state: OptimizerState | None = None) -> None:
        self._optimizer = optimizer
        self._steps, means, variances = state or (0, None, None)
        self._means, self._variances = (_parameters(self._params, each) for each in (means, variances))

    def backward(self, loss: Callable[[Ops], Tensor], random: np.random.Generator | None) -> SupportsFloat:
        self._ops.random = random
        weights = [self._tensors[param.name] for param in self._params]
        raised: list[Exception] = []

        def guarded() -> object:
            try:
                return loss(self._ops)
            except Exception as error:  # passing through MindSpore, it would break every later gradient
                raised.append(error)
                return self._ops.total(weights[0])

        value, gradients = mindspore.value_and_grad(guarded, None, weights)()
        if raised:
            raise raised[0]
        if self._gradients:
            gradients = map(ops.add, self._gradients, gradients)
        self._gradients = list(gradients)
        return float(value.asnumpy())

    def update(self, learning_rate: float) -> None:
        optimizer, self._steps = self._optimizer, self._steps + 1
        norm = self._ops.squared_norm(self._gradients) ** 0.5
        scale = optimizer.clip_norm / norm if norm > optimizer.clip_norm else 1.0
        no_decay = replace(optimizer, weight_decay=0)
        for param, gradient in zip(self._params, self._gradients, strict=True):
            slots = Slots(*(each[param.name] for each in (self._tensors, self._means, self._variances)))
            settings, rate = optimizer if param.decays else no_decay, float(learning_rate * param.rate_scale)
            self._ops.adamw_step(slots, gradient, settings, step=self._steps, rate=rate, scale=scale)
        self._gradients = []

    def _copies(self, tensors: Mapping[str, mindspore.Tensor]) -> dict[str, Weights]:
        return {name: self._ops.to_numpy(tensor) for name, tensor in tensors.items()}

    def weights(self, names: Collection[str] | None = None) -> dict[str, Weights]:
        return self._copies(self._tensors if names is None else {name: self._tensors[name] for name in names})

    def gradients(self) -> dict[str, Weights]:
        names = [param.name for param in self._params]
        return self._copies(dict(zip(names, self._gradients, strict=True)))

    def optimizer_state(self) -> OptimizerState:
        return OptimizerState(self._steps, self._copies(self._means), self._copies(self._variances))
