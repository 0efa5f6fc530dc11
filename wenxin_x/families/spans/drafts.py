"""Gathers what an example's windows found into a draft: a prediction before any threshold is applied."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from wenxin_x.data.examples import Example
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.rows import Rows
from wenxin_x.families.base import Prediction
from wenxin_x.families.spans.network import LEAST_SCORE, RowFinds

_Place: TypeAlias = tuple[int, int, int]  # an entity's start and end in the text, and its type


class _Windows:
    """A span that several windows hold is judged by the one that shows most around it.

    So the part of an entity that a window's edge cut off is not taken for an entity.
    """

    def __init__(self, lengths: Sequence[int], preprocessor: Preprocessor) -> None:
        template = preprocessor.tokenizer.single
        self._step, self._specials = preprocessor.step, len(template.specials[0])
        self._lengths = [length - template.size for length in lengths]

    def judges(self, window: int, first: int, last: int) -> bool:
        """`first` and `last` count tokens in that window's row."""
        if len(self._lengths) == 1:
            return True
        first, last = (each - self._specials + window * self._step for each in (first, last))

        def context(other: int) -> int:
            start = other * self._step
            return min(first - start, start + self._lengths[other] - 1 - last)

        earliest = max(0, (last - self._lengths[0]) // self._step)
        return window == max(range(earliest, min(first // self._step + 1, len(self._lengths))), key=context)


def draft(
    example: Example, windows: range, outputs: Sequence[Any], rows: Rows, preprocessor: Preprocessor
) -> Prediction:
    """A relation's score is the product of its own probability and its two entities' scores."""
    names = (*preprocessor.labels, "")
    layout = _Windows([len(rows["input_ids"].row(row)) for row in windows], preprocessor)
    entities: dict[_Place, Prediction] = {}
    links: list[tuple[_Place, _Place, int, float]] = []
    for window, row in enumerate(windows):
        finds: RowFinds = outputs[row]
        starts, ends = rows["token_start"].row(row).tolist(), rows["token_end"].row(row).tolist()
        places = [(starts[first], ends[last], kind) for first, last, kind, _ in finds.entities]
        for (first, last, _, score), (start, end, kind) in zip(finds.entities, places, strict=True):
            if layout.judges(window, first, last):
                found = {"start": start, "end": end, "label": names[kind], "text": example.text[start:end]}
                entities[start, end, kind] = found | {"score": score}
        for subject, other, label, score in finds.relations or ():
            edges = finds.entities[subject][:2] + finds.entities[other][:2]
            if layout.judges(window, min(edges), max(edges)):
                links.append((places[subject], places[other], label, score))

    in_order = [entities[place] for place in sorted(entities)]
    if finds.relations is None:
        return {"entities": in_order}
    relations = []
    for subject_at, object_at, label, score in sorted(links):
        one, another = entities.get(subject_at), entities.get(object_at)
        if one and another and not (score := score * one["score"] * another["score"]) < LEAST_SCORE:
            relations.append({"label": names[label], "score": score, "subject": one, "object": another})
    return {"entities": in_order, "relations": _once_each(relations) if finds.by_string else relations}


def _once_each(relations: list[Prediction]) -> list[Prediction]:
    """Strings alone do not teach which occurrence is meant, so the best stands for them all."""

    def strings(relation: Prediction) -> tuple[str, ...]:
        ends = relation["subject"], relation["object"]
        return relation["label"], *(end[part] for end in ends for part in ("text", "label"))

    best = {strings(each): each for each in sorted(relations, key=lambda each: each["score"])}
    return [each for each in relations if best[strings(each)] is each]
