"""Weights, gradients and the optimiser step in Paddle."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, SupportsFloat

import numpy as np
import paddle

from wenxin_x._host import choose_device, keep_freed_memory
from wenxin_x.backend import AdamW, OptimizerState, Result, Session
from wenxin_x.networks.ops import Ops
from wenxin_x.networks.params import Param, Weights
from wenxin_x.networks.primitives import Tensor
from wenxin_x_paddle.cpu import CpuAdamW, CpuOps, squared_norm
from wenxin_x_paddle.ops import PaddleOps

if TYPE_CHECKING:
    from wenxin_x.graphs.paddle_files import StaticGraphs


def _has_gpu() -> bool:
    return bool(paddle.device.is_compiled_with_cuda() and paddle.device.cuda.device_count())


class PaddleBackend:
    def __init__(self, device: str) -> None:
        self.device = choose_device("Paddle", device, {"gpu": _has_gpu})
        self.version: str = paddle.__version__

    def session(self, params: Sequence[Param], weights: Mapping[str, Weights]) -> Session:
        return PaddleSession(params, weights, self.device)

    def graphs(self) -> "StaticGraphs":
        from wenxin_x_paddle import static

        return static


class _Shell(paddle.nn.Layer):  # type: ignore[misc]
    """The one native layer, which owns every parameter."""

    def __init__(self, params: Sequence[Param], weights: Mapping[str, Weights]) -> None:
        super().__init__()
        self.by_name = {}
        for param in params:
            attributes = paddle.ParamAttr(
                initializer=paddle.nn.initializer.Constant(0), learning_rate=param.rate_scale
            )
            tensor = self.create_parameter(list(param.shape), attributes, "float32")
            tensor.set_value(np.ascontiguousarray(weights[param.name]))
            self.by_name[param.name] = self.add_parameter(param.name.replace(".", "/"), tensor)


class PaddleSession(Session):
    def __init__(self, params: Sequence[Param], weights: Mapping[str, Weights], device: str) -> None:
        paddle.set_device(device)
        self._params, self._on_cpu = params, device == "cpu"
        self._shell = _Shell(params, weights)
        self._tensors = self._shell.by_name
        self._ops = CpuOps(self._tensors) if self._on_cpu else PaddleOps(self._tensors)
        if self._on_cpu:
            keep_freed_memory()

    def run(self, compute: Callable[[Ops], Result]) -> Result:
        self._ops.random = None
        with paddle.no_grad():
            return compute(self._ops)

    def start_training(self, optimizer: AdamW, state: OptimizerState | None = None) -> None:
        decaying = {self._tensors[param.name].name for param in self._params if param.decays}
        self._clip_norm, self._steps = optimizer.clip_norm, 0
        self._optimizer = (CpuAdamW if self._on_cpu else paddle.optimizer.AdamW)(
            learning_rate=0.0,
            beta1=optimizer.beta1,
            beta2=optimizer.beta2,
            epsilon=optimizer.epsilon,
            parameters=self._shell.parameters(),
            weight_decay=float(optimizer.weight_decay),
            apply_decay_param_fun=decaying.__contains__,
            grad_clip=None if self._on_cpu else paddle.nn.ClipGradByGlobalNorm(optimizer.clip_norm),
        )
        if state is not None:
            self._restore(optimizer, state)

    def _restore(self, optimizer: AdamW, state: OptimizerState) -> None:
        self._steps = state.steps
        # Paddle keeps each beta's power as a running float32 product; repeating it keeps a resumed run exact.
        power1, power2 = (
            np.cumprod(np.full(state.steps + 1, beta, np.float32))[-1:]
            for beta in (optimizer.beta1, optimizer.beta2)
        )
        self._optimizer._create_accumulators(
            paddle.static.default_main_program().global_block(), self._shell.parameters()
        )
        for name, tensor in self._tensors.items():
            values = {
                "moment1": state.means[name],
                "moment2": state.variances[name],
                "beta1_pow_acc": power1,
                "beta2_pow_acc": power2,
            }
            for kind, value in values.items():
                self._optimizer._get_accumulator(kind, tensor).set_value(np.ascontiguousarray(value))

    def backward(self, loss: Callable[[Ops], Tensor], random: np.random.Generator | None) -> SupportsFloat:
        self._ops.random = random
        value: paddle.Tensor = loss(self._ops)
        value.backward()
        for tensor in self._tensors.values():
            if tensor.grad is None:  # the optimiser would skip it, and its step count would fall behind
                (tensor * 0.0).sum().backward()
        detached: SupportsFloat = value.detach()
        return detached

    def update(self, learning_rate: float) -> None:
        if self._on_cpu:
            gradients = [tensor.grad for tensor in self._tensors.values() if tensor.grad is not None]
            norm = squared_norm(gradients) ** 0.5
            self._optimizer.gradient_scale = self._clip_norm / norm if norm > self._clip_norm else 1.0
        self._optimizer.set_lr(float(learning_rate))
        self._optimizer.step()
        self._optimizer.clear_grad(set_to_zero=False)
        self._steps += 1

    def weights(self) -> dict[str, Weights]:
        return {name: tensor.numpy() for name, tensor in self._tensors.items()}

    def gradients(self) -> dict[str, Weights]:
        return {name: tensor.grad.numpy() for name, tensor in self._tensors.items()}

    def optimizer_state(self) -> OptimizerState:
        means, variances = (
            {
                name: self._optimizer._get_accumulator(kind, tensor).numpy()
                for name, tensor in self._tensors.items()
            }
            for kind in ("moment1", "moment2")
        )
        return OptimizerState(self._steps, means, variances)
