"""ModernBERT, and the encoders that share its model type, such as mmBERT and Ettin."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from wenxin_x.architectures.base import Architecture, NetworkConfig
from wenxin_x.architectures.modernbert import foreign as theirs
from wenxin_x.architectures.modernbert.network import ModernBertConfig, ModernBertEncoder
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.networks import Encoder, Scope


class ModernBert(Architecture):
    config = ModernBertConfig
    serves = ("sentences", "tokens", "pair_tokens")
    model_types = ("modernbert",)
    reads_long_rows = True
    has_fragile_gradients = True
    body_prefixes = ("model",)

    def encoder(self, root: Scope, config: ModernBertConfig, *, pooled: bool) -> Encoder:
        return ModernBertEncoder(root, config, headed=pooled)

    def token_encoder(self, root: Scope, config: ModernBertConfig) -> Encoder:
        return ModernBertEncoder(root, config, headed=True)

    def layer_count(self, config: ModernBertConfig) -> int:
        return len(config.local)

    def with_layers(self, config: ModernBertConfig, kept: Sequence[int]) -> ModernBertConfig:
        return replace(config, local=tuple(config.local[number] for number in kept))

    def learning_rate(self, config: ModernBertConfig, usual: float) -> float:
        # It learns too slowly at BERT's rates. The large model needs less than the base one.
        return max(usual, 8e-5 if config.width <= 768 else 3e-5)

    def longest_row(self, config: ModernBertConfig) -> int:
        return config.positions

    def read_config(self, foreign: Mapping[str, Any], weight_names: Collection[str]) -> ModernBertConfig:
        return theirs.read_config(foreign)

    def layer_names(self, config: Any, model_type: str, task_class: str | None) -> Mapping[str, str]:
        return theirs.LAYER_NAMES

    def write_config(
        self, network: NetworkConfig, preprocessor: Preprocessor, task_class: str, tokenizer_class: str
    ) -> dict[str, Any]:
        tokenizer = preprocessor.tokenizer
        first, last = (next(iter(run), None) for run in tokenizer.single.specials)
        return theirs.write_config(network.body) | {
            "architectures": [f"ModernBertFor{task_class}"],
            "classifier_dropout": network.head_dropout,
            "pad_token_id": tokenizer.pad_id,
            **dict.fromkeys(("bos_token_id", "cls_token_id"), first),
            **dict.fromkeys(("eos_token_id", "sep_token_id"), last),
        }

    def foreign_tensors(self, config: Any, model_type: str, tensors: dict[str, Any]) -> dict[str, Any]:
        return self.with_prefix(tensors, outside=("head.", "classifier."))
