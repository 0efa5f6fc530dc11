"""Parameter handles. Weights start in NumPy, so every back end begins from the same values."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from wenxin_x.networks.layers import Linear

Weights: TypeAlias = NDArray[np.float32]
Init: TypeAlias = Callable[[np.random.Generator, tuple[int, ...]], Weights]


def constant(value: float) -> Init:
    return lambda _, shape: np.full(shape, value, np.float32)


def normal(deviation: float) -> Init:
    return lambda random, shape: random.standard_normal(shape, np.float32) * np.float32(deviation)


def glorot(random: np.random.Generator, shape: tuple[int, ...]) -> Weights:
    limit = np.sqrt(6 / sum(shape))
    return random.uniform(-limit, limit, shape).astype(np.float32)


class Part(NamedTuple):
    """Parameters of one shape that share a `joint` may be kept side by side, along their last axis."""

    joint: str
    place: int  # they are declared in this order


@dataclass(frozen=True, slots=True)
class Param:
    name: str
    shape: tuple[int, ...]
    init: Init
    rate_scale: float = 1.0  # multiplies the learning rate
    part: Part | None = None

    @property
    def decays(self) -> bool:
        """Weight decay leaves biases and norm scales alone."""
        return len(self.shape) > 1

    def initial_value(self, seed: int) -> Weights:
        # Seeded by name, so adding a parameter changes no other.
        return self.init(np.random.default_rng([seed, zlib.crc32(self.name.encode())]), self.shape)


@dataclass(frozen=True, slots=True)
class Scope:
    """Names parameters by path, and lists all that are declared under one root, and all linear layers."""

    prefix: str = ""
    params: list[Param] = field(default_factory=list)
    _part: Part | None = None
    linears: list["Linear"] = field(default_factory=list)
    _rate_scale: float = 1.0

    def __truediv__(self, name: str | int) -> "Scope":
        return replace(self, prefix=f"{self.prefix}{name}.", _part=None)

    def faster(self, times: float) -> "Scope":
        """Return a scope whose parameters learn at this many times the rate."""
        return replace(self, _rate_scale=self._rate_scale * times)

    def side_by_side(self, *names: str) -> list["Scope"]:
        """Return a scope for each name. Their parameters of like names are the parts of one joint."""
        joint = f"{self.prefix}{'+'.join(names)}."
        return [replace(self / name, _part=Part(joint, n)) for n, name in enumerate(names)]

    @property
    def name(self) -> str:
        return self.prefix.removesuffix(".")

    def param(self, name: str, shape: tuple[int, ...], init: Init, *, rate_scale: float = 1.0) -> Param:
        part = self._part and Part(self._part.joint + name, self._part.place)
        self.params.append(Param(self.prefix + name, shape, init, rate_scale * self._rate_scale, part))
        return self.params[-1]
