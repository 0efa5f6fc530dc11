"""Writes a LoRA run as an adapter that PEFT loads. Writing needs no PyTorch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wenxin_x._support.files import write_json
from wenxin_x._support.hub import ADAPTER_CONFIG, WHOLE_WEIGHTS, find_model_file
from wenxin_x._support.tensor_files import write_tensors
from wenxin_x.errors import ConfigError
from wenxin_x.model_io.folder import SavedModel, find_model_folder
from wenxin_x.model_io.hugging_face import foreign_weights, transformers_config
from wenxin_x.model_io.lora import ADAPTER_FILE, FrozenBase, SavedAdapter, changed_base, factor_names, in_body
from wenxin_x.model_io.sentence_modules import write_modules
from wenxin_x.model_io.stored import StoredModel
from wenxin_x.model_io.weights.adapters import (
    HEAD_CONFIG,
    PREFIX,
    TASK_TYPES,
    WEIGHTS,
    Factors,
    PeftAdapter,
    counterpart,
)
from wenxin_x.networks.vectors import SCOPE

_HEAD_KEYS = ("id2label", "label2id", "problem_type", "pad_token_id")


@dataclass(frozen=True)
class PeftWriter:
    model: SavedModel
    adapter: SavedAdapter
    base: StoredModel

    @classmethod
    def of(cls, run: str, model: SavedModel) -> "PeftWriter":
        """Refuse a run that PEFT could not load."""
        folder = find_model_folder(Path(run))
        if folder is None or not (folder.resolve().parent / ADAPTER_FILE).is_file():
            raise ConfigError(
                f"{run} is not the folder of a run that was trained with --lora: it has no {ADAPTER_FILE}.\n"
                "Fix: name such a run, or use --format hf."
            )
        transformers_config(model, format="peft")
        adapter = SavedAdapter.read(folder.resolve().parent)
        name = adapter.lora.base
        if not any(find_model_file(name, each) for each in WHOLE_WEIGHTS):
            raise _not_theirs(name)
        base = StoredModel.open(name)
        if base.foreign is None:
            raise _not_theirs(name)
        frozen = [param for param in model.build_network().params if in_body(param.name)]
        weights = base.weights_for(model.family.transformers_class, frozen, keep_head=False, seed=0)
        if FrozenBase(weights, weights).checksum != adapter.base_checksum:
            raise changed_base(name, f"{run} was trained")
        return cls(model, adapter, base)

    def write(self, folder: Path) -> dict[str, Any]:
        """Return what export.json says of the adapter."""
        model, lora, task = self.model, self.adapter.lora, self.model.family.transformers_class
        assert self.base.foreign, "`of` has checked"
        merged = foreign_weights(model, self.base.foreign["model_type"])
        if model.network.vectors:
            write_modules(folder, model)
        params = [each for each in model.build_network().params if not each.name.startswith(f"{SCOPE}.")]
        short = self.base.foreign_names(task, params)
        full = {ours: counterpart(theirs, merged) or theirs for ours, theirs in short.items()}
        earlier = PeftAdapter.open(lora.base)  # a run that started from an adapter adds to it
        whole = self._whole_modules(short, full, earlier)
        saved = {name for name in full.values() if any(f".{module}." in f".{name}" for module in whole)}
        stacks = {name: parts for name, parts in self._stacks(full, earlier).items() if name not in saved}

        tensors, ranks = {name: merged[name] for name in saved}, {}
        for name, parts in stacks.items():
            module = name.removesuffix(".weight")
            down = tensors[f"{module}.lora_A.weight"] = np.vstack([each.down for each in parts])
            ups = [each.up * np.float32(each.scale / lora.scale) for each in parts]
            tensors[f"{module}.lora_B.weight"], ranks[module] = np.hstack(ups), len(down)
        biases = self._earlier_biases(full, earlier) - saved
        for name in biases:
            module = name.removesuffix(".bias")
            tensors[f"{module}.base_layer.bias" if module in ranks else name] = merged[name]
        write_tensors(
            folder / WEIGHTS, {PREFIX + name: value for name, value in tensors.items()}, {"format": "pt"}
        )

        base = _for_transformers(earlier.base if earlier else lora.base)
        unusual = {module: rank for module, rank in ranks.items() if rank != lora.rank}
        config = {
            "peft_type": "LORA",
            "task_type": TASK_TYPES.get(
                model.network.architecture.auto_class(task or ""), "FEATURE_EXTRACTION"
            ),
            "base_model_name_or_path": base,
            "r": lora.rank,
            "lora_alpha": int(lora.alpha) if lora.alpha == int(lora.alpha) else lora.alpha,
            "lora_dropout": 0.0,
            "bias": "all" if biases else "none",
            "inference_mode": True,
            "target_modules": list(ranks),
            "modules_to_save": whole or None,
            "rank_pattern": unusual,
            "alpha_pattern": {module: rank * lora.scale for module, rank in unusual.items()},
        }
        write_json(folder / ADAPTER_CONFIG, config)
        described = transformers_config(model)
        return {"base": base, HEAD_CONFIG: {key: described[key] for key in _HEAD_KEYS if key in described}}

    @staticmethod
    def _whole_modules(short: dict[str, str], full: dict[str, str], earlier: PeftAdapter | None) -> list[str]:
        """The head's, and any that the earlier adapter trained in full."""
        modules = []
        for ours, name in full.items():
            if not in_body(ours) and name == short[ours]:
                modules.append(name.partition(".")[0])  # PEFT wraps a task's head as one module
            elif not in_body(ours) or (
                earlier and name.endswith(".weight") and counterpart(name, earlier.replaced)
            ):
                modules.append(name.rpartition(".")[0])
        return list(dict.fromkeys(modules))

    @staticmethod
    def _earlier_biases(full: dict[str, str], earlier: PeftAdapter | None) -> set[str]:
        trained = earlier.replaced if earlier else {}
        return {name for name in full.values() if name.endswith(".bias") and counterpart(name, trained)}

    def _stacks(self, full: dict[str, str], earlier: PeftAdapter | None) -> dict[str, list[Factors]]:
        """Return the factors whose products add up to each weight's change."""
        lora, factors = self.adapter.lora, self.adapter.factors
        stacks: dict[str, list[Factors]] = {}
        for ours, name in full.items():
            if earlier and (own := counterpart(name, earlier.factors)):
                stacks[name] = [earlier.factors[own]]
            if (layer := ours.removesuffix(".weight")) in lora.layers:
                down, up = (factors[each].T for each in factor_names(layer))
                stacks.setdefault(name, []).append(Factors(down, up, lora.scale))
        return stacks


def _not_theirs(base: str) -> ConfigError:
    return ConfigError(
        f"This run started from {base}, which Transformers cannot load, so PEFT would have no base model.\n"
        "Fix: use --format hf. For an adapter, start from a model that is in Hugging Face's format."
    )


def _for_transformers(base: str) -> str:
    """Transformers knows hub ids and paths. A model from anywhere else is named by its downloaded copy."""
    if Path(base).expanduser().is_dir():
        return str(Path(base).expanduser().resolve())
    config = find_model_file(base, "config.json") if ":" in base else None
    return str(config.parent) if config else base
