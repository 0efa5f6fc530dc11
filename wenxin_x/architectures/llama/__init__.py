"""Llama, Qwen2, Qwen3 and dense ERNIE 4.5, which differ in a few biases, norms and windows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from wenxin_x.architectures.base import Architecture, NetworkConfig
from wenxin_x.architectures.llama.foreign import CLASS_NAMES, HEAD_NAMES, LAYER_NAMES, read_llama, write_llama
from wenxin_x.architectures.llama.network import LlamaConfig, LlamaEncoder, LlamaWriter
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.networks import Encoder, Scope, Writer
from wenxin_x.networks.vectors import VectorConfig


class Llama(Architecture):
    config = LlamaConfig
    serves = ("sentences", "tokens", "decoding")
    model_types = tuple(CLASS_NAMES)
    body_prefixes = ("model",)
    continues = True
    usual_vectors = VectorConfig(pooling=("last",))

    def encoder(self, root: Scope, config: LlamaConfig, *, pooled: bool) -> Encoder:
        return LlamaEncoder(root, config)

    def generator(self, root: Scope, config: LlamaConfig, target_vocab_size: int) -> Writer:
        return LlamaWriter(root, config)

    def with_layers(self, config: LlamaConfig, kept: Sequence[int]) -> LlamaConfig:
        windowed = tuple(place for place, number in enumerate(kept) if number in config.windowed_layers)
        window = config.window if windowed else None
        return replace(config, layers=len(kept), windowed_layers=windowed, window=window)

    def learning_rate(self, config: LlamaConfig, usual: float) -> float:
        """Generation's usual rate is T5's, at which a decoder forgets what it knew."""
        return min(usual, 5e-5 if config.width <= 1024 else 2e-5)

    def longest_row(self, config: LlamaConfig) -> int:
        return config.positions

    def read_config(self, foreign: Mapping[str, Any], weight_names: Collection[str]) -> LlamaConfig:
        return read_llama(foreign)

    def layer_names(self, config: Any, model_type: str, task_class: str | None) -> Mapping[str, str]:
        return LAYER_NAMES

    def trained_class(self, foreign: Mapping[str, Any]) -> str:
        found = super().trained_class(foreign)
        return "Seq2SeqLM" if found in ("CausalLM", "") else found

    def auto_class(self, task_class: str) -> str:
        return "CausalLM" if task_class == "Seq2SeqLM" else task_class

    def write_config(
        self, network: NetworkConfig, preprocessor: Preprocessor, task_class: str, tokenizer_class: str
    ) -> dict[str, Any] | None:
        body, tokenizer, theirs = network.body, preprocessor.tokenizer, self.auto_class(task_class)
        if body.model_type == "ernie4_5" and theirs not in ("CausalLM", ""):
            return None
        end_ids = list(preprocessor.chat.end_ids) if preprocessor.chat else [tokenizer.eos_id]
        return write_llama(body) | {
            "architectures": [CLASS_NAMES[body.model_type] + (f"For{theirs}" if theirs else "Model")],
            "bos_token_id": next(iter(tokenizer.single.specials[0]), None),
            "eos_token_id": end_ids if end_ids[1:] else end_ids[0],
            "pad_token_id": tokenizer.pad_id,
        }

    def foreign_tensors(self, config: Any, model_type: str, tensors: dict[str, Any]) -> dict[str, Any]:
        heads = tuple(f"{name}." for name in HEAD_NAMES.values())
        return {name if name.startswith(heads) else f"model.{name}": value for name, value in tensors.items()}
