"""Parameter handles. Weights start in NumPy, so every back end begins from the same values."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Weights: TypeAlias = NDArray[np.float32]
Init: TypeAlias = Callable[[np.random.Generator, tuple[int, ...]], Weights]


def constant(value: float) -> Init:
    return lambda _, shape: np.full(shape, value, np.float32)


def normal(deviation: float) -> Init:
    return lambda random, shape: random.standard_normal(shape, np.float32) * np.float32(deviation)


def glorot(random: np.random.Generator, shape: tuple[int, ...]) -> Weights:
    limit = np.sqrt(6 / sum(shape))
    return random.uniform(-limit, limit, shape).astype(np.float32)


@dataclass(frozen=True, slots=True)
class Param:
    name: str
    shape: tuple[int, ...]
    init: Init
    rate_scale: float = 1.0  # multiplies the learning rate

    @property
    def decays(self) -> bool:
        """Weight decay leaves biases and norm scales alone."""
        return len(self.shape) > 1

    def initial_value(self, seed: int) -> Weights:
        # Seeded by name, so adding a parameter changes no other.
        return self.init(np.random.default_rng([seed, zlib.crc32(self.name.encode())]), self.shape)


@dataclass(frozen=True, slots=True)
class Scope:
    """Names parameters by path, and lists all that are declared under one root."""

    prefix: str = ""
    params: list[Param] = field(default_factory=list)

    def __truediv__(self, name: str | int) -> "Scope":
        return Scope(f"{self.prefix}{name}.", self.params)

    @property
    def name(self) -> str:
        return self.prefix.removesuffix(".")

    def param(self, name: str, shape: tuple[int, ...], init: Init, *, rate_scale: float = 1.0) -> Param:
        self.params.append(Param(self.prefix + name, shape, init, rate_scale))
        return self.params[-1]
