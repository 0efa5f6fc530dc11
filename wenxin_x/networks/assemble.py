"""From a config to a network."""

from collections.abc import Callable

from wenxin_x.networks.base import Encoder, Network
from wenxin_x.networks.config import NetworkConfig, ScratchConfig, T5Config, TransformerConfig
from wenxin_x.networks.params import Scope
from wenxin_x.networks.scratch import BagOfWords, LstmEncoder, TextCnn
from wenxin_x.networks.sentence_heads import Classifier, MultiLabelClassifier, Ranker, Regressor
from wenxin_x.networks.seq2seq import LstmSeq2Seq
from wenxin_x.networks.t5 import T5
from wenxin_x.networks.token_heads import SpanFinder, Tagger
from wenxin_x.networks.transformer import TransformerEncoder

_SCRATCH_ENCODERS: dict[str, Callable[[Scope, ScratchConfig], Encoder]] = {
    "bow": BagOfWords,
    "cnn": TextCnn,
    "lstm": LstmEncoder,
}
_HEADS: dict[str, Callable[[Scope, Encoder, NetworkConfig], Network]] = {
    "label": Classifier,
    "labels": MultiLabelClassifier,
    "score": Regressor,
    "ranking": Ranker,
    "tags": Tagger,
    "span": SpanFinder,
}


def build_network(config: NetworkConfig) -> Network:
    scope, body = Scope(), config.body
    encoder: Encoder
    if isinstance(body, T5Config):
        return T5(scope, body)
    if isinstance(body, TransformerConfig):
        encoder = TransformerEncoder(scope, body, pooled=config.head in ("label", "labels", "score"))
    elif body.kind == "seq2seq":
        return LstmSeq2Seq(scope, body, config.outputs)
    else:
        encoder = _SCRATCH_ENCODERS[body.kind](scope / "encoder", body)
    return _HEADS[config.head](scope, encoder, config)
