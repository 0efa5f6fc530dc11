"""Rotary positions: each pair of a head's values is turned by an angle that grows with the position."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from wenxin_x.networks.batch import Indices
from wenxin_x.networks.ops import Ops, Rotation
from wenxin_x.networks.params import Weights

# Takes the plain frequencies and the parameters; gives the frequencies to use, and a factor for the result.
_Scaling: TypeAlias = Callable[[Weights, Mapping[str, Any]], tuple[Weights, float]]


def _slowed(frequencies: Weights, factor: float, shares: Any) -> Weights:
    """Divide by `factor` where the share is 1, keep where it is 0, and blend in between."""
    shares = np.clip(shares, 0, 1).astype(np.float32)
    slowed: Weights = frequencies / np.float32(factor) * shares + frequencies * (1 - shares)
    return slowed


def _llama3(frequencies: Weights, given: Mapping[str, Any]) -> tuple[Weights, float]:
    turns = given["original_max_position_embeddings"] * frequencies / (2 * math.pi)
    few, many = given["low_freq_factor"], given["high_freq_factor"]
    return _slowed(frequencies, given["factor"], (many - turns) / max(many - few, 1e-9)), 1.0


def _yarn(frequencies: Weights, given: Mapping[str, Any]) -> tuple[Weights, float]:
    pairs, factor = len(frequencies), given["factor"]

    def pair_that_makes(turns: float) -> float:
        period = given["original_max_position_embeddings"] / (2 * math.pi * turns)
        return pairs * math.log(period) / math.log(given["rope_theta"])

    def gain(strength: float) -> float:
        return 1 + 0.1 * strength * math.log(max(factor, 1))

    fast, slow = pair_that_makes(given.get("beta_fast") or 32), pair_that_makes(given.get("beta_slow") or 1)
    if given.get("truncate", True):
        fast, slow = math.floor(fast), math.ceil(slow)
    fast, slow = max(fast, 0), min(slow, 2 * pairs - 1)
    slowed = _slowed(frequencies, factor, (np.arange(pairs) - fast) / (slow - fast or 0.001))
    if given.get("attention_factor") is not None:
        return slowed, given["attention_factor"]
    if given.get("mscale") and given.get("mscale_all_dim"):
        return slowed, gain(given["mscale"]) / gain(given["mscale_all_dim"])
    return slowed, gain(1)


SCALINGS: dict[str, _Scaling] = {
    "default": lambda frequencies, _: (frequencies, 1.0),
    "dynamic": lambda frequencies, _: (frequencies, 1.0),  # it differs only past the model's longest row
    "linear": lambda frequencies, given: (_slowed(frequencies, given["factor"], 1), 1.0),
    "llama3": _llama3,
    "yarn": _yarn,
}


class Rotary:
    def __init__(self, parameters: Mapping[str, Any], head_width: int, *, interleaved: bool = False) -> None:
        """`parameters` are a config's `rope_parameters`: `rope_theta`, and any `rope_type` with its numbers.

        A pair is two neighbours if `interleaved`, and otherwise one value from each half of the head.
        """
        # Checkpoints were trained with float32's rounding of these, which shows at far positions.
        exponents = np.arange(0, head_width, 2, dtype=np.float32) / np.float32(head_width)
        periods = float(parameters["rope_theta"]) ** exponents.astype(np.float64)
        plain = np.reciprocal(periods.astype(np.float32))
        frequencies, self.gain = SCALINGS[parameters.get("rope_type", "default")](plain, parameters)
        self.frequencies = np.stack([-frequencies, frequencies], axis=int(interleaved)).ravel()
        self.interleaved = interleaved

    def __call__(self, ops: Ops, positions: Indices) -> Rotation:
        """Return what `ops.rotate` needs for cells at these positions. One serves all the layers."""
        angles = ops.column(positions) * ops.from_numpy(self.frequencies[None])
        cosines, sines = ops.apply("cos", angles), ops.apply("sin", angles)
        if self.gain != 1:
            cosines, sines = cosines * self.gain, sines * self.gain
        shape = -1, 1, len(self.frequencies)
        return Rotation(ops.reshape(cosines, shape), ops.reshape(sines, shape), self.interleaved)
