"""Turns rows of a passage, a question and its answers into examples, with every offset checked."""

from collections.abc import Iterator, Mapping
from typing import Any

from wenxin_x.data.corrections import mark_corrected
from wenxin_x.data.examples import Answer, Example, Rejected
from wenxin_x.data.formats.options import Notes, ReadOptions, Rows, shown
from wenxin_x.data.formats.values import RowFault, as_id, as_list, as_text, checked_text
from wenxin_x.data.layouts.base import nested
from wenxin_x.data.layouts.offsets import whole_number


def question_examples(
    rows: Rows, options: ReadOptions, file: str, notes: Notes
) -> Iterator[Example | Rejected]:
    for row in rows:
        if isinstance(row, Rejected):
            yield row
            continue
        line, (passage, question, _, given, key, starts) = row
        try:
            passage = checked_text(passage, "passage", options, file, line)
            question = checked_text(question, "question", options, file, line)
            if given is None and options.needs_labels:
                raise RowFault("the answers are missing", "add them; an empty list marks it unanswerable.")
            answers = None if given is None else _placed(_answers(given, starts), passage, options, notes)
            yield Example(passage, answers, question, file, line, as_id(key))
        except RowFault as fault:
            rejected = fault.at(file, line)
            yield rejected if key is None else rejected._replace(reason=f"question {key}: {fault.reason}")


def _answers(given: Any, starts: Any) -> list[Answer]:
    """Read SQuAD's list of objects, Hugging Face's object of lists, or texts with offsets beside them."""
    if isinstance(given, str) and given.startswith(
        ('{"text"', "{'text'", '{"answer_start"', "{'answer_start'")
    ):
        mark_corrected()
        given = nested(given)
    if isinstance(given, Mapping):
        if "text" not in given:  # or it would pass for unanswerable
            raise RowFault(f"the answers {shown(given)} have no text", 'give them "text" and "answer_start".')
        given, starts = given["text"], given.get("answer_start")
    # In a cell, "[1]" may be the answer itself; only quoted items make it a written-out list.
    is_plain = isinstance(given, str) and given[:2] not in ("['", '["', "[{", "[]")
    items = None if is_plain else as_list(given)
    if items is None:
        items = [given] if as_text(given, "answer") else []
    offsets = as_list(starts) or [starts]
    answers = []
    for position, item in enumerate(items):
        start = offsets[position] if position < len(offsets) else None
        if isinstance(item, Mapping):
            start = item.get("answer_start")
            item = item.get("text")
        text, offset = as_text(item, "answer"), as_text(start, "answer_start")
        try:
            answers.append(Answer(text, _offset(offset)))
        except ValueError:
            raise RowFault(f"answer_start is {shown(offset)}", "make it a whole number.") from None
    if answers and not any(answer.text.strip() for answer in answers):
        raise RowFault("the answer is empty", "fill it in; an empty list marks the question unanswerable.")
    return [answer for answer in answers if answer.text.strip()]


def _offset(text: str) -> int:
    try:
        return int(text.removesuffix(".0") or -1)
    except ValueError:
        return whole_number(text)


def _placed(answers: list[Answer], passage: str, options: ReadOptions, notes: Notes) -> tuple[Answer, ...]:
    """Return the answers with offsets that hold, then those that can only be scored by their text."""
    placed, lost = [], []
    for answer in answers:
        text, start = answer
        if start >= 0 and passage.startswith(text, start):
            placed.append(answer)
        elif start < 0 and passage.count(text) == 1:  # no offset was given, and only one can be meant
            placed.append(Answer(text, passage.index(text)))
            notes["missing answer offsets filled in"] += 1
        elif options.repair_answers and text in passage:
            placed.append(Answer(text, _nearest(text, passage, start)))
            notes["answer offsets repaired"] += 1
        else:
            lost.append(answer)
    if lost and options.purpose == "train" and not (placed and options.repair_answers):
        raise _misplaced(lost[0], passage, options)
    if lost:
        notes["answers not at their offset, scored by text"] += len(lost)
    return (*placed, *(Answer(answer.text, -1) for answer in lost))


def _nearest(text: str, passage: str, start: int) -> int:
    start = max(start, 0)
    before, after = passage.rfind(text, 0, start + len(text)), passage.find(text, start)
    return min((place for place in (before, after) if place >= 0), key=lambda place: abs(place - start))


def _misplaced(answer: Answer, passage: str, options: ReadOptions) -> RowFault:
    text, start = answer
    if text not in passage:
        reason, fix = f"the answer {shown(text)} is not in the passage", "copy it from the passage exactly."
    else:
        there = shown(passage[start : start + len(text)])
        where = (
            "has no offset and occurs more than once" if start < 0 else f"is not at {start}, where {there} is"
        )
        reason = f"the answer {shown(text)} {where}"
        fix = "correct answer_start, or take the nearest match with --repair-answers (repair_answers=True)."
    return RowFault(reason, fix, expected="answers" in options.known_faults)
