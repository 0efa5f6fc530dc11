"""Entities, and typed, directed relations between them. The entities are found as `spans` finds them."""

from random import Random

from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.data.examples import Example
from wenxin_x.data.task import Defaults
from wenxin_x.families.extraction.base import RelationFamily
from wenxin_x.families.relations.network import RelationFinder
from wenxin_x.families.spans import Spans
from wenxin_x.families.spans.sample import sample_sentence
from wenxin_x.families.spans.thresholds import ENTITY, OVERLAP, RELATION
from wenxin_x.networks import Encoder, Network, Scope


class Relations(Spans, RelationFamily):
    description = "a text, its entities and the relations between them"
    defaults = Defaults(max_length=256, batch_size=8, learning_rate=5e-5, epochs=10)
    thresholds = {RELATION: "f1", OVERLAP: "f1", ENTITY: "entity_f1"}

    def sample(self, random: Random) -> list[Example]:
        return [sample_sentence(random)]

    def head(self, root: Scope, encoder: Encoder, config: NetworkConfig) -> Network:
        return RelationFinder(root, encoder, config)
