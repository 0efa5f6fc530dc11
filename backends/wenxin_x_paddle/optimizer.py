"""The optimiser step: unscaling, clipping and AdamW, alone or through Fleet."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import paddle

from wenxin_x.networks import Param, Weights
from wenxin_x.runtime.backend import AdamW, Execution, OptimizerState
from wenxin_x.runtime.host import fast_cpu_operations
from wenxin_x_paddle.cpu import CpuAdamW, squared_norm

Pairs: TypeAlias = list[tuple[paddle.Tensor, paddle.Tensor]]  # parameters with their gradients
_KINDS = ("moment1", "moment2", "beta1_pow_acc", "beta2_pow_acc")
_KNOWN_RELEASES = (2, 6), (3, 3)  # the first and the last
_CHUNK = 65_536  # values that one block of the fused kernel takes


class FusedAdamW(paddle.optimizer.AdamW):  # type: ignore[misc]
    """Steps all alike parameters in one kernel, where Paddle's class launches one for each."""

    overrides = "_create_optimization_pass"

    def _create_optimization_pass(self, parameters_and_grads: Pairs, *_: Any, **__: Any) -> None:
        alike: dict[tuple[bool, float], Pairs] = defaultdict(list)
        for param, gradient in parameters_and_grads:
            decays = self._apply_decay_param_fun(param.name)
            alike[decays, param.optimize_attr["learning_rate"]].append((param, gradient))
        # Paddle 3 added a state and a switch for AMSGrad.
        no_state, off = ([None], [False]) if hasattr(self, "_amsgrad") else ([], [])
        for (decays, rate_scale), pairs in alike.items():
            params, gradients = map(list, zip(*pairs, strict=True))
            state = [[self._get_accumulator(kind, param) for param in params] for kind in _KINDS]
            paddle._C_ops.fused_adam_(
                params,
                gradients,
                paddle.full([1], self.get_lr() * rate_scale, "float32"),
                *state[:2],
                *no_state,
                *state[2:],
                None,  # master weights
                None,  # whether to skip
                self._beta1,
                self._beta2,
                self._epsilon,
                _CHUNK,
                self._weight_decay if decays else 0.0,
                True,  # decoupled decay
                False,  # multi-precision
                False,  # one pair of beta powers for all
                *off,
            )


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
    """Ours override private methods, so any Paddle that they were not written for gets its own AdamW."""
    ours = _HostAdamW if on_host else FusedAdamW
    release = tuple(map(int, re.findall(r"\d+", paddle.__version__)[:2]))
    known = _KNOWN_RELEASES[0] <= release <= _KNOWN_RELEASES[1]
    if known and hasattr(paddle.optimizer.AdamW, ours.overrides) and (fast_cpu_operations() or not on_host):
        return ours
    if not known:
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
        if self._team.size > 1:
            self._outermost = paddle.distributed.fleet.distributed_optimizer(self._adamw)
        # Sharding has narrowed this list to the worker's own parameters.
        owned = self._adamw._parameter_list
        self._clipper.owned = {tensor.name for tensor in owned}
        self._adamw.helper = paddle.base.layer_helper.LayerHelper("AdamW")  # Paddle 2 makes it too late
        self._adamw._create_accumulators(paddle.static.default_main_program().global_block(), owned)

    def step(self, learning_rate: float, gain: float) -> bool:
        """Step with `gain` times the gradients, and clear them. Return False if they had overflowed."""
        self._clipper.gain = gain
        self._adamw.set_lr(float(learning_rate))
        self._outermost.step()
        self._outermost.clear_grad(set_to_zero=False)
        self._steps += not self._clipper.overflowed
        return not self._clipper.overflowed

    def _owns(self, name: str) -> bool:
        return self._tensors[name].name in self._clipper.owned

    def restore(self, state: OptimizerState) -> None:
        self._steps = state.steps
        # Paddle keeps each beta's power as a running float32 product; repeating it keeps a resumed run exact.
        powers = [
            np.cumprod(np.full(state.steps + 1, beta, np.float32))[-1:]
            for beta in (self._settings.beta1, self._settings.beta2)
        ]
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
