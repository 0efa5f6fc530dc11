"""The optimiser step, a parameter at a time: unscaling, clipping and AdamW, alone or through Fleet.

A GPU takes this step only if the one in flat_optimizer.py fails its check there.
"""

import logging
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import paddle

from wenxin_x.networks import Param, Weights
from wenxin_x.runtime.backend import AdamW, Execution, OptimizerState
from wenxin_x.runtime.host import fast_cpu_operations
from wenxin_x.runtime.precision import LossScale
from wenxin_x_paddle.cpu import CpuAdamW, squared_norm
from wenxin_x_paddle.fleet import fill_gradients

Pairs: TypeAlias = list[tuple[paddle.Tensor, paddle.Tensor]]  # parameters with their gradients
_KINDS = ("moment1", "moment2", "beta1_pow_acc", "beta2_pow_acc")
_KNOWN_RELEASES = (2, 6), (3, 3)  # the first and the last


def beta_powers(settings: AdamW, steps: int) -> list[Weights]:
    """Paddle keeps each beta's power as a running float32 product; repeating it keeps a resumed run exact."""
    betas = settings.beta1, settings.beta2
    return [np.full(steps + 1, beta, np.float32).cumprod(dtype=np.float32)[-1:] for beta in betas]


class _Clipper(paddle.nn.clip.ClipGradBase):  # type: ignore[misc]
    """Paddle calls this once the workers' gradients are combined. Returning no pairs skips the step."""

    def __init__(self, limit: float, execution: Execution, *, on_host: bool) -> None:
        super().__init__()
        self._limit, self._on_host = limit, on_host
        self._sharded, self._watched = execution.shard, execution.loss_scaling is not None
        self.owned: set[str] = set()
        self.gain = 1.0  # turns the stored gradients into the true ones
        self.left_to_apply = 1.0  # on the host, the optimiser's own pass multiplies the gradients
        self.overflowed = False

    def __call__(self, pairs: Pairs) -> Pairs:
        pairs = [pair for pair in pairs if pair[0].name in self.owned]  # Paddle 2 gives every shard's
        gradients = [gradient for _, gradient in pairs]
        if self._on_host:
            self._measure(gradients)
        else:
            self._scale(gradients)
        return [] if self.overflowed else pairs

    def _over_shards(self, squares: paddle.Tensor) -> paddle.Tensor:
        if self._sharded:
            paddle.distributed.all_reduce(squares)
        return squares

    def _measure(self, gradients: Sequence[paddle.Tensor]) -> None:
        squares = squared_norm(gradients) if self._watched or self._limit < math.inf else 0.0
        if self._sharded:
            squares = self._over_shards(paddle.to_tensor([squares], "float64")).item()
        norm = math.sqrt(squares) * self.gain
        self.overflowed = self._watched and not math.isfinite(norm)
        self.left_to_apply = self.gain * (self._limit / norm if norm > self._limit else 1.0)

    def _scale(self, gradients: Sequence[paddle.Tensor]) -> None:
        """Waits for the device only under loss scaling, where the host must learn of an overflow."""
        each = [paddle._C_ops.squared_l2_norm(gradient).reshape([1]) for gradient in gradients]
        squares = self._over_shards(paddle.concat([paddle.zeros([1]), *each]).sum(keepdim=True))
        self.overflowed = self._watched and not math.isfinite(squares.item())
        excess = paddle.clip(squares.sqrt() * (self.gain / self._limit), min=1.0)
        factor = paddle.reciprocal(excess) * self.gain
        for gradient in gradients:
            gradient.multiply_(factor)


class _HostAdamW(CpuAdamW):
    @property
    def gradient_scale(self) -> float:  # type: ignore[override]
        scale: float = self.clipper.left_to_apply
        return scale


def _adamw_class(*, on_host: bool) -> Any:
    """Ours overrides a private method, so any Paddle that it was not written for gets its own AdamW."""
    if not (on_host and fast_cpu_operations()):
        return paddle.optimizer.AdamW
    release = tuple(map(int, re.findall(r"\d+", paddle.__version__)[:2]))
    known = _KNOWN_RELEASES[0] <= release <= _KNOWN_RELEASES[1]
    if known and hasattr(paddle.optimizer.AdamW, _HostAdamW.overrides):
        return _HostAdamW
    logging.getLogger("wenxin_x").info("Paddle %s takes its own, slower AdamW step.", paddle.__version__)
    return paddle.optimizer.AdamW


