"""The family of models that are trained from a config: how they are loaded, answer, and are reported."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, cast

import numpy as np

from datasets_cache import Store
from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.data.examples import Example
from wenxin_x.data.formats.options import TEXT_NAMES, ReadOptions
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.rows import Encoded
from wenxin_x.data.splits import TaskData
from wenxin_x.data.task import TaskInfo
from wenxin_x.dataset.checks import existing_path
from wenxin_x.errors import ConfigError
from wenxin_x.families.base import Decoding, Family, Prediction
from wenxin_x.families.cells import entity_cells
from wenxin_x.families.classification import WrongLabels, best_labels
from wenxin_x.families.findings import Baseline, Findings
from wenxin_x.families.generation import WrongOutputs
from wenxin_x.families.multilabel import WrongLabelSets, likely_labels
from wenxin_x.families.pair import WrongOrders, ranked_labels
from wenxin_x.families.scoring import Scorer
from wenxin_x.families.tagging import WrongEntities
from wenxin_x.families.tagging.encoding import find_words
from wenxin_x.families.tagging.network import CHOICE, tagged_words
from wenxin_x.families.tagging.schemes import TagScheme
from wenxin_x.networks import Batch, Network, Ops
from wenxin_x.networks.choosing import Rules
from wenxin_x.networks.search import search
from wenxin_x.wenxin.design import HeadDesign
from wenxin_x.wenxin.entry import open_entry
from wenxin_x.wenxin.extraction.answers import WrongSpans, placed_spans, relation_cells, relations
from wenxin_x.wenxin.extraction.tags import choose_tags, tag_grid, token_tags
from wenxin_x.wenxin.fields import FieldReader
from wenxin_x.wenxin.infilling.limits import room_for_target
from wenxin_x.wenxin.infilling.scoring import readable_text
from wenxin_x.wenxin.label_fields import END_ID
from wenxin_x.wenxin.model import WenxinNetwork
from wenxin_x.wenxin.preprocessing import ReaderTokenizer
from wenxin_x.wenxin.registry import find
from wenxin_x.wenxin.scoring import PPL, ConfigScorer
from wenxin_x.wenxin.senta.scoring import METRIC_KEY, SentaScorer
from wenxin_x.wenxin.splits import Gold, ReaderData, target_columns

_LARGEST_EXPONENT = 700  # past it, a float overflows

# The family whose predictions and report section each kind of head borrows.
_KINDS: Mapping[str, tuple[str, type[Findings]]] = {
    "label": ("classification", WrongLabels),
    "labels": ("multilabel", WrongLabelSets),
    "ranking": ("pair", WrongLabels),
    "tags": ("tagging", WrongEntities),
    "crf": ("tagging", WrongEntities),
    "triples": ("tagging", WrongSpans),
    "text": ("generation", WrongOutputs),
    "infilling": ("generation", WrongOutputs),
}


def _readers(preprocessor: Preprocessor) -> ReaderTokenizer:
    return cast(ReaderTokenizer, preprocessor.tokenizer)


def _with_words(example: Example, field: FieldReader) -> tuple[Example, list[int]]:
    """Find the words, by the finest cut that keeps the ids, and the number of each one's first token."""
    text, separator = example.text, field.tokenizer.split_char if field.tokenizer else " "
    apart = tuple(each.span() for each in re.finditer(rf"(?s)(?:(?!{re.escape(separator)}).)+", text))
    for words in (find_words(text, characters=False), apart):
        pieces = [field.to_ids(text[start:end]) for start, end in words]
        if list(chain.from_iterable(pieces)) == field.to_ids(text):
            break
    return example._replace(words=words), list(accumulate(map(len, pieces), initial=0))[:-1]


def _tagged(labels: Sequence[str], tokens: Any, example: Example, field: FieldReader) -> Prediction:
    """`tokens` holds a `CHOICE` for each token, the two special ones included. A word takes its first's."""
    example, firsts = _with_words(example, field)
    # Truncation may keep the tail, so the numbers of the tokens are cut as their ids were.
    kept = field.truncate(range(len(field.to_ids(example.text))))
    place_of = dict(zip(kept, range(1, len(tokens) - 1), strict=False))
    places = np.array([place_of.get(first, 0) for first in firsts], int)
    words = tokens[places]
    # The chain passes through the other tokens of the word before.
    words["given"] = np.diff(np.cumsum(tokens["given"])[places], prepend=0)
    tags = [labels[tag] if place else "O" for tag, place in zip(words["tag"], places, strict=True)]
    return tagged_words(example, tags, words, TagScheme(labels))


