"""The numerical checks. Each returns a relative error, and reaches a back end only as training does."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x.doctor.operations import OPERATIONS, WITHOUT_GRADIENT, Operation, projected
from wenxin_x.networks import Layout, Ops, Param, Tensor, Weights
from wenxin_x.networks.params import constant
from wenxin_x.runtime.backend import AdamW, Backend, Execution, Session
from wenxin_x.runtime.fused import relative_error as _error
from wenxin_x.runtime.precision import LossScaling, Precision

# Well above what rounding gives: fp16 keeps 11 bits of a number, and bf16 keeps 8.
TOLERANCES: dict[Precision, float] = {"fp32": 1e-4, "fp16": 1e-2, "bf16": 5e-2}
_RATE = 0.25  # of dropout
_OPTIMIZER = AdamW(beta1=0.8, beta2=0.9, epsilon=1e-3, weight_decay=0.3)  # so that each setting shows


def _arrays(shapes: Sequence[tuple[int, ...]], seed: int = 0) -> list[Weights]:
    random = np.random.default_rng(seed)
    return [random.standard_normal(shape, np.float32) for shape in shapes]


def _worst(*errors: float) -> float:
    return float(np.max(errors))  # which keeps a NaN, as `max` may not


@dataclass(frozen=True)
class Subject:
    backend: Backend
    precision: Precision
    predicting: bool = False

    def probe(self) -> Session:
        return self.start([np.zeros(1)])[0]

    def start(self, inputs: Sequence[NDArray[Any]]) -> tuple[Session, list[Param]]:
        """Return a session whose parameters hold `inputs`. Raises ConfigError for a precision it lacks."""
        params = [Param(f"input.{number}", each.shape, constant(0)) for number, each in enumerate(inputs)]
        weights = {param.name: each.astype(np.float32) for param, each in zip(params, inputs, strict=True)}
        session = self.backend.session(params, weights)
        scaling = LossScaling(init_loss_scaling=16) if self.precision == "fp16" else None
        session.configure(
            Execution(precision=self.precision, loss_scaling=scaling, predicting=self.predicting)
        )
        if not self.predicting:
            session.start_training(_OPTIMIZER)
        return session, params

    def differentiate(
        self,
        compute: Callable[..., Tensor],
        inputs: Sequence[NDArray[Any]],
        shares: NDArray[Any],
        seed: int = 0,
    ) -> list[Weights]:
        """Return a training pass's output, and then each input's gradient of `sum(shares * output)`."""
        (session, params), outputs = self.start(inputs), []

        def loss(ops: Ops) -> Tensor:
            output = compute(ops, *map(ops.read, params))
            outputs.append(ops.to_numpy(output))
            return ops.total(ops.from_numpy(shares) * output)

        session.backward(loss, np.random.default_rng(seed))
        return [*outputs, *session.gradients().values()]


def _prediction(operation: Operation, subject: Subject) -> float:
    """Without gradients, a back end may take other kernels."""
    inputs = _arrays(operation.shapes)
    session, params = subject.start(inputs)
    predicted = session.run(lambda ops: ops.to_numpy(operation.compute(ops, *map(ops.read, params))))
    return _error(predicted, operation.exactly(inputs))


def _operation(operation: Operation, subject: Subject) -> float:
    inputs = _arrays(operation.shapes)
    expected = operation.exactly(inputs)
    (shares,) = _arrays([expected.shape], seed=1)
    output, *gradients = subject.differentiate(operation.compute, inputs, shares)
    of_gradients = (operation.gradient_error(inputs, shares, *each) for each in enumerate(gradients))
    return _worst(_error(output, expected), _prediction(operation, subject), *of_gradients)


def _dropped(subject: Subject, compute: Callable[..., Tensor], x: NDArray[Any]) -> list[Weights]:
    """Run something that gives ones without dropout, and make sure of how its mask is drawn."""
    first, again, other = (subject.differentiate(compute, [x], np.ones_like(x), seed) for seed in (0, 0, 1))
    if not np.array_equal(first[0], again[0]) or np.array_equal(first[0], other[0]):
        raise ValueError("the mask is not a function of the seed")
    if abs((share := np.mean(first[0] == 0)) - _RATE) > 0.04:  # six standard deviations
        raise ValueError(f"a rate of {_RATE} dropped {share:.2f} of the values")
    return first


def _dropout(subject: Subject) -> float:
    output, gradient = _dropped(
        subject, lambda ops, x: ops.dropout(projected(ops, x), _RATE), np.ones((64, 64))
    )
    mask = (output != 0) / (1 - _RATE)
    return _worst(_error(output, mask), _error(gradient, mask))


def _attention_dropout(subject: Subject) -> float:
    def attend(ops: Ops, x: Tensor) -> Tensor:
        # With even attention and an identity matrix of values, the output is the mask.
        layout, zeros = Layout.uniform(1, 64), projected(ops, x * 0.0)
        memory = ops.memory(zeros, projected(ops, x * 64.0), layout, 1)
        return ops.attention(zeros, layout, memory, scale=1.0, dropout=_RATE)

    output, gradient = _dropped(subject, attend, np.eye(64))
    mask = (output != 0) / (1 - _RATE)
    return _worst(_error(output, mask), _error(gradient, mask.T @ np.ones((64, 64))))


def _residual_dropout(subject: Subject) -> float:
    """Against the unfused form on the same device, since only the device knows its masks."""
    *inputs, shares = _arrays([(40, 64), (40, 64), (64,), (64,), (40, 64)])
    fused, plain = (
        subject.differentiate(compute, inputs, shares)
        for compute in (
            lambda ops, x, branch, scale, bias: ops.residual_norm(x, branch, scale, bias, 1e-12, _RATE),
            lambda ops, x, branch, scale, bias: Ops.residual_norm(ops, x, branch, scale, bias, 1e-12, _RATE),
        )
    )
    return _worst(*map(_error, fused, plain))


def _pulled(params: Sequence[Param], pulls: Sequence[Weights], ops: Ops) -> Tensor:
    """A loss whose gradients are `pulls`."""
    terms = [ops.read(param) * ops.from_numpy(pull) for param, pull in zip(params, pulls, strict=True)]
    return ops.total(ops.concat([ops.reshape(term, (-1, 1)) for term in terms], 0))


def _adamw(subject: Subject) -> float:
    shapes, settings = [(300, 250), (7, 9), (19,)], _OPTIMIZER  # the first spans several blocks of a kernel
    start = _arrays(shapes)
    session, params = subject.start(start)
    weights = np.concatenate(start, axis=None).astype(np.float64)
    decay = np.concatenate(
        [np.full(param.shape, settings.weight_decay * param.decays) for param in params], None
    )
    mean, variance = np.zeros_like(weights), np.zeros_like(weights)
    for step, size in enumerate((1.0, 1e-3, 1.0), 1):  # clipped, whole, clipped
        pulls = [pull * np.float32(size) for pull in _arrays(shapes, seed=step)]
        if session.loss_scale:  # a step that overflows must change nothing
            session.backward(partial(_pulled, params, [pull * math.inf for pull in pulls]), None)
            session.update(0.5)
        session.backward(partial(_pulled, params, pulls), None)
        session.update(0.5)
        gradient = np.concatenate(pulls, axis=None).astype(np.float64)
        gradient /= max(float(np.linalg.norm(gradient)) / settings.clip_norm, 1)
        mean += (1 - settings.beta1) * (gradient - mean)
        variance += (1 - settings.beta2) * (gradient**2 - variance)
        spread = np.sqrt(variance / (1 - settings.beta2**step)) + settings.epsilon
        weights -= 0.5 * (mean / (1 - settings.beta1**step) / spread + decay * weights)
    expected = np.split(weights, np.cumsum([each.size for each in start])[:-1])
    return _worst(*map(_error, map(np.ravel, session.weights().values()), expected))


CHECKS: dict[str, Callable[[Subject], float]] = {
    **{name: partial(_operation, operation) for name, operation in OPERATIONS.items()},
    **{name: partial(_prediction, operation) for name, operation in WITHOUT_GRADIENT.items()},
    "dropout": _dropout,
    "attention dropout": _attention_dropout,
    "residual dropout": _residual_dropout,
    "clipping and AdamW": _adamw,
}
PREDICTION_CHECKS: dict[str, Callable[[Subject], float]] = {
    name: partial(_prediction, operation) for name, operation in (OPERATIONS | WITHOUT_GRADIENT).items()
}
