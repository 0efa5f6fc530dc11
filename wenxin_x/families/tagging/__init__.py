"""A tag for each word."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from random import Random
from typing import Any, cast

from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.data.encoders.labels import label_ids, labels_of
from wenxin_x.data.examples import Example
from wenxin_x.data.formats.options import Items, Notes, ReadOptions, Rows
from wenxin_x.data.layouts.conll import conll_format
from wenxin_x.data.layouts.words import joined
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.rows import Encoded
from wenxin_x.data.splits import TaskData
from wenxin_x.data.task import TaskInfo
from wenxin_x.data.tokenizers.plain import Splitter
from wenxin_x.families.base import Decoding, Family, Outputs, Prediction
from wenxin_x.families.cells import entity_cells
from wenxin_x.families.confidence import Confidence, EachFind
from wenxin_x.families.findings import Baseline, Findings, Wording, commonest
from wenxin_x.families.mistakes import excerpt
from wenxin_x.families.sample_words import CITIES, DAYS, person_name
from wenxin_x.families.scoring import Scorer
from wenxin_x.families.tagging.encoding import encode_tagging, find_words, words_of
from wenxin_x.families.tagging.files import tagged_examples
from wenxin_x.families.tagging.network import Tagger, read_tags
from wenxin_x.families.tagging.schemes import TagScheme, entity_spans
from wenxin_x.families.tagging.scoring import TaggingScorer
from wenxin_x.families.tagging.teaching import TagTeaching
from wenxin_x.families.tallies import Item, Matcher
from wenxin_x.networks import Encoder, Network, Scope


class WrongEntities(Findings):
    kind = "tags"
    wording = Wording(
        "The sentences with the most mistakes",
        "Wrong",
        "%d",
        noun="type",
        width=20,
        note="Only the entities that differ are listed, and the first is highlighted.",
        matrix_note="Entities pair up only if both their ends match, so one with a wrong end counts once in "
        "each line for “nothing”.",
    )

    def __init__(self, data: TaskData, baseline: Baseline | None) -> None:
        super().__init__(data, baseline)
        self._scheme = TagScheme(data.labels)

    def _add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        words = example.words or ()
        expected, predicted = (
            {(words[first][0], words[past - 1][1]): kind for first, past, kind in self._scheme.spans(tags)}
            for tags in (cast(Sequence[str], example.target), prediction["tags"])
        )
        spans = sorted(expected.keys() | predicted.keys())
        wrong = [span for span in spans if expected.get(span) != predicted.get(span)]
        correct = (kind for span, kind in expected.items() if predicted.get(span) == kind)
        self._counts.add(expected.values(), predicted.values(), correct)
        self._confuse((expected.get(span), predicted.get(span)) for span in spans)
        if wrong:
            missed, extra = (
                [f"{example.text[slice(*span)]} ({kinds[span]})" for span in wrong if span in kinds]
                for kinds in (expected, predicted)
            )
            texts = [excerpt(example.text, mark=wrong[0])]
            self._mistakes.add(example, len(wrong), texts=texts, expected=missed, predicted=extra)


class Tagging(Family):
    description = "a tag for each word"
    columns = {
        "text": "tokens words text sentence text_a",
        "label": "ner_tags tags labels label entities spans",
    }
    options = ("doc_stride", "crf")
    formats = ("conll", "conllu")
    reads = ("spans",)
    has_labels = many_labels = has_words = True
    targets_repeat = False
    audited = {"lost_entities": "entities that fit whole in no window"}
    metrics = ("f1",)
    teaching = TagTeaching()
    needs, head_name, transformers_class = "tokens", "tags", "TokenClassification"

    def find_format(self, path: Path, options: ReadOptions) -> str | None:
        return conll_format(path, options)

    def read_rows(
        self, rows: Rows, options: ReadOptions, file: str, notes: Notes, *, decoded: bool = False
    ) -> Items:
        return tagged_examples(rows, options, file, notes)

    def vocabulary_tokens(self, examples: list[Example], splitter: Splitter, prefix: str) -> Iterable[str]:
        return chain.from_iterable(map(splitter.split_word, chain.from_iterable(map(words_of, examples))))

    def encode(self, preprocessor: Preprocessor, examples: list[Example], targets: bool) -> Encoded:
        cut = partial(find_words, characters=preprocessor.character_words)
        examples = [each._replace(words=cut(each.text)) if each.words is None else each for each in examples]
        tags: Any = label_ids(examples, preprocessor.label_ids, many=True) if targets else None
        return Encoded(
            examples,
            encode_tagging(
                preprocessor.tokenizer, examples, tags, preprocessor.max_length, preprocessor.step
            ),
        )

    def audit(self, encoded: Encoded) -> Iterator[tuple[str, list[Example], int]]:
        for example, rows in encoded.rows_by_example():
            entities, lost = entity_spans(labels_of(example)), 0
            if len(rows) > 1:
                windows = [set(encoded.rows["word_index"].row(row).tolist()) for row in rows]
                lost = sum(not any({a, b - 1} <= words for words in windows) for a, b, _ in entities)
            yield "entities", [], len(entities)
            yield "lost_entities", [example] if lost else [], lost

    def sample(self, random: Random) -> list[Example]:
        person, city = (person_name(random), "PER"), (random.choice(CITIES), "LOC")
        day = (f"on {random.choice(DAYS)}", "")
        phrases = random.choice(
            (
                (person, (random.choice(("flew to", "arrived in", "left")), ""), city, day),
                (("In", ""), city, ("we met", ""), person, day),
                (("A letter from", ""), person, ("reached", ""), city),
            )
        )
        words, tags = [], []
        for phrase, kind in (*phrases, (".", "")):
            for position, word in enumerate(phrase.split()):
                words.append(word)
                tags.append(f"{'I' if position else 'B'}-{kind}" if kind else "O")
        text, places = joined(words)
        return [Example(text, tuple(tags), words=places)]

    def head(self, root: Scope, encoder: Encoder, config: NetworkConfig) -> Network:
        return Tagger(root, encoder, config)

    def read_out(
        self, encoded: Encoded, outputs: Outputs, preprocessor: Preprocessor, decoding: Decoding
    ) -> list[Prediction]:
        scheme = TagScheme(preprocessor.labels)
        return [
            read_tags(example, rows, outputs, encoded.rows, preprocessor.labels, scheme)
            for example, rows in encoded.rows_by_example()
        ]

    def cells(self, prediction: Prediction, ranks: int) -> dict[str, Any]:
        return entity_cells(prediction)

    def cells_by_row(self, prediction: Prediction, rows: int) -> list[dict[str, Any]]:
        """A word a row: each gets its own tag."""
        return [{"prediction": tag} for tag in prediction["tags"]] if len(prediction["tags"]) == rows else []

    def scorer(self, task: TaskInfo, labels: Sequence[str]) -> Scorer:
        return TaggingScorer(labels)

    def confidence(self) -> Confidence:
        return EachFind("entities")

    def matcher(self, task: TaskInfo, labels: Sequence[str]) -> Matcher:
        scheme = TagScheme(labels)

        def items(example: Example, tags: Any) -> list[Item]:
            words = example.words or ()
            return [
                Item(
                    (first, past, kind),
                    kind,
                    f"{example.text[words[first][0] : words[past - 1][1]]} ({kind})",
                )
                for first, past, kind in scheme.spans(tags)
            ]

        return lambda example, found: (items(example, example.target), items(example, found["tags"]))

    def baseline(self, data: TaskData) -> Baseline:
        tag = commonest(data, "tags")
        return Baseline(
            f"tags every word “{tag}”, the commonest tag in train",
            lambda example: {"tags": [tag] * len(example.words or ())},
        )

    def findings(self, data: TaskData, baseline: Baseline | None) -> Findings:
        return WrongEntities(data, baseline)
