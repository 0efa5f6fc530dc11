"""Weights, gradients and the optimiser step in PyTorch."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import SupportsFloat

import numpy as np
import torch

from wenxin_x._host import choose_device, keep_freed_memory
from wenxin_x.backend import AdamW, OptimizerState, Result, Session
from wenxin_x.networks.ops import Ops
from wenxin_x.networks.params import Param, Weights
from wenxin_x.networks.primitives import Tensor
from wenxin_x_torch.ops import GpuOps, TorchOps


class TorchBackend:
    def __init__(self, device: str) -> None:
        self.device = choose_device("PyTorch", device, {"gpu": torch.cuda.is_available})
        self.version = str(torch.__version__)

    def session(self, params: Sequence[Param], weights: Mapping[str, Weights]) -> Session:
        return TorchSession(params, weights, "cuda" if self.device == "gpu" else "cpu")


class TorchSession(Session):
    def __init__(self, params: Sequence[Param], weights: Mapping[str, Weights], device: str) -> None:
        self._params, self._tensors = params, dict[str, torch.Tensor]()
        self._ops = (TorchOps if device == "cpu" else GpuOps)(self._tensors, device)
        for param in params:
            self._tensors[param.name] = torch.nn.Parameter(self._copy_in(weights[param.name]))
        if device == "cpu":
            keep_freed_memory()

    def _copy_in(self, array: Weights) -> torch.Tensor:
        return self._ops.from_numpy(array.copy())

    def run(self, compute: Callable[[Ops], Result]) -> Result:
        self._ops.random = None
        with torch.no_grad():
            return compute(self._ops)

    def start_training(self, optimizer: AdamW, state: OptimizerState | None = None) -> None:
        alike = defaultdict(list)
        for param in self._params:
            alike[param.decays, param.rate_scale].append(self._tensors[param.name])
        groups = [
            {"params": tensors, "weight_decay": optimizer.weight_decay * decays, "rate_scale": rate_scale}
            for (decays, rate_scale), tensors in alike.items()
        ]
        betas = optimizer.beta1, optimizer.beta2
        self._optimizer = torch.optim.AdamW(groups, betas=betas, eps=optimizer.epsilon, fused=True)
        self._clip_norm, self._steps = optimizer.clip_norm, state.steps if state else 0
        if state:
            for name, tensor in self._tensors.items():
                self._optimizer.state[tensor] = {
                    "step": tensor.new_tensor(state.steps),
                    "exp_avg": self._copy_in(state.means[name]),
                    "exp_avg_sq": self._copy_in(state.variances[name]),
                }

    def backward(self, loss: Callable[[Ops], Tensor], random: np.random.Generator | None) -> SupportsFloat:
        self._ops.random = random
        value: torch.Tensor = loss(self._ops)
        value.backward()
        for tensor in self._tensors.values():
            if tensor.grad is None:  # the optimiser would skip it
                tensor.grad = torch.zeros_like(tensor)
        detached: SupportsFloat = value.detach()
        return detached

    def update(self, learning_rate: float) -> None:
        # Row by row, because one float32 sum over a large table would lose its small values.
        rows = [torch.linalg.vector_norm(tensor.grad, dim=-1).ravel() for tensor in self._tensors.values()]
        norm = torch.cat(rows).square().sum().sqrt()
        torch.nn.utils.clip_grads_with_norm_(self._tensors.values(), self._clip_norm, norm)
        for group in self._optimizer.param_groups:
            group["lr"] = learning_rate * group["rate_scale"]
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._steps += 1

    def weights(self) -> dict[str, Weights]:
        return {name: self._ops.to_numpy(tensor) for name, tensor in self._tensors.items()}

    def gradients(self) -> dict[str, Weights]:
        return {name: self._ops.to_numpy(tensor.grad) for name, tensor in self._tensors.items()}

    def optimizer_state(self) -> OptimizerState:
        state = self._optimizer.state
        means, variances = (
            {name: self._ops.to_numpy(state[tensor][kind]) for name, tensor in self._tensors.items()}
            for kind in ("exp_avg", "exp_avg_sq")
        )
        return OptimizerState(self._steps, means, variances)
