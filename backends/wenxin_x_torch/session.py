"""Weights, gradients and the optimiser step in PyTorch."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import SupportsFloat

import numpy as np
import torch

from wenxin_x.errors import ConfigError
from wenxin_x.networks import Ops, Param, Tensor, Weights
from wenxin_x.runtime.backend import AdamW, Execution, OptimizerState, Result, Session
from wenxin_x.runtime.host import has_bfloat16_instructions
from wenxin_x.runtime.precision import LossScale, Precision
from wenxin_x_torch import wheel
from wenxin_x_torch.gpu import GpuOps
from wenxin_x_torch.ops import TorchOps
from wenxin_x_torch.scaling import DeviceScale

_HALVES = {"bf16": torch.bfloat16, "fp16": torch.float16}


class TorchBackend:
    def __init__(self, device: str) -> None:
        self.wheel = wheel.installed()
        self.device, self.version = self.wheel.choose_device(device, wheel.card_in_use), self.wheel.version

    def fast_precisions(self) -> Sequence[Precision]:
        if self.device == "gpu" and (card := wheel.card_in_use()):
            return card.fast_precisions()
        return ["bf16"] if has_bfloat16_instructions() else []

    def session(self, params: Sequence[Param], weights: Mapping[str, Weights]) -> Session:
        return TorchSession(params, weights, "cuda" if self.device == "gpu" else "cpu")


class TorchSession(Session):
    def __init__(self, params: Sequence[Param], weights: Mapping[str, Weights], device: str) -> None:
        self._params, self._tensors = params, dict[str, torch.Tensor]()
        self._device, self._execution, self.asynchronous = device, Execution(), device != "cpu"
        self._ops = (TorchOps if device == "cpu" else GpuOps)(self._tensors, device)
        for param in params:
            self._tensors[param.name] = torch.nn.Parameter(self._copy_in(weights[param.name]))
        self._trained = self._tensors
        self._scale: DeviceScale | None = None

    @property
    def loss_scale(self) -> LossScale | None:
        return self._scale.read() if self._scale else None

    @loss_scale.setter
    def loss_scale(self, scale: LossScale | None) -> None:
        if self._scale and scale:
            self._scale.write(scale)

    def _copy_in(self, array: Weights) -> torch.Tensor:
        return torch.from_numpy(np.array(array, np.float32, order="C")).to(self._device)

    def configure(self, execution: Execution) -> None:
        execution.refuse("PyTorch", but=["bf16", "fp16", "loss scaling", "frozen weights"])
        on_card = self._device == "cuda"
        if execution.precision == "bf16" and on_card and torch.cuda.get_device_capability() < (8, 0):
            raise ConfigError("This GPU has no bf16.\nFix: use --precision fp16 or fp32.")
        self._execution = execution
        self._scale = DeviceScale(execution.loss_scaling, self._device) if execution.loss_scaling else None
        for name, tensor in self._tensors.items():
            tensor.requires_grad = name not in execution.frozen
        self._trained = {name: tensor for name, tensor in self._tensors.items() if tensor.requires_grad}

    def run(self, compute: Callable[[Ops], Result]) -> Result:
        self._ops.random = None
        half = _HALVES.get(self._execution.precision) if self._execution.predicting else None
        with torch.no_grad(), torch.autocast(self._device, half, enabled=half is not None):
            return compute(self._ops)

    def rehearse(self, compute: Callable[[Ops], Result], random: np.random.Generator) -> Result:
        self._ops.random, half = random, _HALVES.get(self._execution.precision)
        with torch.no_grad(), torch.autocast(self._device, half, enabled=half is not None):
            return compute(self._ops)

    def start_training(self, optimizer: AdamW, state: OptimizerState | None = None) -> None:
        alike = defaultdict(list)
        for param in self._params:
            if param.name in self._trained:
                alike[param.decays, param.rate_scale].append(self._trained[param.name])
        groups = [
            {"params": tensors, "weight_decay": optimizer.weight_decay * decays, "rate_scale": rate_scale}
            for (decays, rate_scale), tensors in alike.items()
        ]
        betas = optimizer.beta1, optimizer.beta2
        self._optimizer = torch.optim.AdamW(groups, betas=betas, eps=optimizer.epsilon, fused=True)
        self._clip_norm = optimizer.clip_norm
        # Made now, because a checkpoint may come while every step so far has overflowed.
        for name, tensor in self._trained.items():
            self._optimizer.state[tensor] = {
                "step": tensor.new_tensor(state.steps if state else 0),
                "exp_avg": self._copy_in(state.means[name]) if state else torch.zeros_like(tensor),
                "exp_avg_sq": self._copy_in(state.variances[name]) if state else torch.zeros_like(tensor),
            }

    def backward(self, loss: Callable[[Ops], Tensor], random: np.random.Generator | None) -> SupportsFloat:
        self._ops.random = random
        half = _HALVES.get(self._execution.precision)
        with torch.autocast(self._device, half, enabled=half is not None):
            value: torch.Tensor = loss(self._ops)
        (value * self._scale.value if self._scale else value).backward()
        for tensor in self._trained.values():
            if tensor.grad is None:  # the optimiser would skip it
                tensor.grad = torch.zeros_like(tensor)
        detached: SupportsFloat = value.detach()
        return detached

    def update(self, learning_rate: float) -> None:
        gradients = [tensor.grad for tensor in self._trained.values()]
        if self._scale:
            torch._foreach_div_(gradients, self._scale.value)
        norm = self._norm(gradients)
        if self._scale:
            finite = norm.isfinite()
            self._scale.after_step(finite)
            # As `GradScaler` does. The fused kernel then changes nothing, and the step is not counted.
            vars(self._optimizer)["found_inf"] = (~finite).float()
        torch.nn.utils.clip_grads_with_norm_(self._trained.values(), self._clip_norm, norm)
        for group in self._optimizer.param_groups:
            group["lr"] = learning_rate * group["rate_scale"]
        self._optimizer.step()
        self._optimizer.zero_grad()

    def _norm(self, gradients: list[torch.Tensor]) -> torch.Tensor:
        if self.asynchronous:
            return torch.nn.utils.get_total_norm(gradients)  # in one call for all
        # Row by row, because on a CPU one float32 sum over a large table would lose its small values.
        rows = [torch.linalg.vector_norm(gradient, dim=-1).ravel() for gradient in gradients]
        return torch.cat(rows).square().sum().sqrt()

    def weights(self, names: Collection[str] | None = None) -> dict[str, Weights]:
        wanted = self._tensors if names is None else names
        return {name: self._ops.to_numpy(self._tensors[name]) for name in wanted}

    def gradients(self) -> dict[str, Weights]:
        scale = self._scale.value if self._scale else 1
        return {name: self._ops.to_numpy(tensor.grad / scale) for name, tensor in self._trained.items()}

    def optimizer_state(self) -> OptimizerState:
        state = self._optimizer.state
        means, variances = (
            {name: self._ops.to_numpy(state[tensor][kind]) for name, tensor in self._trained.items()}
            for kind in ("exp_avg", "exp_avg_sq")
        )
        return OptimizerState(int(next(iter(state.values()))["step"]), means, variances)
