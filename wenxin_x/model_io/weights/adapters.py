"""Reads a LoRA adapter that PEFT saved. It is merged into its base model's weights as they are read."""

import re
import warnings
from collections.abc import Collection, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wenxin_x._support.files import read_json_object
from wenxin_x._support.hub import ADAPTER_CONFIG, adapter_base, find_own_file
from wenxin_x.architectures.base import ARCHITECTURES
from wenxin_x.errors import ConfigError, WenxinXWarning
from wenxin_x.model_io.weights._pytorch import open_pytorch
from wenxin_x.model_io.weights._safetensors import open_safetensors
from wenxin_x.model_io.weights._storage import Loader, refuse_lfs_pointer, widen

WEIGHTS, PREFIX = "adapter_model.safetensors", "base_model.model."
HEAD_CONFIG = "head_config"  # in our export.json: what PEFT's own files do not say, such as the labels
# PEFT's name for each task, by what follows `AutoModelFor`.
TASK_TYPES = {
    "SequenceClassification": "SEQ_CLS",
    "TokenClassification": "TOKEN_CLS",
    "QuestionAnswering": "QUESTION_ANS",
    "CausalLM": "CAUSAL_LM",
    "Seq2SeqLM": "SEQ_2_SEQ_LM",
}
# With any of these, a layer computes something other than its weight plus the product of two factors.
_VARIANTS = (
    *("use_dora", "use_qalora", "use_bdlora", "lora_bias", "alora_invocation_tokens", "layer_replication"),
    *("target_parameters", "trainable_token_indices", "arrow_config", "kasa_config", "megatron_config"),
)
# The others, such as PiSSA's, also change the base model's weights.
_PLAIN_STARTS = (True, False, None, "gaussian", "eva", "orthogonal", "mica", "nora")
_TABLES = ("lm_head.weight", "embed_tokens.weight", "shared.weight")
_MERGE = "Fix: merge it with PEFT's merge_and_unload(), save the result, and use that folder."


class Factors(NamedTuple):
    down: np.ndarray  # [rank, in]
    up: np.ndarray  # [out, rank]
    scale: float


@cache
def _body_prefixes() -> tuple[str, ...]:
    return tuple(prefix for each in ARCHITECTURES for prefix in (*each.model_types, *each.body_prefixes))


def counterpart(name: str, names: Collection[str]) -> str | None:
    """Find a tensor among those of a model that may be saved with or without a prefix, such as `bert.`.

    Only a body's prefix counts: DeBERTa-v3's `mask_predictions.classifier` is no task's `classifier`.
    """
    prefixes, (first, _, rest) = _body_prefixes(), name.partition(".")
    spellings = name, *[rest] * (first in prefixes), *(f"{prefix}.{name}" for prefix in prefixes)
    return next((each for each in spellings if each in names), None)


