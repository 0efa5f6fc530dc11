"""Reading comprehension. Each row is the question and one window of the passage."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from wenxin_x.data.encoders.arrays import Numbers, TokenPlaces, cut, never_empty, ranges, slices, windows
from wenxin_x.data.examples import Answer, Example
from wenxin_x.data.rows import Column
from wenxin_x.data.tokenizers.base import Spans, Tokenizer


def encode_reading(
    tokenizer: Tokenizer, examples: Sequence[Example], limit: int | None, step: int, *, targets: bool
) -> dict[str, Column]:
    template = tokenizer.pair
    # Questions share passages, so each distinct one is tokenised once.
    distinct: dict[str, int] = {}
    passage = np.array([distinct.setdefault(item.text, len(distinct)) for item in examples], np.int64)
    tokens = tokenizer.spans(list(distinct))
    passage_lengths = tokens.ids.lengths[passage]

    # Never empty, so that position 0 is outside the passage and can stand for "no answer".
    questions = never_empty(tokenizer.ids([item.text_pair or "" for item in examples]), tokenizer.unk_id)
    asked, room = questions.lengths, passage_lengths
    if limit is not None:
        available = limit - template.size
        # A long question is cut only as far as the passage needs, and always leaves room for one step.
        reserved = np.minimum(passage_lengths, max(step, available - available // 2))
        asked = np.minimum(asked, available - reserved)
        room = available - asked

    example, first, lengths = windows(passage_lengths, room, step)
    starts = tokens.ids.offsets[passage[example]] + first
    source = ranges(starts, lengths)
    places = TokenPlaces(template, [asked[example], lengths])
    input_ids = places.ids(cut(questions, asked)[example], slices(tokens.ids.values, starts, lengths))

    columns: dict[str, Column] = {"example": example, "input_ids": input_ids}
    if tokenizer.gives_type_ids or not tokenizer.pretrained:
        columns["token_type_ids"] = places.type_ids()
    columns["input_length"] = (input_ids.lengths + (questions.lengths - asked)[example]).astype(np.int32)
    columns["token_start"] = places.along_last_text(tokens.start.values[source], -1)
    columns["token_end"] = places.along_last_text(tokens.end.values[source], -1)
    if targets:
        spans = [_answer_tokens(item, tokens, number) for item, number in zip(examples, passage, strict=True)]
        begin, end = np.array(spans, np.int64).reshape(-1, 2)[example].T
        whole = (begin >= first) & (end < first + lengths)
        shift: Numbers = len(template.specials[0]) + asked[example] + len(template.specials[1]) - first
        columns["start_position"] = np.where(whole, begin + shift, 0).astype(np.int32)
        columns["end_position"] = np.where(whole, end + shift, 0).astype(np.int32)
    return columns


def located_answer(example: Example) -> Answer | None:
    """Return the first answer whose offset really points at its text."""
    for answer in cast(Sequence[Answer], example.target or ()):
        if answer.start >= 0 and answer.text and example.text.startswith(answer.text, answer.start):
            return answer
    return None


def _answer_tokens(example: Example, tokens: Spans, passage: int) -> tuple[int, int]:
    """Return the first and the last token that overlap the answer, or (-1, -1)."""
    answer = located_answer(example)
    if answer is None:
        return -1, -1
    start = answer.start + len(answer.text) - len(answer.text.lstrip())
    end = answer.start + len(answer.text.rstrip())
    overlapping = np.flatnonzero((tokens.end.row(passage) > start) & (tokens.start.row(passage) < end))
    return (int(overlapping[0]), int(overlapping[-1])) if len(overlapping) else (-1, -1)
