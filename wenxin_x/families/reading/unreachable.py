"""Gold answers that the rows cannot represent, and so no model can learn or predict."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from wenxin_x.data.examples import Answer, Example
from wenxin_x.data.rows import Encoded
from wenxin_x.families.reading.encoding import located_answer
from wenxin_x.families.reading.yes_no import passage_start


def _answered_rows(encoded: Encoded) -> list[int]:
    """Return the rows that point at an answer, and not at a yes or a no."""
    examples, rows = encoded
    return [
        row
        for row in np.flatnonzero(rows["start_position"] > 0).tolist()
        if rows["token_end"].row(row)[rows["end_position"][row]]
        > passage_start(examples[rows["example"][row]])
    ]


def answers_in_no_window(encoded: Encoded) -> list[Example]:
    examples, rows = encoded
    found = set(rows["example"][_answered_rows(encoded)].tolist())
    return [item for number, item in enumerate(examples) if number not in found and located_answer(item)]


def answers_not_in_passage(examples: Sequence[Example]) -> list[Example]:
    def is_absent(example: Example) -> bool:
        answers = cast(Sequence[Answer], example.target)
        return bool(answers) and not any(answer.text in example.text for answer in answers)

    return list(filter(is_absent, examples))


def answers_inside_tokens(encoded: Encoded) -> list[Example]:
    """Return those whose answer starts or ends inside a token, so that no span matches it exactly."""
    examples, rows = encoded
    cut = {}
    for row in _answered_rows(encoded):
        number = rows["example"][row]
        example = examples[number]
        start = rows["token_start"].row(row)[rows["start_position"][row]]
        end = rows["token_end"].row(row)[rows["end_position"][row]]
        answer = located_answer(example)
        if answer and example.text[start:end].strip() != answer.text.strip():
            cut[number] = example
    return list(cut.values())
