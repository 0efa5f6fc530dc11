"""Entities that may nest, overlap, or share a span with another type."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from random import Random
from typing import Any

from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.data.annotations import annotation_of
from wenxin_x.data.examples import Example
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.rows import Encoded
from wenxin_x.data.splits import TaskData
from wenxin_x.data.task import Defaults, TaskInfo
from wenxin_x.data.tokenizers.plain import Splitter
from wenxin_x.errors import DataError
from wenxin_x.families.base import Decoding, Outputs, Prediction
from wenxin_x.families.extraction.base import EntityFamily
from wenxin_x.families.spans.drafts import draft
from wenxin_x.families.spans.encoding import encode_windows
from wenxin_x.families.spans.network import EntityFinder
from wenxin_x.families.spans.sample import sample_sentence
from wenxin_x.families.spans.schema import Schema, survey_schema
from wenxin_x.families.spans.thresholds import ENTITY, OVERLAP, above_thresholds, choose_thresholds
from wenxin_x.families.spans.tokens import plain_places
from wenxin_x.families.spans.unreachable import UNREACHABLE, unreachable
from wenxin_x.networks import Encoder, Network, Scope

# The head is new, so at a pretrained encoder's small rate it would take many epochs to start.
_HEAD_RATE, _MOST_HEAD_SPEEDUP = 5e-4, 25.0


class Spans(EntityFamily):
    description = "a text and its entities, which may nest or overlap"
    options = ("doc_stride",)
    has_labels = labels_parts = True
    audited = {**EntityFamily.audited, **UNREACHABLE}
    defaults = Defaults(max_length=256, batch_size=8, learning_rate=5e-5, epochs=5)
    needs, fits = "tokens", True
    thresholds: Mapping[str, str] = {ENTITY: "f1", OVERLAP: "f1"}  # with the metric that chooses each

    def vocabulary_tokens(self, examples: list[Example], splitter: Splitter, prefix: str) -> Iterable[str]:
        return (each.text[start:end] for each in examples for start, end in plain_places(each.text, splitter))

    def encode(self, preprocessor: Preprocessor, examples: list[Example], targets: bool) -> Encoded:
        relations = "relations" in self.reads
        return Encoded(
            examples, encode_windows(preprocessor, examples, entities=targets, relations=relations)
        )

    def audit(self, encoded: Encoded) -> Iterator[tuple[str, list[Example], int]]:
        yield from super().audit(encoded)
        yield from unreachable(encoded)

    def sample(self, random: Random) -> list[Example]:
        example = sample_sentence(random)
        return [example._replace(target=annotation_of(example.target).entities)]

    def outputs(self, preprocessor: Preprocessor) -> int:
        """The last stands for an entity with no type."""
        return len(preprocessor.labels) + 1

    def head_options(self, data: TaskData, learning_rate: float) -> dict[str, Any]:
        schema, related = survey_schema(data.splits["train"]), "relations" in self.reads
        if not (schema.relations if related else schema.types):
            what = "a relation between two entities" if related else "an entity"
            raise DataError(
                f"There is nothing to learn in {data.task.name}: no training row has {what} in its text.\n"
                "Fix: name their column with --label, and run `wenxin-x check` to see how it is read."
                + " For entities alone, use --task spans."
                * bool(schema.types)
            )
        speedup = min(max(_HEAD_RATE / learning_rate, 1.0), _MOST_HEAD_SPEEDUP)
        return {"schema": asdict(schema), "rate_scale": speedup}

    def continued_options(
        self, options: Mapping[str, Any], earlier: Mapping[str, Any], numbers: Mapping[int, int]
    ) -> Mapping[str, Any]:
        return {
            **options,
            "schema": asdict(Schema(**options["schema"]).after(Schema(**earlier["schema"]), numbers)),
        }

    def head(self, root: Scope, encoder: Encoder, config: NetworkConfig) -> Network:
        return EntityFinder(root, encoder, config)

    def read_out(
        self, encoded: Encoded, outputs: Outputs, preprocessor: Preprocessor, decoding: Decoding
    ) -> list[Prediction]:
        return [
            draft(example, rows, outputs, encoded.rows, preprocessor)
            for example, rows in encoded.rows_by_example()
        ]

    def fit(
        self, task: TaskInfo, labels: Sequence[str], drafts: Sequence[tuple[Example, Prediction]]
    ) -> dict[str, Any]:
        return choose_thresholds(drafts, self.thresholds, partial(self.scorer, task, labels))

    def decide(self, draft: Prediction, fitted: Mapping[str, Any]) -> Prediction:
        return above_thresholds(draft, fitted)
