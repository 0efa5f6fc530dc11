"""What a back end implements, and how one is found. Back ends register under `wenxin_x.backends`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import NamedTuple, Protocol, SupportsFloat, TypeVar

import numpy as np

from wenxin_x._suggest import unknown_name
from wenxin_x.errors import ConfigError
from wenxin_x.networks.ops import Ops
from wenxin_x.networks.params import Param, Weights
from wenxin_x.networks.primitives import Tensor

__all__: list[str] = []  # not yet a promise: distributed training will add to it

Result = TypeVar("Result")


@dataclass(frozen=True, slots=True, kw_only=True)
class AdamW:
    """With bias correction and decoupled decay, after the gradient is clipped by its global norm."""

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    weight_decay: float = 0.01  # only where `Param.decays`
    clip_norm: float = 1.0


class OptimizerState(NamedTuple):
    steps: int
    means: Mapping[str, Weights]  # first moments, by parameter name
    variances: Mapping[str, Weights]


class Session(ABC):
    """One network's weights, live in one framework."""

    @abstractmethod
    def run(self, compute: Callable[[Ops], Result]) -> Result:
        """Call `compute` with no gradients and no dropout."""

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
    def weights(self) -> dict[str, Weights]:
        """Return copies, by parameter name."""

    @abstractmethod
    def gradients(self) -> dict[str, Weights]:
        """Return copies of the gradients since the last update, before clipping."""

    @abstractmethod
    def optimizer_state(self) -> OptimizerState:
        """Return copies. At least one update has been made."""


class Backend(Protocol):
    @property
    def version(self) -> str: ...

    @property
    def device(self) -> str:
        """The device in use; never "auto"."""

    def session(self, params: Sequence[Param], weights: Mapping[str, Weights]) -> Session:
        """Copy the weights into the framework. Each is read once, so `weights` may load lazily."""


def open_backend(name: str, device: str = "auto") -> Backend:
    """Import a framework. An entry point is a function from a device name to a `Backend`."""
    known = entry_points(group="wenxin_x.backends")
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
