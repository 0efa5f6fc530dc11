"""BART."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from wenxin_x.architectures.bart.foreign import bart_layers, read_bart, write_bart
from wenxin_x.architectures.bart.network import BartConfig, BartNetwork
from wenxin_x.architectures.base import Architecture, NetworkConfig
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.networks import Scope, Writer

_BIAS = "final_logits_bias"


class Bart(Architecture):
    config = BartConfig
    serves = ("decoding",)
    model_types = ("bart",)
    spare_tokens = 1  # bart-large-cnn has no row for <mask>
    embeddings = ("words.", "encoder.embeddings.")
    body_prefixes = ("model",)
    tied_names = (
        "shared.weight",
        "decoder.embed_tokens.weight",
        "encoder.embed_tokens.weight",
        "lm_head.weight",
    )
    reads_long_rows = True
    has_habits = True

    def generator(self, root: Scope, config: BartConfig, target_vocab_size: int) -> Writer:
        return BartNetwork(root, config)

    def learning_rate(self, config: BartConfig, usual: float) -> float:
        """Its makers fine-tune at this rate. Generation's usual one is T5's, and ten times as high."""
        return min(usual, 3e-5)

    def longest_row(self, config: BartConfig) -> int:
        return config.positions

    def read_config(self, foreign: Mapping[str, Any], weight_names: Collection[str]) -> BartConfig:
        bias = np.ravel(weight_names.get(_BIAS, ()) if isinstance(weight_names, Mapping) else ())
        return read_bart(foreign, tuple(bias.tolist()) if bias.any() else ())

    def layer_names(self, config: BartConfig, model_type: str, task_class: str | None) -> Mapping[str, str]:
        return bart_layers()

    def trained_class(self, foreign: Mapping[str, Any]) -> str:
        """One with a classifier, such as bart-large-mnli, serves only as a start for generation."""
        return (
            "Seq2SeqLM"
            if super().trained_class(foreign) in ("ConditionalGeneration", "BartModel", "")
            else ""
        )

    def write_config(
        self, network: NetworkConfig, preprocessor: Preprocessor, task_class: str, tokenizer_class: str
    ) -> dict[str, Any]:
        tokenizer = preprocessor.tokenizer
        return write_bart(network.body) | {"eos_token_id": tokenizer.eos_id, "pad_token_id": tokenizer.pad_id}

    def foreign_tensors(self, config: BartConfig, model_type: str, tensors: dict[str, Any]) -> dict[str, Any]:
        bias = np.array([config.output_bias or np.zeros(config.vocab_size)], np.float32)
        return self.with_prefix(tensors, ()) | {_BIAS: bias}
