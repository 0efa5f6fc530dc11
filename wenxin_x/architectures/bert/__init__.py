"""BERT, ERNIE, RoBERTa, XLM-R and DistilBERT."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x.architectures.base import Architecture, NetworkConfig, require_supported
from wenxin_x.architectures.bert import foreign as theirs
from wenxin_x.architectures.bert.network import TransformerConfig, TransformerEncoder
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.networks import Encoder, Scope

_OUTSIDE_THE_ENCODER = ("classifier.", "pre_classifier.", "qa_outputs.")
_WITHOUT_POOLER = ("distilbert", "electra", "deberta-v2")


class Bert(Architecture):
    config: Callable[..., TransformerConfig] = TransformerConfig
    serves = ("sentences", "tokens", "pair_tokens")
    model_types = tuple(theirs.LAYER_NAMES)

    def encoder(self, root: Scope, config: TransformerConfig, *, pooled: bool) -> Encoder:
        return TransformerEncoder(root, config, pooled=pooled)

    def longest_row(self, config: TransformerConfig) -> int | None:
        return config.positions - config.first_position

    def segments(self, config: TransformerConfig) -> int:
        return config.segments

    def read_config(self, foreign: Mapping[str, Any], weight_names: Collection[str]) -> TransformerConfig:
        positions = foreign.get("position_embedding_type", "absolute")
        require_supported("position_embedding_type", positions, ("absolute",))
        return (theirs.read_distilbert if foreign["model_type"] == "distilbert" else theirs.read_bert)(
            foreign
        )

    def layer_names(self, config: Any, model_type: str, task_class: str | None) -> Mapping[str, str]:
        layers = theirs.LAYER_NAMES[model_type]
        if task_class == "QuestionAnswering":
            return layers | {"head.output": "qa_outputs"}
        if layers is theirs.ROBERTA and task_class != "TokenClassification":
            return layers | {"head.output": "classifier.out_proj"}
        return layers

    def write_config(
        self, network: NetworkConfig, preprocessor: Preprocessor, task_class: str, tokenizer_class: str
    ) -> dict[str, Any]:
        return theirs.write_config(network, preprocessor.tokenizer.pad_id, task_class, tokenizer_class)

    def foreign_tensors(self, config: Any, model_type: str, tensors: dict[str, Any]) -> dict[str, Any]:
        prefix = model_type.removeprefix("xlm-") + "."
        return {
            name if name.startswith(_OUTSIDE_THE_ENCODER) else prefix + name: value
            for name, value in tensors.items()
        }

    def unused_tensors(self, config: TransformerConfig, model_type: str) -> dict[str, Any]:
        if model_type in _WITHOUT_POOLER:
            return {}
        weight = np.eye(config.width, dtype=np.float32)
        return {"pooler.dense.weight": weight, "pooler.dense.bias": np.zeros_like(weight[0])}

    def foreign_inputs(self, config: TransformerConfig, real: NDArray[np.bool_]) -> dict[str, Any]:
        # RoBERTa there gives no position to a "<pad>" that is part of the text; training did.
        return (
            {"position_ids": real.cumsum(axis=1) + config.first_position - 1} if config.first_position else {}
        )
