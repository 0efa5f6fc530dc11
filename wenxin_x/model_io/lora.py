"""LoRA: low-rank factors beside a network's frozen linear layers, and the file in which a run keeps them."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wenxin_x._support.files import unreadable
from wenxin_x._support.tensor_files import LazyTensors, TensorFile, write_tensors
from wenxin_x.errors import ConfigError
from wenxin_x.networks import Network, Param, Weights
from wenxin_x.networks.layers import Adapter
from wenxin_x.networks.params import constant
from wenxin_x.networks.vectors import SCOPE

FORMAT_VERSION = 1
ADAPTER_FILE = "adapter.safetensors"


def in_body(name: str) -> bool:
    """LoRA freezes these parameters, while a head and a sentence model's last layers train in full."""
    return not name.startswith(("head.", f"{SCOPE}."))


def factor_names(layer: str) -> tuple[str, str]:
    return f"{layer}.lora_down", f"{layer}.lora_up"


def _within_fan_in(random: np.random.Generator, shape: tuple[int, ...]) -> Weights:
    """As PEFT starts its first factor."""
    limit = shape[0] ** -0.5
    return random.uniform(-limit, limit, shape).astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class Lora:
    """It is stored in a run's adapter file, so fields are only ever added."""

    base: str  # the pretrained model: its name, or its absolute path
    rank: int
    alpha: float
    layers: Sequence[str]  # the linear layers that are adapted

    @property
    def scale(self) -> float:
        return self.alpha / self.rank

    @property
    def factors(self) -> list[str]:
        return [name for layer in self.layers for name in factor_names(layer)]

    def attach(self, network: Network) -> Network:
        """Give the network's layers their adapters. `up` starts at zero, so nothing changes yet."""
        added: dict[str, Sequence[Param]] = {}
        for layer in network.linears:
            if layer.name in self.layers:
                (inputs, outputs), (down, up) = layer.weight.shape, factor_names(layer.name)
                layer.adapter = Adapter(
                    Param(down, (inputs, self.rank), _within_fan_in),
                    Param(up, (self.rank, outputs), constant(0)),
                    self.scale,
                )
                added[layer.weight.name] = layer.adapter[:2]
        # In the order of the forward pass, which `compare` and Fleet's exchange of gradients go by.
        return network.but(
            params=[each for own in network.params for each in (own, *added.get(own.name, ()))]
        )

    def merged(
        self, trained: Mapping[str, Weights], frozen: Iterable[str], read: Callable[[str], Weights]
    ) -> Mapping[str, Weights]:
        """Return the weights of the plain network. Each frozen one is `read` when it is asked for."""
        adapted, factors = {f"{layer}.weight": layer for layer in self.layers}, set(self.factors)

        def value(name: str) -> Weights:
            if name not in adapted:
                return trained[name] if name in trained else read(name)
            down, up = (trained[each] for each in factor_names(adapted[name]))
            return read(name) + (down * np.float32(self.scale)) @ up

        return LazyTensors([*frozen, *(name for name in trained if name not in factors)], value)


class FrozenBase(LazyTensors):
    """The weights that LoRA leaves as they are. Each is hashed as it is read, which spares a second pass."""

    def __init__(self, weights: Mapping[str, Weights], params: Iterable[str]) -> None:
        super().__init__(params, self._hashed)
        self._weights, self._digests = weights, dict[str, str]()

    def _hashed(self, name: str) -> Weights:
        value = self._weights[name]
        self._digests[name] = hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()
        return value

    @property
    def checksum(self) -> str:
        for name in self:
            if name not in self._digests:
                self._hashed(name)
        return hashlib.sha256(json.dumps(self._digests, sort_keys=True).encode()).hexdigest()

    def verify(self, model: str) -> None:
        """Read the weights again, and refuse them if they are not the ones that were read before."""
        try:
            found = FrozenBase(self._weights, self).checksum
        except OSError as error:
            raise changed_base(model, "the run began") from error
        if found != self.checksum:
            raise changed_base(model, "the run began")


def changed_base(model: str, since: str) -> ConfigError:
    return ConfigError(
        f"The weights of {model} have changed since {since}, and LoRA's factors suit only the earlier ones.\n"
        "Fix: restore that model as it was, or start a new run."
    )


class SavedAdapter(NamedTuple):
    """The factors that are merged into a run's model. Only an export for PEFT needs them."""

    lora: Lora
    base_checksum: str
    factors: Mapping[str, Weights]

    def write(self, run: Path) -> None:
        described = {"format_version": FORMAT_VERSION, "lora": asdict(self.lora), "base": self.base_checksum}
        write_tensors(run / ADAPTER_FILE, self.factors, {"adapter": json.dumps(described)})

    @classmethod
    def read(cls, run: Path) -> "SavedAdapter":
        file = TensorFile(path := run / ADAPTER_FILE)
        try:
            described = json.loads(file.metadata["adapter"])
            if described["format_version"] > FORMAT_VERSION:
                raise ConfigError(f"{path} was written by a later wenxin-x.\nFix: upgrade wenxin-x.")
            return cls(Lora(**described["lora"]), described["base"], file)
        except (KeyError, TypeError, ValueError) as error:
            raise unreadable(path, repr(error)) from error