def _answer(head: HeadDesign, result: Sequence[Any], example: Example, field: FieldReader) -> Prediction:
    """Return a head's result in the shape that the family of such tasks gives."""
    labels = head.labels
    match head.kind:
        case "label":
            return best_labels(np.array([result]), labels)[0]
        case "labels":
            return likely_labels(result, labels)
        case "ranking":
            return ranked_labels(np.reshape(result, (2, -1)).T, labels)
        case "triples":
            return relations(labels, np.asarray(result), example.text, field)
        case "infilling":
            return {"output": readable_text(labels, result)}
        case "text":
            return {"output": " ".join(labels[index] for index in result)}
    return _tagged(labels, result, example, field)


def _plain(head: HeadDesign, result: Any) -> Any:
    if head.kind == "triples":
        return choose_tags(result)
    return result["tag"].tolist() if head.by_token else result


class ConfigFamily(Family):
    texts = (1, 2)
    columns = {"text": f"text_a {TEXT_NAMES}"}

    def read_target(self, cell: Any, options: ReadOptions) -> None:
        """A table is read only to predict; labelled files go through the config's own reader."""

    def restore_target(self, stored: Any) -> Gold:
        return Gold(*stored)

    def load_tokenizer(self, folder: Path) -> ReaderTokenizer:
        return ReaderTokenizer.load(folder)

    def encode(self, preprocessor: Preprocessor, examples: list[Example], targets: bool) -> Encoded:
        readers = _readers(preprocessor)
        if preprocessor.max_length != readers.max_length:
            raise ConfigError(
                "A Wenxin model cuts texts at its fields' max_seq_len.\nFix: leave out --max-length."
            )
        rows = readers.rows(examples)
        return Encoded(examples, {**rows, **target_columns(readers.design, examples)} if targets else rows)

    def own_data(
        self, config: NetworkConfig, preprocessor: Preprocessor, data: Any, **options: Any
    ) -> TaskData:
        readers, encoding = _readers(preprocessor), options.pop("encoding", None)
        if options or not isinstance(data, str | os.PathLike | None):
            raise ConfigError(
                "A Wenxin model is scored on files that are laid out as its config's reader says.\n"
                "Fix: give only --data, a file or a folder, and if needed --encoding."
            )
        if data is not None:
            split = next(name for name in ("dev", "test", *readers.sections) if name in readers.sections)
            rows = readers.reader(split, os.fspath(existing_path(data)), encoding).stored
            return ReaderData(readers, {split: rows})
        found = {split: Store().find(key) for split, key in readers.entries.items()}
        stored = {split: open_entry(entries[0]) for split, entries in found.items() if entries}
        if not stored:
            raise ConfigError("This model's own data is not in the cache.\nFix: name a file with --data.")
        return ReaderData(readers, stored)

    def network(self, config: NetworkConfig) -> Network:
        return cast(Network, find(WenxinNetwork.kind, config.body.type)(config.body))

    def generate(
        self, ops: Ops, network: Any, batch: Batch, preprocessor: Preprocessor, decoding: Decoding
    ) -> list[Any]:
        design = _readers(preprocessor).design
        settings, end_id = design.settings, design.settings.get("end_id", END_ID)
        if "target_ids" in batch.rows and not settings.get("do_dec", True):
            return [[[]]] * len(batch)
        beams = decoding.beams if decoding.beams > 1 else settings["beam_size"]
        limit = decoding.max_new_tokens or settings["max_dec_len"]
        if design.ernie:
            room = room_for_target(settings, design.ernie.positions, batch.inputs.layout.lengths)
            limit = np.minimum(limit, room)
        rules = Rules(end_ids=(end_id,), beams=beams, length_penalty=settings.get("length_penalty"))
        texts = search(ops, network, batch.inputs, rules, limit=limit)
        return [[ids[ids != end_id].tolist()] for ids in texts]

    def read_out(
        self, encoded: Encoded, outputs: Sequence[Any], preprocessor: Preprocessor, decoding: Decoding
    ) -> list[Prediction]:
        """The key `outputs` holds each head's result as Wenxin's result file has it."""
        readers, predictions = _readers(preprocessor), []
        for example, results in zip(encoded.examples, outputs, strict=True):
            pairs = list(zip(readers.design.heads, results, strict=True))
            answers = {head.field: _answer(head, result, example, readers.first) for head, result in pairs}
            shown = {"fields": answers} if len(answers) > 1 else next(iter(answers.values()))
            predictions.append({**shown, "outputs": [_plain(head, result) for head, result in pairs]})
        return predictions

    def cells(self, prediction: Prediction, ranks: int) -> dict[str, Any]:
        """With several heads, each column's name starts with its field's."""
        if "relations" in prediction:
            return relation_cells(prediction)
        if "fields" not in prediction:
            return entity_cells(prediction) if "entities" in prediction else super().cells(prediction, ranks)
        return {
            f"{field}_{name}": cell
            for field, answer in prediction["fields"].items()
            for name, cell in self.cells(answer, ranks).items()
        }

    def scorer(self, task: TaskInfo, labels: Sequence[str]) -> Scorer:
        return SentaScorer(task) if METRIC_KEY in task.details else ConfigScorer(task)

    def loss_metrics(self, task: TaskInfo, loss: float) -> dict[str, float]:
        infilling = task.details["heads"][0]["kind"] == "infilling"
        return {PPL: math.exp(min(loss, _LARGEST_EXPONENT)), "loss": loss} if infilling else {"loss": loss}

    def needs_target(self, network: Network, example: Example) -> bool:
        return example.text_negative is None

    def baseline(self, data: TaskData) -> Baseline:
        heads, train = _readers(data.preprocessor).design.heads, data.splits["train"]
        if heads[0].writes_text:
            return Baseline("writes nothing", lambda _: {"outputs": [[]]})
        if heads[0].kind == "ranking":
            return Baseline("finds all texts equally alike", lambda _: {"outputs": [[0.5, 0.5]]})
        if heads[0].kind == "triples":
            return Baseline("finds nothing", lambda _: {"outputs": [[]]})
        usual = [int(train.count_ids(head.column, head.outputs).argmax()) for head in heads]

        def predict(example: Any) -> Prediction:
            results = zip(heads, usual, example.target.ids, strict=True)
            return {
                "outputs": [
                    [best] * len(ids) if head.by_token else np.arange(head.outputs) == best
                    for head, best, ids in results
                ]
            }

        return Baseline("always gives the commonest answer in train", predict)

    def findings(self, data: TaskData, baseline: Baseline | None) -> Findings:
        """Of several heads, the report shows the mistakes of the first."""
        readers = _readers(data.preprocessor)
        head, scored = readers.design.heads[0], [*data.splits.values()][:2][-1]
        family, kind = _KINDS[head.kind]

        def translate(example: Any, prediction: Prediction) -> tuple[Example, Prediction]:
            ids, target = example.target.ids[0] if example.target else (), None
            if head.kind == "triples":
                sides = token_tags(tag_grid(ids, head.outputs)), prediction["outputs"][0]
                gold, found = (placed_spans(head.labels, tags, example.text, readers.first) for tags in sides)
                return example._replace(target=gold), {"spans": found}
            if head.by_token:
                certain = np.array([(tag, 0, 0) for tag in ids], CHOICE)
                target = _tagged(head.labels, certain, example, readers.first)["tags"]
                example = _with_words(example, readers.first)[0]
            elif head.kind == "infilling":
                target = (example.target.text,)
            elif head.kind == "text":
                target = (_answer(head, ids[:-1], example, readers.first)["output"],)
            elif example.target:
                names = tuple(readers.labels[index] for index in ids)
                target = names if head.kind == "labels" else names[0]
            return example._replace(target=target), prediction.get("fields", {}).get(head.field, prediction)

        return (WrongOrders if scored.ranked else kind)(data, baseline).borrowed(family, translate)
