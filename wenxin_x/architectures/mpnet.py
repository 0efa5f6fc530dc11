"""MPNet: RoBERTa's encoder without segments, whose layers share one bias for relative positions."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from wenxin_x.architectures.base import NetworkConfig, require_supported
from wenxin_x.architectures.bert import Bert
from wenxin_x.architectures.bert.foreign import BERT_DEFAULTS, ROBERTA, read_bert, write_bert
from wenxin_x.architectures.bert.network import TransformerConfig, TransformerEncoder
from wenxin_x.architectures.position_bias import PositionBias
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.networks import Encoder, Ops, Scope, Tensor, Tokens

# Transformers' code fixes these, whatever the config says.
_PAD_ID, _BUCKETS, _MAX_DISTANCE = 1, 32, 128

_LAYER_NAMES = ROBERTA | {
    "encoder.position_bias": "encoder.relative_attention_bias",
    "encoder.blocks.#.attention.query": "encoder.layer.#.attention.attn.q",
    "encoder.blocks.#.attention.key": "encoder.layer.#.attention.attn.k",
    "encoder.blocks.#.attention.value": "encoder.layer.#.attention.attn.v",
    "encoder.blocks.#.attention.output": "encoder.layer.#.attention.attn.o",
    "encoder.blocks.#.attention_norm": "encoder.layer.#.attention.LayerNorm",
}
_OUTPUTS = {"QuestionAnswering": "qa_outputs", "TokenClassification": "classifier"}


@dataclass(frozen=True, kw_only=True)
class MPNetConfig(TransformerConfig):
    kind: str = "mpnet"


class MPNetEncoder(TransformerEncoder):
    def __init__(self, root: Scope, config: TransformerConfig, *, pooled: bool) -> None:
        super().__init__(root, config, pooled=pooled)
        self.position_bias = PositionBias(
            root / "encoder" / "position_bias",
            self.head_init,
            heads=config.heads,
            buckets=_BUCKETS,
            max_distance=_MAX_DISTANCE,
            both_ways=True,
        )

    def _run(self, ops: Ops, tokens: Tokens, *, first_only: bool) -> Tensor:
        layout, x = tokens.layout, self.embeddings(ops, tokens)
        bias = self.position_bias(ops, layout.longest, layout.longest)
        for block in self.blocks:
            x = ops.recomputed(partial(block.biased, ops, layout), x, bias)
        return ops.first_tokens(x, layout) if first_only else x


class MPNet(Bert):
    config = MPNetConfig
    model_types = ("mpnet",)
    embeddings = ("encoder.embeddings.", "encoder.position_bias.")

    def encoder(self, root: Scope, config: TransformerConfig, *, pooled: bool) -> Encoder:
        return MPNetEncoder(root, config, pooled=pooled)

    def read_config(self, foreign: Mapping[str, Any], weight_names: Collection[str]) -> MPNetConfig:
        buckets = foreign.get("relative_attention_num_buckets", _BUCKETS)
        require_supported("relative_attention_num_buckets", str(buckets), (str(_BUCKETS),))
        as_bert = read_bert({**BERT_DEFAULTS, **foreign, "type_vocab_size": 0})
        return MPNetConfig(**asdict(replace(as_bert, first_position=_PAD_ID + 1)))

    def layer_names(self, config: Any, model_type: str, task_class: str | None) -> Mapping[str, str]:
        return _LAYER_NAMES | {"head.output": _OUTPUTS.get(task_class or "", "classifier.out_proj")}

    def write_config(
        self, network: NetworkConfig, preprocessor: Preprocessor, task_class: str, tokenizer_class: str
    ) -> dict[str, Any]:
        return write_bert(network.body) | {
            "model_type": "mpnet",
            "architectures": [f"MPNetFor{task_class}"],
            "relative_attention_num_buckets": _BUCKETS,
            "pad_token_id": _PAD_ID,
        }
