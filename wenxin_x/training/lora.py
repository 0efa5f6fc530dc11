"""Decides which layers LoRA adapts, and adds its factors to a run's starting weights."""

import logging
import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from wenxin_x._support.suggest import unknown_name
from wenxin_x.errors import ConfigError
from wenxin_x.model_io.lora import Lora, in_body
from wenxin_x.model_io.stored import StartingWeights
from wenxin_x.networks import Network, Weights
from wenxin_x.training.settings import TrainSettings

logger = logging.getLogger("wenxin_x")


def choose_lora(
    settings: TrainSettings, network: Network, frozen: Collection[str], theirs: Mapping[str, str]
) -> Lora:
    """`frozen` is what `--freeze` leaves unchanged. `theirs` gives parameters' names in Transformers."""
    assert settings.lora, "the run asks for it"
    assert settings.lora_alpha, "it has a default"
    spellings = {
        layer.name: (layer.name, theirs.get(layer.weight.name, "").removesuffix(".weight"))
        for layer in network.linears
        if in_body(layer.name)
    }
    if not spellings:
        raise ConfigError(f"{settings.model} has no linear layer for LoRA to adapt.\nFix: leave out --lora.")
    chosen = _targeted(spellings, settings.lora_targets) if settings.lora_targets else list(spellings)
    layers = [layer for layer in chosen if f"{layer}.weight" not in frozen]
    if not layers:
        raise ConfigError(
            f"freeze={settings.freeze} leaves no layer for LoRA to adapt.\n"
            "Fix: freeze fewer layers, or leave out --lora to train the head alone."
        )
    folder = Path(settings.model).expanduser()
    base = str(folder.resolve()) if folder.exists() else settings.model
    return Lora(base=base, rank=settings.lora, alpha=settings.lora_alpha, layers=layers)


def _targeted(spellings: Mapping[str, Sequence[str]], targets: Sequence[str]) -> list[str]:
    """A target is a part of a layer's path, ours or Transformers': `query`, `q_proj` or `blocks.3`."""
    found: set[str] = set()
    for target in targets:
        named = [
            layer for layer, paths in spellings.items() if any(f".{target}." in f".{each}." for each in paths)
        ]
        if not named:
            endings = (
                path.rpartition(".")[2] for paths in zip(*spellings.values(), strict=True) for path in paths
            )
            raise unknown_name("LoRA target", target, filter(None, dict.fromkeys(endings)))
        found.update(named)
    return [layer for layer in spellings if layer in found]


def with_factors(weights: StartingWeights, network: Network, lora: Lora, seed: int) -> StartingWeights:
    """`network` has the adapters."""
    params, factors = {param.name: param for param in network.params}, set(lora.factors)
    sizes = {name: math.prod(param.shape) for name, param in params.items()}
    logger.info(
        "LoRA of rank %d adapts %d layers: %s of %s weights train.",
        lora.rank,
        len(lora.layers),
        f"{sum(size for name, size in sizes.items() if name in factors or not in_body(name)):,}",
        f"{sum(sizes.values()):,}",
    )

    def read(name: str) -> Weights:
        return params[name].initial_value(seed) if name in factors else weights[name]

    return StartingWeights(params, read, weights.new, weights.unused, changes=weights.changes)