class PeftAdapter:
    """`factors` are by the name of the weight that they change. `replaced` tensors were trained in full."""

    def __init__(self, model: str, base: str) -> None:
        self.name, self.base, path = model, base, find_own_file(model, ADAPTER_CONFIG)
        assert path, "that makes it an adapter"
        self._config = read_json_object(path)
        self._check_supported()
        self.factors: dict[str, Factors] = {}
        self.replaced: dict[str, Loader] = {}
        tensors = self._open_tensors()
        for name, load in tensors.items():
            module, first, _ = name.partition(".lora_A.weight")
            if first and (second := tensors.get(f"{module}.lora_B.weight")):
                self.factors[f"{module}.weight"] = self._scaled(module, widen(load()), widen(second()))
            elif ".lora_" not in name:
                self.replaced[name.replace(".base_layer.", ".")] = load
            elif not (name.endswith(".lora_B.weight") and name.replace(".lora_B.", ".lora_A.") in tensors):
                raise self._unsupported(f"{name} is not one of a linear layer's two factors")

    @classmethod
    def open(cls, model: str) -> "PeftAdapter | None":
        """Return None for any other kind of model."""
        return cls(model, base) if (base := adapter_base(model)) else None

    def _unsupported(self, cause: str) -> ConfigError:
        return ConfigError(f"{self.name}: this adapter cannot be used, because {cause}.\n{_MERGE}")

    def _check_supported(self) -> None:
        config = self._config
        if (kind := config.get("peft_type", "LORA")) != "LORA":
            raise self._unsupported(f"its peft_type is {kind}, and only LORA is supported")
        if variant := next(filter(config.get, _VARIANTS), None):
            raise self._unsupported(f"{variant} is not supported")
        if (start := config.get("init_lora_weights")) not in _PLAIN_STARTS:
            raise self._unsupported(f"init_lora_weights is {start}, which changes the base model's weights")
        if (revision := config.get("revision")) not in (None, "main"):
            message = f"{self.name} asks for revision {revision} of {self.base}, but the main one is used."
            warnings.warn(message, WenxinXWarning, stacklevel=2)

    def _open_tensors(self) -> dict[str, Loader]:
        for filename, opener in ((WEIGHTS, open_safetensors), ("adapter_model.bin", open_pytorch)):
            if path := find_own_file(self.name, filename):
                refuse_lfs_pointer(path)
                return {name.removeprefix(PREFIX): load for name, load in opener(path).items()}
        raise ConfigError(
            f"{self.name}: it has {ADAPTER_CONFIG}, but no {WEIGHTS}.\nFix: copy the whole folder."
        )

    def _scaled(self, module: str, down: np.ndarray, up: np.ndarray) -> Factors:
        def setting(name: str, pattern: str) -> Any:
            special = (self._config.get(pattern) or {}).items()
            matches = (value for key, value in special if re.fullmatch(rf"(.*\.)?({key})", module))
            return next(matches, self._config.get(name, 8))

        if down.ndim != 2:
            raise self._unsupported(f"{module} is not a linear layer")
        try:
            rank, alpha = int(setting("r", "rank_pattern")), float(setting("lora_alpha", "alpha_pattern"))
        except (AttributeError, TypeError, ValueError, re.error) as error:
            raise self._inconsistent(f"its ranks and alphas cannot be read ({error})") from error
        if not rank == len(down) == up.shape[-1] > 0:
            raise self._inconsistent(f"it gives {module} the rank {rank}, but the factors have {len(down)}")
        return Factors(down, up, alpha / (rank**0.5 if self._config.get("use_rslora") else rank))

    def _inconsistent(self, cause: str) -> ConfigError:
        return ConfigError(
            f"{Path(self.name, ADAPTER_CONFIG)}: {cause}.\nFix: use the one saved with these weights."
        )

    def described(self, base: Mapping[str, Any]) -> dict[str, Any]:
        """Return the base model's config, as it would be for the adapter's task and head."""
        config = dict(base)
        task = next(
            (name for name, kind in TASK_TYPES.items() if kind == self._config.get("task_type")), None
        )
        if saved_from := (self._config.get("auto_mapping") or {}).get("base_model_class"):
            config["architectures"] = [saved_from]
        elif task and task != "Seq2SeqLM":  # which is the name of no model's class
            stem = re.sub(r"(For[A-Z].*|Model)$", "", str(next(iter(base.get("architectures") or []), "")))
            config["architectures"] = [f"{stem}For{task}"]
        if words := next((load for name, load in self.replaced.items() if name.endswith(_TABLES)), None):
            config["vocab_size"] = len(words())  # tokens may have been added
        outputs = min((len(load()) for load in self._head_tensors()), default=0)
        if outputs and outputs != len(config.get("id2label") or ()):
            config = {key: value for key, value in config.items() if key not in ("id2label", "problem_type")}
            config["num_labels"] = outputs
        export = Path(self.name, "export.json").expanduser()
        return config | dict(read_json_object(export).get(HEAD_CONFIG, {}) if export.is_file() else {})

    def _head_tensors(self) -> list[Loader]:
        return [
            load
            for name, load in self.replaced.items()
            if name.startswith(("classifier.", "score.", "qa_outputs."))
        ]

    def merged_into(self, base: Mapping[str, Loader], config: Mapping[str, Any]) -> dict[str, Loader]:
        self._refuse_parted_tables(base, config)
        loaders = dict(base)
        loaders |= {counterpart(name, base) or name: load for name, load in self.replaced.items()}
        for name, factors in self.factors.items():
            if (own := counterpart(name, loaders)) is None:
                raise self._wrong_base(f"has no {name}")
            loaders[own] = partial(self._merged, name, loaders[own], factors)
        return loaders

    def _refuse_parted_tables(self, base: Collection[str], config: Mapping[str, Any]) -> None:
        """PEFT changes a table for reading words apart from the same table for writing them."""
        names = [*self.factors, *self.replaced]
        tables = [name for name in names if name.endswith(_TABLES)]
        tied = (
            config.get("tie_word_embeddings")
            or config.get("is_encoder_decoder")
            or "lm_head.weight" not in base
        )
        if tables and tied and not self._head_tensors():
            raise self._unsupported(f"it changes {tables[0]}, which several layers of {self.base} share")

    def _merged(self, name: str, load: Loader, factors: Factors) -> np.ndarray:
        weight, shape = widen(load()), (len(factors.up), factors.down.shape[1])
        if weight.shape != shape:
            raise self._wrong_base(f"has the shape {weight.shape} for {name}, and the adapter {shape}")
        return np.asarray(weight + (factors.up * np.float32(factors.scale)) @ factors.down)

    def _wrong_base(self, cause: str) -> ConfigError:
        return ConfigError(
            f"{self.name}: its base model, {self.base}, {cause}.\n"
            f"Fix: set base_model_name_or_path in {ADAPTER_CONFIG} to the model that it was trained on."
        )
