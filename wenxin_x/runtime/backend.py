"""What a back end implements, and how one is found. Back ends register under `wenxin_x.backends`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol, SupportsFloat, TypeVar, runtime_checkable

import numpy as np

from wenxin_x._support.registry import offered
from wenxin_x._support.suggest import unknown_name
from wenxin_x.errors import ConfigError
from wenxin_x.networks import Ops, Param, Tensor, Weights
from wenxin_x.runtime.cards import Wheel
from wenxin_x.runtime.precision import LossScale, LossScaling, Precision
from wenxin_x.runtime.team import ALONE, Team

__all__: list[str] = []  # the adapters ship with this package, so the interface is no promise

Result = TypeVar("Result")


@dataclass(frozen=True, slots=True, kw_only=True)
class AdamW:
    """With bias correction and decoupled decay, after the gradient is clipped by its global norm."""

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    weight_decay: float = 0.01  # only where `Param.decays`
    clip_norm: float = 1.0  # math.inf turns clipping off


@dataclass(frozen=True, slots=True, kw_only=True)
class Execution:
    """How the steps are computed. Weights and the optimiser's state stay in fp32 whatever the precision."""

    precision: Precision = "fp32"
    loss_scaling: LossScaling | None = None  # always set for fp16
    recompute: bool = False
    frozen: frozenset[str] = frozenset()  # these parameters get no gradient and no optimiser state
    team: Team = ALONE  # `update` uses the sum of all its workers' gradients
    shard: bool = False  # each worker keeps the optimiser state of only some parameters
    predicting: bool = False  # the weights never change, and `run` computes in `precision`, not in fp32
    fine: bool = False  # in int8: every token is rounded to 16 bits, and not only those with outliers

    def refuse(self, who: str, *, but: Sequence[str] = ()) -> None:
        """Raise if anything beyond plain fp32 training is asked for, other than the features in `but`."""
        asked = {
            self.precision: self.precision != "fp32",
            "loss scaling": self.loss_scaling is not None,
            "recomputation": self.recompute,
            "frozen weights": bool(self.frozen),
            "several workers": self.team.size > 1,
        }
        if missing := [feature for feature, wanted in asked.items() if wanted and feature not in but]:
            work = "predict" if self.predicting else "train"
            raise ConfigError(
                f"{who} cannot {work} with {missing[0]}.\nFix: leave it out, or use --backend paddle."
            )


class OptimizerState(NamedTuple):
    steps: int  # updates made; one that was skipped for an overflow does not count
    means: Mapping[str, Weights]  # first moments, by parameter name
    variances: Mapping[str, Weights]


class Session(ABC):
    """One network's weights, live in one framework."""

    # True where a device works on while the host goes ahead. The loop then prepares batches in the
    # background, and reads losses only now and then.
    asynchronous = False
    # Kept up by `update` under loss scaling. The loop saves it, and sets it when a run resumes.
    loss_scale: LossScale | None = None

    def configure(self, execution: Execution) -> None:
        """Called before `start_training`. Refuses what this back end or device cannot do."""
        execution.refuse("This back end")

    def accumulating(self) -> AbstractContextManager[object]:
        """Surrounds each `backward` of a step but the last, so that workers exchange gradients once."""
        return nullcontext()

    @abstractmethod
    def run(self, compute: Callable[[Ops], Result]) -> Result:
        """Call `compute` with no gradients and no dropout."""

    def rehearse(self, compute: Callable[[Ops], Result], random: np.random.Generator) -> Result:
        """Call `compute` as `backward` would with this `random`, but add to no gradient.

        A back end that trains in another precision than `run` uses must override this.
        """

        def with_dropout(ops: Ops) -> Result:
            ops.random = random
            return compute(ops)

        return self.run(with_dropout)

    @abstractmethod
    def start_training(self, optimizer: AdamW, state: OptimizerState | None = None) -> None: ...

    @abstractmethod
    def backward(self, loss: Callable[[Ops], Tensor], random: np.random.Generator | None) -> SupportsFloat:
        """Add the gradient of a scalar loss to those since the last update; `random` drives dropout.

        A parameter that the loss does not reach has the gradient zero, and still takes its step.
        """

    @abstractmethod
    def update(self, learning_rate: float) -> None:
        """Clip, take one optimiser step, and clear the gradients."""

    @abstractmethod
    def weights(self, names: Collection[str] | None = None) -> dict[str, Weights]:
        """Return copies, by parameter name: of all the weights, or of those with these `names`."""

    @abstractmethod
    def gradients(self) -> dict[str, Weights]:
        """Return copies of the gradients since the last update, before clipping."""

    @abstractmethod
    def optimizer_state(self) -> OptimizerState:
        """Return copies. At least one update has been made. In a team, only the leader's is whole."""


class Backend(Protocol):
    @property
    def version(self) -> str: ...

    @property
    def device(self) -> str:
        """The device in use; never "auto"."""

    def session(self, params: Sequence[Param], weights: Mapping[str, Weights]) -> Session:
        """Copy the weights into the framework. Each is read once, so `weights` may load lazily."""

    def fast_precisions(self) -> Sequence[Precision]:
        """Those that this back end computes faster than fp32 on this device."""


@runtime_checkable
class Int8Backend(Backend, Protocol):
    def check_int8(self) -> None:
        """Refuse a device or a build that cannot multiply in int8."""

    def int8_session(self, params: Sequence[Param], weights: Mapping[str, Weights], *, fine: bool) -> Session:
        """As `session`, but it only predicts, and keeps the large weights in int8 alone."""

    def int8_base_session(
        self, params: Sequence[Param], weights: Mapping[str, Weights], frozen: Collection[str]
    ) -> Session:
        """As `session`, but it keeps the large ones among the `frozen` weights in int8 alone."""


@runtime_checkable
class CudaBackend(Backend, Protocol):
    wheel: Wheel


@runtime_checkable
class DistributedBackend(Backend, Protocol):
    def join(self) -> Team:
        """Meet the other workers that the launcher started."""

    def launcher(self, workers: int, script: Path, logs: Path) -> tuple[list[str], dict[str, str]]:
        """Return the module with its arguments, and the environment, that run `script` in each worker."""


def open_backend(name: str, device: str = "auto") -> Backend:
    """Import a framework. An entry point is a function from a device name to a `Backend`."""
    known = offered("wenxin_x.backends")
    if name not in known.names:
        raise unknown_name("back end", name, sorted(known.names))
    try:
        backend: Backend = known[name].load()(device)
    except ImportError as error:
        raise ConfigError(
            f"The {name} back end cannot load its framework ({error}).\n"
            f'Fix: install the extra; in a checkout of wenxin-x, run pip install ".[{name}]".'
        ) from error
    return backend
