"""Texts that belong together, and a vector for each that says so."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from random import Random

import numpy as np

from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.data.duplicates import text_key
from wenxin_x.data.examples import Example
from wenxin_x.data.formats.options import Items, Notes, ReadOptions, Rows
from wenxin_x.data.holdout import Holdout
from wenxin_x.data.language import MULTILINGUAL_SENTENCE_MODEL, SMALL_ENGLISH_SENTENCE_MODEL
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.rows import Encoded
from wenxin_x.data.splits import TaskData
from wenxin_x.data.task import Defaults, TaskInfo
from wenxin_x.data.tokenizers.plain import Splitter
from wenxin_x.families.base import Decoding, Family, Outputs, Prediction
from wenxin_x.families.confidence import Confidence, no_confidence
from wenxin_x.families.embedding import encoding, files
from wenxin_x.families.embedding.holdout import WholeClusters
from wenxin_x.families.embedding.kinship import unit_rows
from wenxin_x.families.embedding.lessons import Lessons
from wenxin_x.families.embedding.network import VectorNetwork
from wenxin_x.families.embedding.scoring import METRICS, MissedAnswers, RetrievalScorer
from wenxin_x.families.embedding.tally import QueryTally
from wenxin_x.families.embedding.teaching import VectorTeaching
from wenxin_x.families.findings import Baseline, Findings
from wenxin_x.families.sample_words import CITIES, DAYS, person_name
from wenxin_x.families.scoring import Scorer
from wenxin_x.families.tallies import Tally
from wenxin_x.networks import Encoder, Network, Scope
from wenxin_x.networks.vectors import VectorConfig

_OWN_NEGATIVE = "negative_is_answer"


class Embedding(Family):
    description = "a query and its answer, a scored pair or a labelled text, to learn sentence vectors from"
    texts = (1, 2)
    columns = files.COLUMNS
    options = ("text_negative", "prefix", "query_prompt", "document_prompt", "hard_negatives")
    reads = ("labels", "passages")
    pairs_need_no_label = reads_vectors = one_text_or_two = scored_before_training = True
    audited = {_OWN_NEGATIVE: "examples whose negative is their own query or answer"}
    head_name = "vector"
    metrics = METRICS
    teaching = VectorTeaching()
    defaults = Defaults(model=SMALL_ENGLISH_SENTENCE_MODEL, max_length=256)
    chinese_model = MULTILINGUAL_SENTENCE_MODEL

    # The data

    def settle_columns(self, found: dict[str, int], names: Sequence[str], options: ReadOptions) -> None:
        files.settle_columns(found, names, options)

    def read_rows(
        self, rows: Rows, options: ReadOptions, file: str, notes: Notes, *, decoded: bool = False
    ) -> Items:
        return files.read_examples(rows, options, file, notes)

    def holdout(self) -> Holdout:
        return WholeClusters()

    def vocabulary_tokens(self, examples: list[Example], splitter: Splitter, prefix: str) -> Iterable[str]:
        return chain.from_iterable(
            splitter.split(text) for each in examples for text in encoding.texts_in(each)
        )

    def encode(self, preprocessor: Preprocessor, examples: list[Example], targets: bool) -> Encoded:
        return encoding.encode(preprocessor, examples, targets)

    def audit(self, encoded: Encoded) -> Iterable[tuple[str, list[Example], int]]:
        keys = (list(map(text_key, encoding.texts_in(each))) for each in encoded.examples)
        found = [each for each, own in zip(encoded.examples, keys, strict=True) if {*own[:2]} & {*own[2:]}]
        yield _OWN_NEGATIVE, found, len(found)

    def sample(self, random: Random) -> list[Example]:
        name, city, day = person_name(random), random.choice(CITIES), random.choice(DAYS)
        return [Example(f"Was {name} in {city} on {day}?", True, f"On {day}, {name} gave a talk in {city}.")]

    # The network

    def head_for(self, data: TaskData) -> str:
        Lessons(data.splits["train"]).check()
        return self.head_name

    def vectors_from(self, start: VectorConfig) -> VectorConfig:
        return replace(start, similarity="cosine")  # which is what the loss trains

    def head(self, root: Scope, encoder: Encoder, config: NetworkConfig) -> Network:
        return VectorNetwork(root, encoder, config)

    def training_rows(self, data: TaskData, seed: int) -> Lessons:
        return Lessons(data.splits["train"], seed)

    # Predictions and scores

    def read_out(
        self, encoded: Encoded, outputs: Outputs, preprocessor: Preprocessor, decoding: Decoding
    ) -> list[Prediction]:
        """A text gives its vector, and a pair its cosine. For scoring, a pair also gives all its vectors."""
        predictions: list[Prediction] = []
        for example, rows in encoded.rows_by_example():
            if example.text_pair is None:
                predictions.append({"vector": outputs[rows[0]].tolist()})
                continue
            vectors = np.stack([outputs[row] for row in rows])
            first, second = unit_rows(vectors[:2])
            predictions.append({"score": float(first @ second)})
            if "role" in encoded.rows:
                predictions[-1]["vectors"] = vectors.tolist()
        return predictions

    def scorer(self, task: TaskInfo, labels: Sequence[str]) -> Scorer:
        return RetrievalScorer()

    def confidence(self) -> Confidence:
        raise no_confidence(self.name, "it gives vectors, which are neither right nor wrong")

    def tally(self, task: TaskInfo, labels: Sequence[str]) -> Tally:
        return QueryTally()

    def has_dev_loss(self, data: TaskData) -> bool:
        return False

    def findings(self, data: TaskData, baseline: Baseline | None) -> Findings:
        return MissedAnswers(data, baseline)
