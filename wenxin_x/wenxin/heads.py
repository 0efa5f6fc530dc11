"""One head for each label field: its loss, and the output that a static model gives for it."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from wenxin_x.families.tagging.network import crf_choices, separate_choices
from wenxin_x.networks import Batch, Init, Layout, Linear, Ops, Scope, Tensor
from wenxin_x.networks.crf import Crf
from wenxin_x.wenxin.design import HeadDesign
from wenxin_x.wenxin.extraction.tags import prior_logits, tag_grid
from wenxin_x.wenxin.fields import Array
from wenxin_x.wenxin.label_fields import multi_hot

_CRF_RATE = 0.2
_SEVERAL = ("labels", "triples")  # kinds in which each output is a yes or a no


def _scope(root: Scope, design: HeadDesign) -> Scope:
    return root / "head" / "fields" / design.field


def _crf(root: Scope, design: HeadDesign) -> Crf:
    return Crf(_scope(root, design) / "crf", design.outputs, rate_scale=_CRF_RATE)


class FieldHead:
    def __init__(self, root: Scope, design: HeadDesign, width: int, init: Init) -> None:
        self.design = design
        scope, sparse = _scope(root, design) / "output", design.kind == "triples"
        self.logits = Linear(scope, width, design.outputs, init, bias=not sparse)
        if sparse:
            self.logits.bias = scope.param("bias", (design.outputs,), prior_logits)
        self._crf = _crf(root, design) if design.kind == "crf" else None

    def loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        """Return the sum over a packed batch. Several labels count as their mean."""
        targets, layout = batch.rows[self.design.column], batch.inputs.layout
        if self._crf:
            return self._crf.loss(ops, logits, layout, targets.values)
        if self.design.kind in _SEVERAL:
            width = self.design.outputs
            wanted = tag_grid(targets.values, width) if self.design.by_token else multi_hot(targets, width)
            return ops.total(ops.apply("softplus", logits * ops.from_numpy(1 - 2 * wanted))) * (1 / width)
        return ops.total(ops.cross_entropy(logits, targets.values))

    def output(self, ops: Ops, logits: Tensor) -> Tensor:
        """Return probabilities, or a CRF's emissions."""
        if self._crf:
            return logits
        return ops.apply("sigmoid", logits) if self.design.kind in _SEVERAL else ops.softmax(logits)


def results_by_row(
    heads: Sequence[HeadDesign], ops: Ops, outputs: Iterable[Array], layout: Layout
) -> list[Any]:
    """Return, for each row, every head's result. It needs only the weights, not the model."""
    by_head = (_results(head, ops, output, layout) for head, output in zip(heads, outputs, strict=True))
    return list(map(list, zip(*by_head, strict=True)))


def _results(design: HeadDesign, ops: Ops, output: Array, layout: Layout) -> list[Any]:
    """Return each row's probabilities, or a `CHOICE` for each of its tokens."""
    if not design.by_token:
        return list(output.tolist())
    if design.kind == "triples":
        return np.split(output, layout.starts[1:])
    if design.kind == "crf":
        choices = crf_choices(_crf(Scope(), design), ops, ops.from_numpy(output), layout)
    else:
        choices = separate_choices(np.log(np.maximum(output.astype(np.float64), np.finfo(float).tiny)))
    return np.split(choices, layout.starts[1:])
