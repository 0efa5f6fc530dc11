"""What is made of an extractor's tags: predictions, the result file, scores and the report's mistakes."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, cast

from numpy.typing import NDArray

from wenxin_x.data.examples import Example
from wenxin_x.families.base import Prediction
from wenxin_x.families.findings import Findings
from wenxin_x.families.mistakes import excerpt
from wenxin_x.families.statistics import Overlap
from wenxin_x.families.tagging import WrongEntities
from wenxin_x.wenxin.extraction.fields import ROLES, OffsetTextReader
from wenxin_x.wenxin.extraction.tags import (
    INSIDE,
    OUTSIDE,
    Span,
    TokenTags,
    choose_tags,
    find_spans,
    pair_spans,
    predicate_of,
)
from wenxin_x.wenxin.fields import FieldReader


def relations(labels: Sequence[str], chances: NDArray[Any], text: str, field: FieldReader) -> Prediction:
    """A span's score is the mean probability of its tags, and a relation's the lower of its two."""
    pieces, found = cast(OffsetTextReader, field).pieces(text), []

    def entity(span: Span, role: str) -> dict[str, Any]:
        start, end = pieces[span.first].start, pieces[span.past - 1].end
        total = chances[span.first, span.tag] + chances[span.first + 1 : span.past, INSIDE].sum()
        score = float(total) / (span.past - span.first)
        return {"start": start, "end": end, "label": role, "text": text[start:end], "score": score}

    for pair in pair_spans(find_spans(choose_tags(chances)), [piece.start for piece in pieces]):
        # num_labels may exceed the map, and its spare ids stand for nothing.
        if predicate := predicate_of(labels[pair[0].tag]):
            ends = {role: entity(span, role) for role, span in zip(ROLES, pair, strict=True)}
            found.append({"label": predicate, "score": min(each["score"] for each in ends.values()), **ends})
    return {"relations": found}


def relation_cells(prediction: Prediction) -> dict[str, Any]:
    found = prediction["relations"]
    shown = (f"{each['subject']['text']} [{each['label']}] {each['object']['text']}" for each in found)
    return {"prediction": "; ".join(shown), "score": min((each["score"] for each in found), default=None)}


def result_item(text: str, prediction: Prediction) -> str:
    """Return one row of the result file, which has the layout of the training data."""
    triples = [
        {"predicate": each["label"], **{role: [each[role]["start"], each[role]["end"]] for role in ROLES}}
        for each in prediction["relations"]
    ]
    return json.dumps([{"text": text, "spo_list": triples}], indent=1, ensure_ascii=False)


def as_array(items: Iterable[str]) -> Iterator[str]:
    """Yield what `json.dumps` would give for one or more items with an indent of 1, without holding all."""
    for number, item in enumerate(items):
        yield (",\n " if number else "[\n ") + item.replace("\n", "\n ")
    yield "\n]"


def token_overlap(rows: Iterable[tuple[TokenTags, TokenTags]]) -> Overlap:
    """A token counts where O is off, and is correct only if all its tags are."""
    tokens = Overlap()
    for row in rows:
        gold, predicted = (
            [(place, *tags) for place, tags in enumerate(side) if OUTSIDE not in tags] for side in row
        )
        tokens.add(gold, predicted)
    return tokens


def named_spans(labels: Sequence[str], tags: TokenTags) -> set[tuple[int, int, str]]:
    return {(first, past, labels[tag].removeprefix("B-")) for first, past, tag in find_spans(tags)}


def placed_spans(
    labels: Sequence[str], tags: TokenTags, text: str, field: FieldReader
) -> set[tuple[int, int, str]]:
    """As `named_spans`, but in characters."""
    pieces = cast(OffsetTextReader, field).pieces(text)
    return {(pieces[a].start, pieces[b - 1].end, name) for a, b, name in named_spans(labels, tags)}


class WrongSpans(Findings):
    """The example's target and the prediction's `spans` are both `placed_spans`."""

    kind = "spans"
    wording = WrongEntities.wording

    def _add(self, example: Example, prediction: Mapping[str, Any]) -> None:
        expected, predicted = cast(Any, example.target), prediction["spans"]
        self._counts.add(
            *([name for *_, name in side] for side in (expected, predicted, expected & predicted))
        )
        self._confuse((name, name) for *_, name in sorted(expected & predicted))
        wrong = sorted(expected ^ predicted)
        for place in dict.fromkeys(span[:2] for span in wrong):
            sides = (
                [span[2] for span in wrong if span[:2] == place and span in side]
                for side in (expected, predicted)
            )
            self._confuse(zip_longest(*sides))
        if wrong:
            missed, extra = (
                [f"{example.text[a:b]} ({name})" for a, b, name in wrong if (a, b, name) in side]
                for side in (expected, predicted)
            )
            texts = [excerpt(example.text, mark=wrong[0][:2])]
            self._mistakes.add(example, len(wrong), texts=texts, expected=missed, predicted=extra)
