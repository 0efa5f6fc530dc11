"""The optimiser step on a GPU: a few calls on flat buffers, of which none waits for the device."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import paddle
from paddle import _C_ops

from wenxin_x.networks import Param, Weights
from wenxin_x.runtime.backend import AdamW, Execution, OptimizerState
from wenxin_x.runtime.precision import LossScale, LossScaling
from wenxin_x_paddle.flat import Plan, Rule, overlap, pieces, view
from wenxin_x_paddle.optimizer import beta_powers

# Paddle 3 added a state and a switch for AMSGrad.
_AMSGRAD = ([None], [False]) if hasattr(paddle.optimizer.AdamW, "_moment2_acc_max_str") else ([], [])


def _floats(*values: float) -> paddle.Tensor:
    return paddle.to_tensor(np.array(values, np.float32))


class _Verdict(NamedTuple):
    """Factors on the device, which turn a step into none if it overflowed.

    The kernel's own switch would be read by the host. So it always runs, on such a step with no gradient and
    no rate, and the decay of the moments is then undone, to within their rounding.
    """

    rate: paddle.Tensor
    means: paddle.Tensor
    variances: paddle.Tensor
    powers: paddle.Tensor


class _DeviceScale:
    """The loss scale and the count of skipped steps, which the host reads only for a checkpoint."""

    def __init__(self, rule: LossScaling, settings: AdamW) -> None:
        self._rule, betas = rule, (settings.beta1, settings.beta2)
        self.write(LossScale(rule.init_loss_scaling))
        self.skipped = _floats(0)
        # Whether the step is skipped, and then the fields of a verdict.
        self._if_good = _floats(0, 1, 1, 1, *betas)
        self._if_bad = _floats(1, 0, *(1 / float(np.float32(beta or 1)) for beta in betas), 1, 1)

    def read(self) -> LossScale:
        return LossScale(self.value.item(), *(each.item() for each in self._counts))

    def write(self, scale: LossScale) -> None:
        self.value = _floats(scale.value)
        # The kernel acts when a count equals its limit, and a resumed run may have a lower limit.
        good = min(scale.good_steps, self._rule.incr_every_n_steps - 1)
        bad = min(scale.bad_steps, self._rule.decr_every_n_nan_or_inf - 1)
        self._counts = [paddle.to_tensor(np.array([count], np.int32)) for count in (good, bad)]

    def judge(self, squares: paddle.Tensor, gradients: list[paddle.Tensor]) -> _Verdict:
        """Move the scale on, and zero the gradients if they overflowed."""
        finite = _C_ops.isfinite(_C_ops.expand(squares, [6]))
        chosen = _C_ops.where(finite, self._if_good, self._if_bad)
        skipped, *verdict = _C_ops.split(chosen, [1, 1, 1, 1, 2], 0)
        rule = self._rule
        _C_ops.update_loss_scaling_(
            gradients,
            _C_ops.cast(skipped, paddle.bool),
            self.value,
            *self._counts,
            rule.incr_every_n_steps,
            rule.decr_every_n_nan_or_inf,
            float(rule.incr_ratio),
            float(rule.decr_ratio),
            False,  # whether to leave the scale as it is
        )
        _C_ops.add_(self.skipped, skipped)
        return _Verdict(*verdict)


class FlatOptimizer:
    """With sharding, each worker keeps the moments of an equal part of the buffer, and steps that part."""

    def __init__(
        self,
        params: Sequence[Param],
        tensors: Mapping[str, paddle.Tensor],
        settings: AdamW,
        execution: Execution,
        *,
        rate_type: str = "float32",
    ) -> None:
        self._settings, self._team, self._double = settings, execution.team, rate_type == "float64"
        self._sharded = execution.shard and self._team.size > 1
        self._plan = Plan(params, self._team.size if self._sharded else 1)
        self._own = self._plan.shards[self._team.rank if self._sharded else 0]
        self._weights, self._gradients = self._plan.house(tensors)
        self._all_gradients = pieces(self._gradients, range(self._plan.size))
        self._own_gradients = pieces(self._gradients, self._own)
        # Fleet averages the workers' gradients, which should be summed. Shards are summed here.
        self._gain = 1.0 if self._sharded else float(self._team.size)
        self._one, self._betas = _floats(1), _floats(settings.beta1, settings.beta2)
        self._device_gain = _floats(self._gain)
        self._scale = execution.loss_scaling and _DeviceScale(execution.loss_scaling, settings)
        self._begin(0, [paddle.zeros([len(self._own)], "float32") for _ in range(2)])

    def _begin(self, steps: int, moments: list[paddle.Tensor]) -> None:
        self._attempts, self._moments, own = steps, moments, self._own
        self._moment_pieces = [pieces(each, range(len(own))) for each in moments]
        self._powers = paddle.to_tensor(np.concatenate(beta_powers(self._settings, steps)))
        self._each_power = [view(self._powers, place, [1]) for place in range(2)]
        self._runs: list[tuple[Rule, Sequence[paddle.Tensor]]] = []
        for rule, places in self._plan.rules.items():
            shared = overlap(places, own)
            local = range(shared.start - own.start, shared.stop - own.start)
            buffers = [pieces(each, shared) for each in (self._weights, self._gradients)]
            buffers += [pieces(each, local) for each in moments]
            self._runs += [(rule, four) for four in zip(*buffers, strict=True)]

    @property
    def loss_scale(self) -> LossScale | None:
        """Reading it waits for the device."""
        return self._scale.read() if self._scale else None

    @loss_scale.setter
    def loss_scale(self, scale: LossScale | None) -> None:
        if self._scale and scale:
            self._scale.write(scale)

    def scaled(self, loss: paddle.Tensor) -> paddle.Tensor:
        return loss.astype("float32") * self._scale.value if self._scale else loss

    def fill_gradients(self) -> None:
        """Every gradient is always there."""

    def gain(self) -> float:
        """Return what turns the stored gradients into the true ones."""
        return self._gain / (self._scale.value.item() if self._scale else 1.0)

    def step(self, learning_rate: float) -> None:
        for rank, piece in self._by_owner(self._gradients):
            paddle.distributed.reduce(piece, rank)
        verdict = self._clip()
        rates = {}
        for rule, buffers in self._runs:
            if rule.rate_scale not in rates:
                rate = _times(verdict.rate if verdict else self._one, learning_rate * rule.rate_scale)
                rates[rule.rate_scale] = rate.astype("float64") if self._double else rate
            self._adamw(*buffers, rate=rates[rule.rate_scale], decays=rule.decays)
        if verdict:
            for moments, factor in zip(self._moment_pieces, (verdict.means, verdict.variances), strict=True):
                for piece in moments:
                    _C_ops.multiply_(piece, factor)
        _C_ops.multiply_(self._powers, verdict.powers if verdict else self._betas)
        for rank, piece in self._by_owner(self._weights):
            paddle.distributed.broadcast(piece, rank)
        for piece in self._all_gradients:
            _C_ops.fill_(piece, 0.0)
        self._attempts += 1

    def _by_owner(self, buffer: paddle.Tensor) -> list[tuple[int, paddle.Tensor]]:
        shards = self._plan.shards if self._sharded else []
        return [(rank, piece) for rank, places in enumerate(shards) for piece in pieces(buffer, places)]

    def _clip(self) -> _Verdict | None:
        """Turn the stored gradients into the true ones, clipped."""
        first, *others = map(_C_ops.squared_l2_norm, self._own_gradients)
        squares = sum(others, first)
        if self._sharded:
            paddle.distributed.all_reduce(squares)
        factor = _C_ops.divide(self._device_gain, self._scale.value) if self._scale else self._device_gain
        if self._settings.clip_norm < math.inf:
            factor = _C_ops.minimum(factor, _times(_C_ops.rsqrt(squares), self._settings.clip_norm))
        for piece in self._own_gradients:
            _C_ops.multiply_(piece, factor)
        return self._scale.judge(squares, self._own_gradients) if self._scale else None

    def _adamw(self, *buffers: paddle.Tensor, rate: paddle.Tensor, decays: bool) -> None:
        (weights, gradients, *moments), settings = buffers, self._settings
        _C_ops.adamw_(
            weights,
            gradients,
            rate,
            *moments,
            *_AMSGRAD[0],
            *self._each_power,
            None,  # master weights
            None,  # whether to skip
            float(settings.beta1),
            float(settings.beta2),
            float(settings.epsilon),
            1.0,  # a factor for the rate
            float(settings.weight_decay),
            decays,
            False,  # this and the next are for sparse gradients
            1000,
            False,  # multi-precision
            True,  # the powers are shared, so the kernel leaves them alone
            *_AMSGRAD[1],
        )

    def restore(self, state: OptimizerState) -> None:
        self._moments, self._moment_pieces, self._runs = [], [], []  # frees the zeros first
        stored = state.means, state.variances
        self._begin(state.steps, [paddle.to_tensor(self._plan.pack(each, self._own)) for each in stored])

    def state(self) -> OptimizerState:
        steps = self._attempts - (int(self._scale.skipped.item()) if self._scale else 0)
        means, variances = map(self._on_host, self._moments)
        return OptimizerState(steps, means, variances)

    def _on_host(self, moments: paddle.Tensor) -> dict[str, Weights]:
        """Only the leader gets them."""
        leads, parts = self._team.leads, []
        for rank in range(len(self._plan.shards)):
            part = moments
            if rank:
                part = moments if rank == self._team.rank else paddle.empty_like(moments)
                paddle.distributed.broadcast(part, rank)
            if leads:
                parts.append(part.numpy())
        return self._plan.unpack(np.concatenate(parts) if self._sharded else parts[0]) if leads else {}


def _times(x: paddle.Tensor, factor: float) -> paddle.Tensor:
    return _C_ops.scale(x, float(factor), 0.0, True)
