"""The models that train from scratch. None of them pools over padding."""

from collections.abc import Mapping
from typing import Any, ClassVar

from wenxin_x.architectures.scratch import ScratchConfig
from wenxin_x.architectures.seq2seq import LstmSeq2Seq
from wenxin_x.networks import Ops, Scope, Tensor, Tokens
from wenxin_x.wenxin.design import Design, HeadKind
from wenxin_x.wenxin.fields import Role
from wenxin_x.wenxin.label_fields import START_ID
from wenxin_x.wenxin.model import ClassificationModel, PairwiseModel, WenxinNetwork
from wenxin_x.wenxin.registry import register

_SIZES = {"vocab_size": 33261, "emb_dim": 128, "hid_dim": 128, "hid_dim2": 96}
_BEYOND_TANH = 4.0  # more than any two of tanh's values differ by


@register
class BowClassification(ClassificationModel):
    defaults: ClassVar[Mapping[str, Any]] = _SIZES

    def build(self) -> int:
        embedded, first, second = (int(self.settings[key]) for key in ("emb_dim", "hid_dim", "hid_dim2"))
        self.words = self.embedding("words", embedded)
        self.layers = [self.linear("first", embedded, first), self.linear("second", first, second)]
        return second

    def features(self, ops: Ops, texts: list[Tokens]) -> Tensor:
        x = ops.sum_pool(self.words(ops, texts[0].ids), texts[0].layout)
        for layer in self.layers:
            x = ops.apply("tanh", layer(ops, x))
        return x


@register
class CNNClassification(ClassificationModel):
    defaults: ClassVar[Mapping[str, Any]] = {**_SIZES, "filter_sizes": [3]}

    def build(self) -> int:
        embedded, filters, width = (int(self.settings[key]) for key in ("emb_dim", "hid_dim", "hid_dim2"))
        self.words = self.embedding("words", embedded)
        self.filters = [
            (size, self.linear(f"filters.{number}", size * embedded, filters))
            for number, size in enumerate(self.settings["filter_sizes"])
        ]
        self.hidden = self.linear("hidden", filters * len(self.filters), width)
        return width

    def features(self, ops: Ops, texts: list[Tokens]) -> Tensor:
        """Only whole windows count; a text shorter than the filter is filled up with zeros."""
        x, layout = self.words(ops, texts[0].ids), texts[0].layout
        ones = ops.row_sums(x) * 0.0 + 1.0
        pooled = []
        for size, layer in self.filters:
            # Each place that a window hangs over the text's ends puts it below every fuller window.
            penalty = (ops.row_sums(ops.neighbours(ones, layout, size)) - float(size)) * _BEYOND_TANH
            maps = ops.apply("tanh", layer(ops, ops.neighbours(x, layout, size)))
            pooled.append(ops.max_pool(maps + penalty, layout) - ops.max_pool(penalty, layout))
        return self.hidden(ops, ops.concat(pooled, 1))


@register
class BowMatchingPairwise(PairwiseModel):
    defaults: ClassVar[Mapping[str, Any]] = {"vocab_size": 52445, "emb_dim": 128, "hid_dim": 128}
    margin = 0.1

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self.words = self.embedding("words", self.settings["emb_dim"])
        self.hidden = self.linear("hidden", self.settings["emb_dim"], self.settings["hid_dim"])

    def tower(self, ops: Ops, text: Tokens) -> Tensor:
        x = ops.sum_pool(self.words(ops, text.ids), text.layout)
        divisor = ops.apply("abs", x) + 1.0
        softsign = x * ops.apply("rsqrt", divisor * divisor)
        return ops.apply("relu", self.hidden(ops, softsign))


@register
class Seq2SeqAttention(WenxinNetwork, LstmSeq2Seq):
    defaults: ClassVar[Mapping[str, Any]] = {
        "emb_dim": 128,
        "hid_dim": 256,
        "beam_size": 1,
        "max_dec_len": 64,
    }
    learns: ClassVar[Mapping[Role, HeadKind]] = {"target": "text"}

    def __init__(self, design: Design) -> None:
        self.design, self.settings = design, design.settings
        config = ScratchConfig(
            kind="seq2seq",
            vocab_size=design.vocab_size,
            embedding_width=self.settings["emb_dim"],
            width=self.settings["hid_dim"] + self.settings["hid_dim"] % 2,  # each direction has half
            dropout=design.dropout,
            start_id=START_ID,
        )
        LstmSeq2Seq.__init__(self, Scope(), config, design.heads[0].outputs)
