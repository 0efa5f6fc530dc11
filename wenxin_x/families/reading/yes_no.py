"""Yes-or-no questions. Their passage starts with a line of choices, at one of which the model points.

So the network is the span finder as it stands, and exports as any other does.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from wenxin_x.data.examples import Answer, Example
from wenxin_x.data.rows import Rows, take_rows

CHOICES = "选项： 是 否 视情况\n"  # part of what models were trained on
VERDICTS = {"Yes": CHOICES.index("是"), "No": CHOICES.index("否"), "Depends": CHOICES.index("视")}


class JudgedAnswer(NamedTuple):
    """An `Answer`, and which of `VERDICTS` it amounts to."""

    text: str
    start: int
    verdict: str


def given_verdicts(record: Mapping[str, Any]) -> dict[str, str]:
    """Return the verdict of each answer that has one, from a record in DuReader's layout."""
    pairs = zip(record["answers"], record.get("yesno_answers") or (), strict=False)
    return {text: verdict for text, verdict in pairs if verdict in VERDICTS}


def with_choices(example: Example, verdicts: Mapping[str, str]) -> Example:
    answers: list[Any] = []
    for text, start in cast(Sequence[Answer], example.target or ()):
        moved = Answer(text, start + len(CHOICES) if start >= 0 else start)
        answers.append(JudgedAnswer(*moved, verdicts[text]) if text in verdicts else moved)
    return example._replace(text=CHOICES + example.text, target=tuple(answers) or None)


def passage_start(example: Example) -> int:
    return len(CHOICES) if example.text.startswith(CHOICES) else 0


def verdicts_of(example: Example) -> list[str]:
    answers = cast(Sequence[object], example.target or ())
    return [answer.verdict for answer in answers if isinstance(answer, JudgedAnswer)]


def _choice_tokens(rows: Rows, row: int) -> dict[str, int]:
    """Return the token of each choice that the row holds."""
    starts, ends = rows["token_start"].row(row), rows["token_end"].row(row)
    found = {name: np.flatnonzero((starts <= place) & (place < ends)) for name, place in VERDICTS.items()}
    return {name: int(tokens[0]) for name, tokens in found.items() if len(tokens)}


def with_verdict_rows(examples: Sequence[Example], rows: Rows) -> Rows:
    """Repeat a judged question's first window, with its commonest verdict as the answer."""
    tokens = {}
    for number, example in enumerate(examples):
        if verdicts := verdicts_of(example):
            row = int(np.searchsorted(rows["example"], number))
            if token := _choice_tokens(rows, row).get(Counter(verdicts).most_common(1)[0][0]):
                tokens[row] = token
    if not tokens:
        return rows
    order = np.sort(np.concatenate([np.arange(len(rows["example"])), list(tokens)]))
    repeated = take_rows(rows, order)
    for column in ("start_position", "end_position"):
        repeated[column][np.searchsorted(order, list(tokens))] = list(tokens.values())
    return repeated


def read_verdict(logits: NDArray[Any], rows: Rows, row: int) -> str:
    """`logits` are those of `row`, the question's first window."""
    tokens = _choice_tokens(rows, row)
    return max(tokens, key=lambda name: logits[tokens[name]].sum(), default="Depends")