class Optimizer:
    def __init__(
        self,
        params: Sequence[Param],
        tensors: Mapping[str, paddle.Tensor],
        settings: AdamW,
        execution: Execution,
        *,
        on_host: bool,
    ) -> None:
        self._tensors = {param.name: tensors[param.name] for param in params}
        self._settings, self._team, self._sharded = settings, execution.team, execution.shard
        self._scaling = scaling = execution.loss_scaling
        self.loss_scale = LossScale(float(scaling.init_loss_scaling)) if scaling else None
        kind, self._steps = _adamw_class(on_host=on_host), 0
        self._clipper = _Clipper(settings.clip_norm, execution, on_host=kind is _HostAdamW)
        decaying = {tensors[param.name].name for param in params if param.decays}
        self._adamw = self._outermost = kind(
            learning_rate=0.0,
            beta1=settings.beta1,
            beta2=settings.beta2,
            epsilon=settings.epsilon,
            parameters=list(self._tensors.values()),
            weight_decay=float(settings.weight_decay),
            apply_decay_param_fun=decaying.__contains__,
            grad_clip=self._clipper,
        )
        self._adamw.clipper = self._clipper
        if kind is _HostAdamW:
            squared_norm([paddle.zeros([1])])  # Numba starts on its first call, which is no part of a step
        if self._team.size > 1:
            self._outermost = paddle.distributed.fleet.distributed_optimizer(self._adamw)
        # Sharding has narrowed this list to the worker's own parameters.
        owned = self._adamw._parameter_list
        self._clipper.owned = {tensor.name for tensor in owned}
        self._adamw.helper = paddle.base.layer_helper.LayerHelper("AdamW")  # Paddle 2 makes it too late
        self._adamw._create_accumulators(paddle.static.default_main_program().global_block(), owned)

    def scaled(self, loss: paddle.Tensor) -> paddle.Tensor:
        return loss * self.loss_scale.value if self.loss_scale else loss

    def fill_gradients(self) -> None:
        """Paddle would skip a parameter that has no gradient, and its step count would fall behind."""
        fill_gradients(self._tensors.values())

    def gain(self) -> float:
        """Undoes the loss scale, and Fleet's averaging of what should be summed."""
        return self._team.size / (self.loss_scale.value if self.loss_scale else 1.0)

    def step(self, learning_rate: float) -> None:
        """Step unless the gradients have overflowed, and clear them."""
        self._clipper.gain = self.gain()
        self._adamw.set_lr(float(learning_rate))
        self._outermost.step()
        self._outermost.clear_grad(set_to_zero=False)
        self._steps += not self._clipper.overflowed
        if self._scaling and self.loss_scale:
            self.loss_scale = self._scaling.after_step(self.loss_scale, overflowed=self._clipper.overflowed)

    def _owns(self, name: str) -> bool:
        return self._tensors[name].name in self._clipper.owned

    def restore(self, state: OptimizerState) -> None:
        self._steps = state.steps
        powers = beta_powers(self._settings, state.steps)
        for name, tensor in self._tensors.items():
            # Read by every worker, owner or not, because reading may be a broadcast.
            values = state.means[name], state.variances[name], *powers
            for kind, value in zip(_KINDS, values, strict=True) if self._owns(name) else ():
                accumulator = self._adamw._get_accumulator(kind, tensor)
                # `set_value` would move the powers to a GPU, whose kernel wants them on the host.
                accumulator.copy_(
                    paddle.to_tensor(np.ascontiguousarray(value), place=accumulator.place), True
                )

    def state(self) -> OptimizerState:
        team, moments = self._team, (dict[str, Weights](), dict[str, Weights]())
        shards = team.gather(list(filter(self._owns, self._tensors))) if self._sharded else []
        owners = {name: rank for rank, names in enumerate(shards) for name in names}
        for name, tensor in self._tensors.items() if self._sharded or team.leads else ():
            for kind, found in zip(_KINDS, moments, strict=False):
                owned = self._owns(name)
                value = self._adamw._get_accumulator(kind, tensor) if owned else paddle.empty(tensor.shape)
                if owners.get(name):
                    paddle.distributed.broadcast(value, owners[name])
                if team.leads:
                    found[name] = value.numpy()
        return OptimizerState(self._steps, *moments)
