"""What Wenxin's models share. Each is a network, with class attributes that say what it needs of a config."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from wenxin_x.architectures.bert.network import TransformerEncoder
from wenxin_x.families.pair import RankingNetwork
from wenxin_x.networks import Batch, Embedding, Init, Linear, Network, Ops, Scope, Tensor, Tokens, glorot
from wenxin_x.wenxin.design import PADDED_LENGTH, Design, HeadKind
from wenxin_x.wenxin.fields import Role
from wenxin_x.wenxin.heads import FieldHead, results_by_row
from wenxin_x.wenxin.registry import Component


class WenxinNetwork(Component, Network):
    kind = "model"
    defaults: ClassVar[Mapping[str, Any]] = {}  # the keys of the `model` section that it reads
    uses_ernie: ClassVar[bool] = False
    texts: ClassVar[int] = 1
    joined_pair: ClassVar[bool] = False  # its one text is a pair
    learns: ClassVar[Mapping[Role, HeadKind]] = {}  # the head that each kind of label field gets
    pretrained_head: ClassVar[Mapping[str, str]] = {}  # as `StoredModel` takes it
    # Takes the place of `draw_design`, for a model whose reader lists no fields.
    own_design: ClassVar[Callable[..., Design | None] | None] = None

    def __init__(self, design: Design) -> None:
        self.design, self.settings = design, design.settings
        self._root, self.by_token = Scope(), design.heads[0].by_token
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

    def row_outputs(self, ops: Ops, logits: Tensor, batch: Batch) -> list[Any]:
        outputs = map(ops.to_numpy, self.outputs(ops, logits))
        return results_by_row(self.design.heads, ops, outputs, batch.inputs.layout)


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
        x = self.features(ops, batch.texts())
        return ops.concat([head.logits(ops, x) for head in self._heads], 1)

    def _by_head(self, ops: Ops, logits: Tensor) -> list[tuple[FieldHead, Tensor]]:
        parts = ops.split(logits, [head.outputs for head in self.design.heads], 1)
        return list(zip(self._heads, parts, strict=True))

    def loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        first, *others = (head.loss(ops, part, batch) for head, part in self._by_head(ops, logits))
        return sum(others, first)

    def loss_weight(self, batch: Batch) -> float:
        """Wenxin divides the tags' loss by the size of the padded batch."""
        if self.design.heads[0].kind not in ("tags", "triples"):
            return len(batch)
        # Evaluation regroups the rows, and each then says how long its batch would have been in Wenxin.
        padded = batch.rows.get(PADDED_LENGTH)
        return len(batch) * batch.inputs.layout.longest if padded is None else int(padded.sum())

    def outputs(self, ops: Ops, logits: Tensor) -> list[Tensor]:
        return [head.output(ops, part) for head, part in self._by_head(ops, logits)]


class PairwiseModel(WenxinNetwork, RankingNetwork):
    """One shared tower. It trains on a text, a better match and a worse one, and predicts for two texts."""

    texts = 2
    learns: ClassVar[Mapping[Role, HeadKind]] = {"label": "ranking"}

    def outputs(self, ops: Ops, logits: Tensor) -> list[Tensor]:
        """Return [1 - s, s] for s = (cosine + 1) / 2. Triples give the two 1 - s, then the two s."""
        return [ops.concat([logits * -0.5 + 0.5, logits * 0.5 + 0.5], 1)]
