"""Chooses the optimiser for a GPU: the fastest whose first steps there are right."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import paddle

from wenxin_x.errors import ConfigError
from wenxin_x.networks import Param, Weights, normal
from wenxin_x.runtime.backend import AdamW, Execution
from wenxin_x.runtime.fused import measured, relative_error, warn_switched_off
from wenxin_x.runtime.precision import LossScaling
from wenxin_x_paddle.flat_optimizer import FlatOptimizer
from wenxin_x_paddle.optimizer import Optimizer

Tensors: TypeAlias = Mapping[str, paddle.Tensor]
Maker: TypeAlias = Callable[[Sequence[Param], Tensors, AdamW, Execution], Optimizer | FlatOptimizer]
Creator: TypeAlias = Callable[[Sequence[Param], Mapping[str, Weights]], Tensors]

# Large enough that each of these settings shows in the weights.
_SETTINGS = AdamW(beta1=0.8, beta2=0.9, epsilon=0.01, weight_decay=0.3, clip_norm=2.0)
_PARAMS = [
    Param("matrix", (33, 31), normal(1)),  # more values than one block of the kernel takes
    Param("quick", (3, 3), normal(1), rate_scale=2.0),
    Param("bias", (19,), normal(1)),
]
_RATE, _TOLERANCE = 0.25, 1e-4


def checked_optimizer(create: Creator, execution: Execution) -> Maker:
    """`create` makes parameters on the device. All workers get the same answer."""

    def problem_of(make: Maker) -> str | None:
        measure = partial(_error, make, create, scaled=execution.loss_scaling is not None)
        return next(filter(None, execution.team.gather(measured(measure, _TOLERANCE)[1])), None)

    # The kernels of Paddle 2.6.2 and 3.3.1 read the learning rate as a float, and later ones as a double.
    if (problem := problem_of(FlatOptimizer)) is None:
        return FlatOptimizer
    if problem_of(with_double := partial(FlatOptimizer, rate_type="float64")) is None:
        return with_double
    if plain_problem := problem_of(plain := partial(Optimizer, on_host=False)):
        raise ConfigError(
            f"Paddle {paddle.__version__} takes a wrong AdamW step on this device ({plain_problem}).\n"
            "Fix: use --device cpu, and report the output of `wenxin-x doctor --json`."
        )
    warn_switched_off("The fused optimiser step", problem)
    return plain


def _error(make: Maker, create: Creator, *, scaled: bool) -> float:
    """Return how far a clipped step and a whole one leave the weights from those that NumPy works out."""
    start = {param.name: param.initial_value(0) for param in _PARAMS}
    tensors = create(_PARAMS, start)
    optimizer = make(_PARAMS, tensors, _SETTINGS, Execution(loss_scaling=LossScaling() if scaled else None))

    def step(gradients: Mapping[str, Weights]) -> None:
        terms = [(tensors[name] * paddle.to_tensor(value)).sum() for name, value in gradients.items()]
        optimizer.scaled(paddle.add_n(terms)).backward()
        optimizer.step(_RATE)

    steps = [
        {param.name: param.initial_value(seed) * np.float32(size) for param in _PARAMS}
        for seed, size in ((1, 1), (2, 0.01))
    ]
    for gradients in steps:
        step(gradients)
        if scaled:  # a step that overflows must change nothing
            step({name: np.full_like(value, math.inf) for name, value in gradients.items()})
    errors = [relative_error(tensors[param.name].numpy(), _textbook(param, steps)) for param in _PARAMS]
    return float(np.max(errors))


def _textbook(param: Param, steps: Sequence[Mapping[str, Weights]]) -> Weights:
    settings, weights = _SETTINGS, param.initial_value(0)
    mean, variance = np.zeros_like(weights), np.zeros_like(weights)
    for step, gradients in enumerate(steps, 1):
        norm = math.sqrt(sum(np.square(each).sum() for each in gradients.values()))
        gradient = gradients[param.name] * min(settings.clip_norm / norm, 1)
        mean += (1 - settings.beta1) * (gradient - mean)
        variance += (1 - settings.beta2) * (gradient**2 - variance)
        spread = np.sqrt(variance / (1 - settings.beta2**step)) + settings.epsilon
        change = mean / (1 - settings.beta1**step) / spread + settings.weight_decay * param.decays * weights
        weights -= _RATE * param.rate_scale * change
    return weights
