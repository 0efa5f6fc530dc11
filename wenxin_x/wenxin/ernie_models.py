"""The models on an ERNIE encoder."""

from collections.abc import Mapping
from functools import partial
from typing import ClassVar

from wenxin_x.networks import Layout, Ops, Scope, Tensor, Tokens, glorot
from wenxin_x.networks.params import constant
from wenxin_x.wenxin.design import AS_ORIGINAL, HeadKind
from wenxin_x.wenxin.fields import Role
from wenxin_x.wenxin.model import ClassificationModel, PairwiseModel
from wenxin_x.wenxin.registry import register

_HIDDEN_WIDTH = 128


@register
class ErnieClassification(ClassificationModel):
    uses_ernie = True

    def build(self) -> int:
        return self.ernie.width

    def features(self, ops: Ops, texts: list[Tokens]) -> Tensor:
        return ops.dropout(self.ernie.sentences(ops, texts[0]), self.design.dropout)


@register
class MultiLabelClassification(ErnieClassification):
    """The same network: it is the label field's reader that makes a head multi-label."""


@register
class ErnieMatchingFcPointwise(ErnieClassification):
    joined_pair = True

    def build(self) -> int:
        width = sum(head.outputs for head in self.design.heads)
        self.match = self.linear("match", self.ernie.width, width)
        return width

    def features(self, ops: Ops, texts: list[Tokens]) -> Tensor:
        return self.match(ops, super().features(ops, texts))


@register
class ErnieMatchingSiamesePointwise(ClassificationModel):
    uses_ernie = True
    texts = 2

    def build(self) -> int:
        self.compare = self.linear("compare", 2 * self.ernie.width, _HIDDEN_WIDTH)
        return _HIDDEN_WIDTH

    def features(self, ops: Ops, texts: list[Tokens]) -> Tensor:
        both = ops.concat([self.ernie.sentences(ops, text) for text in texts], 1)
        return ops.apply("tanh", self.compare(ops, both))


@register
class ErnieMatchingSiamesePairwise(PairwiseModel):
    uses_ernie = True

    def tower(self, ops: Ops, text: Tokens) -> Tensor:
        return ops.dropout(self.ernie.sentences(ops, text), self.design.dropout)


@register
class ErnieFcSeqLabel(ErnieClassification):
    """Its features are [cells, width]: one vector for each token."""

    learns: ClassVar[Mapping[Role, HeadKind]] = {"tags": "tags"}

    def features(self, ops: Ops, texts: list[Tokens]) -> Tensor:
        return ops.dropout(self.ernie.tokens(ops, texts[0]), self.design.dropout)


@register
class ErnieFcIe(ErnieFcSeqLabel):
    """Any number of tags for each token, from which triples are read."""

    learns: ClassVar[Mapping[Role, HeadKind]] = {"triples": "triples"}


class _Gru:
    def __init__(self, scope: Scope, inputs: int, *, reverse: bool, reset_first: bool) -> None:
        gates = 3 * _HIDDEN_WIDTH
        self.options, self.name = {"reverse": reverse, "reset_first": reset_first}, scope.name
        self.params = (
            scope.param("input_weight", (inputs, gates), glorot),
            scope.param("hidden_weight", (_HIDDEN_WIDTH, gates), glorot),
            scope.param("input_bias", (gates,), constant(0)),
            scope.param("hidden_bias", (gates,), constant(0)),
        )

    def __call__(self, ops: Ops, x: Tensor, layout: Layout) -> Tensor:
        input_weight, hidden_weight, input_bias, hidden_bias = map(ops.read, self.params)
        weights = input_weight, hidden_weight, input_bias, hidden_bias
        return ops.observe(self.name, ops.gated_recurrent(x, layout, weights, **self.options))


@register
class ErnieCrfSeqLabel(ErnieFcSeqLabel):
    learns: ClassVar[Mapping[Role, HeadKind]] = {"tags": "crf"}

    def build(self) -> int:
        gru = partial(_Gru, reset_first=bool(self.settings.get(AS_ORIGINAL)))  # as Paddle 1's was
        self.layers = [
            [
                gru(self._scope / "gru" / number / direction, inputs, reverse=direction == "backward")
                for direction in ("forward", "backward")
            ]
            for number, inputs in enumerate([self.ernie.width, 2 * _HIDDEN_WIDTH])
        ]
        return 2 * _HIDDEN_WIDTH

    def features(self, ops: Ops, texts: list[Tokens]) -> Tensor:
        x = self.ernie.tokens(ops, texts[0])
        for directions in self.layers:
            x = ops.concat([gru(ops, x, texts[0].layout) for gru in directions], 1)
        return x
