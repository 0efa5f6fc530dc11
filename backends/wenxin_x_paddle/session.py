"""Weights, gradients and the optimiser step in Paddle."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, SupportsFloat, cast

import numpy as np
import paddle

from wenxin_x.errors import ConfigError
from wenxin_x.networks import Ops, Param, Tensor, Weights
from wenxin_x.runtime.backend import AdamW, Execution, OptimizerState, Result, Session
from wenxin_x.runtime.host import fast_cpu_operations, has_bfloat16_instructions
from wenxin_x.runtime.joints import Joints
from wenxin_x.runtime.precision import LossScale, Precision
from wenxin_x.runtime.team import Team
from wenxin_x_paddle import fleet, wheel
from wenxin_x_paddle.cpu import CpuOps, libraries
from wenxin_x_paddle.cpu.products import has_bfloat16
from wenxin_x_paddle.flat_optimizer import FlatOptimizer
from wenxin_x_paddle.gpu import GpuOps
from wenxin_x_paddle.ops import PaddleOps
from wenxin_x_paddle.optimizer import Optimizer
from wenxin_x_paddle.optimizer_choice import Maker, checked_optimizer
from wenxin_x_paddle.recompute import recomputed

if TYPE_CHECKING:
    from wenxin_x.graphs.paddle_files import StaticGraphs


class PaddleBackend:
    def __init__(self, device: str) -> None:
        self.wheel = wheel.installed()
        self.device, self.version = self.wheel.choose_device(device, wheel.card_in_use), self.wheel.version
        if self.device == "gpu":
            wheel.require_cudnn()

    def fast_precisions(self) -> Sequence[Precision]:
        if self.device == "gpu" and (card := wheel.card_in_use()):
            return card.fast_precisions()
        from wenxin_x.runtime.kernels.int8 import has_int8_instructions

        found: dict[Precision, bool] = {
            "bf16": has_bfloat16_instructions() and has_bfloat16(),
            "int8": has_int8_instructions(),
        }
        return [precision for precision, fast in found.items() if fast and fast_cpu_operations()]

    def check_int8(self) -> None:
        if self.device != "cpu":
            raise ConfigError(
                f"int8 is for a CPU, but the device is {self.device}.\n"
                "Fix: add --device cpu, or use --precision auto for the card's fastest."
            )
        if not fast_cpu_operations():
            raise ConfigError("int8 needs the fast operations.\nFix: unset WENXIN_X_FAST_CPU, or use fp32.")
        if libraries.float32_gemm is None:
            raise ConfigError(
                "This Paddle build has no oneDNN, which int8 needs.\nFix: use --precision fp32."
            )

    def int8_session(self, params: Sequence[Param], weights: Mapping[str, Weights], *, fine: bool) -> Session:
        from wenxin_x_paddle.cpu.int8 import Int8Session

        paddle.set_device("cpu")
        return cast(Session, Int8Session(params, weights, fine=fine))

    def int8_base_session(
        self, params: Sequence[Param], weights: Mapping[str, Weights], frozen: Collection[str]
    ) -> Session:
        from wenxin_x_paddle.int8_session import Int8BaseSession

        return Int8BaseSession(params, weights, frozen)

    def session(self, params: Sequence[Param], weights: Mapping[str, Weights]) -> Session:
        return (PaddleSession if self.device == "cpu" else GpuSession)(params, weights, self.device)

    def join(self) -> Team:
        if self.device == "gpu":
            wheel.require_nccl()
        return fleet.join(self.device)

    def launcher(self, workers: int, script: Path, logs: Path) -> tuple[list[str], dict[str, str]]:
        return fleet.launcher(workers, self.device, script, logs)

    def graphs(self) -> "StaticGraphs":
        from wenxin_x_paddle import static

        return static


class _Shell(paddle.nn.Layer):  # type: ignore[misc]
    """The one native layer, which owns every parameter."""

    def __init__(self, params: Sequence[Param], weights: Mapping[str, Weights]) -> None:
        super().__init__()
        self.by_name: dict[str, paddle.Tensor] = {}
        self.add(params, weights)

    def remove(self, name: str) -> Weights:
        del self._parameters[name.replace(".", "/")]
        return np.asarray(self.by_name.pop(name).numpy())

    def put_last(self, name: str) -> None:
        self._parameters.move_to_end(name.replace(".", "/"))

    def add(self, params: Sequence[Param], weights: Mapping[str, Weights]) -> None:
        for param in params:
            attributes = paddle.ParamAttr(
                initializer=paddle.nn.initializer.Constant(0), learning_rate=param.rate_scale
            )
            tensor = self.create_parameter(list(param.shape), attributes, "float32")
            tensor.set_value(np.ascontiguousarray(weights[param.name]))
            self.by_name[param.name] = self.add_parameter(param.name.replace(".", "/"), tensor)

    def forward(self, loss: Callable[[], paddle.Tensor]) -> paddle.Tensor:
        return loss()


class PaddleSession(Session):
    """On a CPU."""

    def __init__(self, params: Sequence[Param], weights: Mapping[str, Weights], device: str) -> None:
        paddle.set_device(device)
        self._params, self._shell = params, _Shell(params, weights)
        self._tensors = self._trained = self._shell.by_name
        self._execution, self._last_part = Execution(), True
        self._ops = self._make_ops("fp32")
        self._replica: fleet.Replica | fleet.HostReplica | None = None

    def _make_ops(self, precision: Precision) -> PaddleOps:
        if precision == "fp16":
            raise ConfigError(
                "Paddle cannot train in fp16 on a CPU.\nFix: use --precision fp32 or bf16, or --device gpu."
            )
        if fast_cpu_operations():
            return CpuOps(self._tensors, bfloat16=precision == "bf16", fixed=self._execution.predicting)
        if precision == "bf16":
            raise ConfigError(
                "bf16 on a CPU needs the fast operations.\nFix: unset WENXIN_X_FAST_CPU, or use fp32."
            )
        return PaddleOps(self._tensors)

    def _autocast(self) -> AbstractContextManager[object]:
        return nullcontext()

    def run(self, compute: Callable[[Ops], Result]) -> Result:
        self._ops.random = self._ops.recomputer = None
        with paddle.no_grad(), self._autocast() if self._execution.predicting else nullcontext():
            return compute(self._ops)

    def rehearse(self, compute: Callable[[Ops], Result], random: np.random.Generator) -> Result:
        self._ops.random, self._ops.recomputer = random, None
        # A CPU's products round to bf16 only where a gradient is wanted.
        with (
            paddle.set_grad_enabled(self._execution.precision == "bf16" and not self.asynchronous),
            self._autocast(),
        ):
            return compute(self._ops)

    def configure(self, execution: Execution) -> None:
        self._execution = execution
        self._ops = self._make_ops(execution.precision)
        self._trained = {name: each for name, each in self._tensors.items() if name not in execution.frozen}
        if not self._trained:
            raise ConfigError("Every weight is frozen, so nothing can be trained.\nFix: freeze fewer.")
        for name, tensor in self._tensors.items():
            tensor.trainable = name in self._trained

    @cached_property
    def _optimizer(self) -> Optimizer | FlatOptimizer:
        """`start_training` sets the real one. Until then this serves a caller that only wants gradients."""
        return Optimizer(self._trained_params(), self._tensors, AdamW(), self._execution, on_host=False)

    def _trained_params(self) -> list[Param]:
        return [param for param in self._params if param.name in self._trained]

    @property
    def loss_scale(self) -> LossScale | None:
        return self._optimizer.loss_scale

    @loss_scale.setter
    def loss_scale(self, scale: LossScale | None) -> None:
        self._optimizer.loss_scale = scale

    def _choose_optimizer(self) -> Maker:
        return partial(Optimizer, on_host=True)

    def start_training(self, optimizer: AdamW, state: OptimizerState | None = None) -> None:
        execution, shard = self._execution, self._execution.shard
        if isinstance(execution.team, fleet.FleetTeam):
            execution.team.arrange(shard=shard)
            self._replica = (
                fleet.Replica(self._shell, self._trained, shard=shard, nested=execution.recompute)
                if shard or self.asynchronous
                else fleet.HostReplica(self._shell, self._trained, execution.team)
            )
        self._optimizer = self._choose_optimizer()(
            self._trained_params(), self._tensors, optimizer, execution
        )
        if state is not None:
            self._optimizer.restore(state)

    @contextmanager
    def accumulating(self) -> Iterator[None]:
        self._last_part = False
        try:
            yield
        finally:
            self._last_part = True

    def backward(self, loss: Callable[[Ops], Tensor], random: np.random.Generator | None) -> SupportsFloat:
        self._ops.random = random
        self._ops.recomputer = partial(recomputed, self._ops) if self._execution.recompute else None
        unscaled: list[SupportsFloat] = []

        def scaled() -> paddle.Tensor:
            with self._autocast():
                value: paddle.Tensor = loss(self._ops)
            unscaled.append(value.detach())
            return self._optimizer.scaled(value)

        if self._replica:
            self._replica.backward(scaled, last=self._last_part)
        else:
            scaled().backward()
        self._optimizer.fill_gradients()
        return unscaled[0]

    def update(self, learning_rate: float) -> None:
        self._optimizer.step(learning_rate)

    def weights(self, names: Collection[str] | None = None) -> dict[str, Weights]:
        return {name: self._tensors[name].numpy() for name in (self._tensors if names is None else names)}

    def gradients(self) -> dict[str, Weights]:
        gain = self._optimizer.gain()
        return {name: tensor.grad.numpy() * gain for name, tensor in self._trained.items()}

    def optimizer_state(self) -> OptimizerState:
        return self._optimizer.state()


class GpuSession(PaddleSession):
    """In fp32 this also runs on a CPU, which is how it is tested without a card."""

    asynchronous = True

    def __init__(self, params: Sequence[Param], weights: Mapping[str, Weights], device: str) -> None:
        super().__init__(params, weights, device)
        self._joints = Joints(params)

    def start_training(self, optimizer: AdamW, state: OptimizerState | None = None) -> None:
        if not self._joints.parts:
            self._join()
        if state is not None:
            state = OptimizerState(state.steps, *map(self._joints.joined, (state.means, state.variances)))
        super().start_training(optimizer, state)

    def _join(self) -> None:
        self._joints = joints = Joints(self._params, self._trained)
        for param in joints.params:
            if parts := joints.parts.get(param.name):
                removed = {each.name: self._shell.remove(each.name) for each in parts}
                self._shell.add([param], joints.joined(removed))
            else:
                # Fleet sends gradients strictly from the last parameter to the first. With the first layer's
                # joint among the last, the rest would wait for the whole backward pass.
                self._shell.put_last(param.name)
        self._params = joints.params
        self._trained = {name: each for name, each in self._tensors.items() if each.trainable}

    def weights(self, names: Collection[str] | None = None) -> dict[str, Weights]:
        if names is None:
            return self._joints.parted(super().weights())
        joints = {each.name: joint for joint, parts in self._joints.parts.items() for each in parts}
        found = self._joints.parted(super().weights({joints.get(name, name) for name in names}))
        return {name: found[name] for name in names}

    def gradients(self) -> dict[str, Weights]:
        return self._joints.parted(super().gradients())

    def optimizer_state(self) -> OptimizerState:
        steps, means, variances = super().optimizer_state()
        return OptimizerState(steps, self._joints.parted(means), self._joints.parted(variances))

    def _make_ops(self, precision: Precision) -> PaddleOps:
        if precision != "fp32":
            needed, found = (
                {"fp16": (7, 0), "bf16": (8, 0)}[precision],
                paddle.device.cuda.get_device_capability(),
            )
            if tuple(found) < needed:
                raise ConfigError(
                    f"{precision} needs a GPU of compute capability {needed[0]}.0 or more, and this one has "
                    f"{found[0]}.{found[1]}.\nFix: use --precision {'fp16' if found[0] >= 7 else 'fp32'}."
                )
        return GpuOps(self._tensors)

    def _choose_optimizer(self) -> Maker:
        return checked_optimizer(lambda params, weights: _Shell(params, weights).by_name, self._execution)

    def _autocast(self) -> AbstractContextManager[object]:
        if self._execution.precision == "fp32":
            return nullcontext()
        # O1 keeps the weights in fp32. O2 spares layer norms by their class, which one flat layer defeats.
        dtype = {"fp16": "float16", "bf16": "bfloat16"}[self._execution.precision]
        context: AbstractContextManager[object] = paddle.amp.auto_cast(level="O1", dtype=dtype)
        return context
