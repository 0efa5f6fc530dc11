"""T5, Flan-T5 and mT5."""

from collections.abc import Collection, Mapping
from typing import Any

from wenxin_x.architectures.base import Architecture, NetworkConfig
from wenxin_x.architectures.t5.foreign import read_mt5, read_t5, t5_layers, write_t5
from wenxin_x.architectures.t5.network import T5Config, T5Encoder, T5Network
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.networks import Encoder, Generator, Scope


class T5(Architecture):
    config = T5Config
    serves = ("decoding",)
    model_types = ("t5",)
    embeddings = ("words.", "encoder.position_bias.")
    tied_names = ("shared.weight", "encoder.embed_tokens.weight")
    gives_vectors = True

    def encoder(self, root: Scope, config: T5Config, *, pooled: bool) -> Encoder:
        return T5Encoder(root, config)

    def generator(self, root: Scope, config: T5Config, target_vocab_size: int) -> Generator[Any]:
        return T5Network(root, config)

    def read_config(self, foreign: Mapping[str, Any], weight_names: Collection[str]) -> T5Config:
        return read_t5(foreign, "lm_head.weight" in weight_names)

    def layer_names(self, config: T5Config, model_type: str, task_class: str | None) -> Mapping[str, str]:
        return t5_layers(gated=config.gated)

    def trained_class(self, foreign: Mapping[str, Any]) -> str:
        return "" if super().trained_class(foreign).endswith("EncoderModel") else "Seq2SeqLM"

    def write_config(
        self, network: NetworkConfig, preprocessor: Preprocessor, task_class: str, tokenizer_class: str
    ) -> dict[str, Any]:
        return write_t5(network.body) | {
            "decoder_start_token_id": network.body.start_id,
            "eos_token_id": preprocessor.tokenizer.eos_id,
            "pad_token_id": preprocessor.tokenizer.pad_id,
        }

    def foreign_tensors(self, config: T5Config, model_type: str, tensors: dict[str, Any]) -> dict[str, Any]:
        untied_there = config.tied_output and not config.scaled_output
        return tensors | {"lm_head.weight": tensors["shared.weight"]} if untied_there else tensors


class Mt5(T5):
    """The network of T5 1.1: gated, with an output table of its own that is never scaled."""

    model_types = ("mt5",)
    has_habits = True

    def read_config(self, foreign: Mapping[str, Any], weight_names: Collection[str]) -> T5Config:
        return read_mt5(foreign, "lm_head.weight" in weight_names)

    def write_config(
        self, network: NetworkConfig, preprocessor: Preprocessor, task_class: str, tokenizer_class: str
    ) -> dict[str, Any]:
        config = super().write_config(network, preprocessor, task_class, tokenizer_class)
        return config | {"model_type": "mt5", "architectures": ["MT5ForConditionalGeneration"]}
