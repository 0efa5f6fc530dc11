"""What Wenxin's models share. Each is a network, with class attributes that say what it needs of a config."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from wenxin_x.networks.base import Network
from wenxin_x.networks.batch import Batch, Tokens
from wenxin_x.networks.layers import Embedding, Linear
from wenxin_x.networks.ops import Ops
from wenxin_x.networks.params import Init, Scope, glorot
from wenxin_x.networks.primitives import Tensor
from wenxin_x.networks.transformer import TransformerEncoder
from wenxin_x.wenxin.design import TEXT_COLUMNS, Design, HeadKind
from wenxin_x.wenxin.fields import Role
from wenxin_x.wenxin.heads import FieldHead
from wenxin_x.wenxin.registry import Component


class WenxinNetwork(Component, Network):
    kind = "model"
    defaults: ClassVar[Mapping[str, Any]] = {}  # the keys of the `model` section that it reads
    uses_ernie: ClassVar[bool] = False
    texts: ClassVar[int] = 1
    joined_pair: ClassVar[bool] = False  # its one text is a pair
    learns: ClassVar[Mapping[Role, HeadKind]] = {}  # the head that each kind of label field gets

    def __init__(self, design: Design) -> None:
        self.design, self.settings = design, design.settings
        self._root = Scope()
        self._head_init: Init = glorot
        Network.__init__(self, self._root)
        if design.ernie:
            pooled = design.pooler and not design.heads[0].by_token
            self.ernie = TransformerEncoder(self._root, design.ernie, pooled=pooled)
            self._head_init = self.ernie.head_init
        # Only layers under "head" may be missing from pretrained weights.
        self._scope = self._root / ("head" if design.ernie else "encoder")

    def embedding(self, name: str, width: int) -> Embedding:
        """Declare a table with a row for each id. Call the result as `layer(ops, text.ids)`."""
        return Embedding(self._scope / name, self.design.vocab_size, width, glorot)

    def linear(self, name: str, inputs: int, outputs: int) -> Linear:
        """Declare a layer. Call the result as `layer(ops, x)`."""
        return Linear(self._scope / name, inputs, outputs, self._head_init)

    def outputs(self, ops: Ops, logits: Tensor) -> list[Tensor]:
        """Return one tensor for each head, as the static model does."""
        return [logits]

    def _texts(self, batch: Batch) -> list[Tokens]:
        others = (batch.tokens(batch.rows[column]) for column in TEXT_COLUMNS[1:] if column in batch.rows)
        return [batch.inputs, *others]


class ClassificationModel(WenxinNetwork):
    """A vector for each row, and a head on it for each label field. The heads' losses are added."""

    learns: ClassVar[Mapping[Role, HeadKind]] = {"label": "label", "labels": "labels"}

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        width = self.build()
        self._heads = [FieldHead(self._root, head, width, self._head_init) for head in design.heads]

    @abstractmethod
    def build(self) -> int:
        """Declare the layers, and return the width of `features`."""

    @abstractmethod
    def features(self, ops: Ops, texts: list[Tokens]) -> Tensor:
        """Return [rows, width]."""

    def logits(self, ops: Ops, batch: Batch) -> Tensor:
        """Return the heads' logits side by side."""
        x = self.features(ops, self._texts(batch))
        return ops.concat([head.logits(ops, x) for head in self._heads], 1)

    def _by_head(self, ops: Ops, logits: Tensor) -> list[tuple[FieldHead, Tensor]]:
        parts = ops.split(logits, [head.outputs for head in self.design.heads], 1)
        return list(zip(self._heads, parts, strict=True))

    def loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        first, *others = (head.loss(ops, part, batch) for head, part in self._by_head(ops, logits))
        return sum(others, first)

    def loss_weight(self, batch: Batch) -> float:
        """Wenxin divides the tags' loss by the size of the padded batch."""
        return len(batch) * (batch.inputs.layout.longest if self.design.heads[0].kind == "tags" else 1)

    def outputs(self, ops: Ops, logits: Tensor) -> list[Tensor]:
        return [head.output(ops, part) for head, part in self._by_head(ops, logits)]


class PairwiseModel(WenxinNetwork):
    """One shared tower. It trains on a text, a better match and a worse one, and predicts for two texts."""

    texts = 2
    learns: ClassVar[Mapping[Role, HeadKind]] = {"label": "ranking"}
    margin: ClassVar[float]

    @abstractmethod
    def tower(self, ops: Ops, text: Tokens) -> Tensor: ...

    def logits(self, ops: Ops, batch: Batch) -> Tensor:
        """Return the first text's cosine with each other one: [rows, 1 or 2]."""
        vectors = (self.tower(ops, text) for text in self._texts(batch))
        first, *others = (x * ops.apply("rsqrt", ops.row_sums(x * x) + 1e-12) for x in vectors)
        return ops.concat([ops.row_sums(first * other) for other in others], 1)

    def has_loss(self, batch: Batch) -> bool:
        return "negative_ids" in batch.rows

    def loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        better, worse = ops.split(logits, [1, 1], 1)
        return ops.total(ops.apply("relu", worse - better + self.margin))

    def outputs(self, ops: Ops, logits: Tensor) -> list[Tensor]:
        """Return [1 - s, s] for s = (cosine + 1) / 2. Triples give the two 1 - s, then the two s."""
        return [ops.concat([logits * -0.5 + 0.5, logits * 0.5 + 0.5], 1)]
