"""Decides for a whole file whether its offsets count an emoji as one or as two.

Chinese has no edges of words to go by, so most of its rows fit both ways. They follow the rows that do not.
"""

from collections import Counter
from collections.abc import Callable
from itertools import islice
from typing import Any

from wenxin_x.data.corrections import mark_corrected
from wenxin_x.data.examples import Rejected
from wenxin_x.data.formats.options import Notes, Rows
from wenxin_x.data.formats.values import RowFault
from wenxin_x.data.layouts.offsets import UTF_16
from wenxin_x.data.layouts.spans import Span, Written, fitting_countings

_ROWS_AHEAD = 20_000  # held in memory while a row waits for the others' evidence
_DOUBT = (
    "rows read with an emoji as one character, whose entities are shifted if the tool counts it as two "
    '(quote each span as "text" to settle it)'
)


def counted_alike(
    rows: Rows,
    spans_in: Callable[[tuple[Any, ...]], list[Written]],
    notes: Notes,
    recounted: Callable[[Any, list[Span]], Any],
) -> Rows:
    """`spans_in` gives a row's spans of characters. `recounted` gives its label with those spans moved."""
    votes: Counter[str] = Counter()

    def judged(row: Any) -> dict[str, list[Span]]:
        if isinstance(row, Rejected):
            return {}
        text = row[1][0]
        if not isinstance(text, str) or text.isascii() or max(text) <= "\uffff":
            return {}
        try:
            fits = fitting_countings(spans_in(row[1]), text)
        except RowFault:  # reported when the row is read
            return {}
        votes.update([*fits] if len(fits) == 1 else [])
        return fits

    rows = iter(rows)
    for first in rows:
        held = [(first, judged(first))]
        if len(held[0][1]) > 1:
            held += [(row, judged(row)) for row in islice(rows, _ROWS_AHEAD)]
        for row, fits in held:
            if len(fits) > 1 and not isinstance(row, Rejected):
                # A clear majority, so that a few slips of the hand do not decide.
                winner = next((name for name in votes if 3 * votes[name] > 2 * votes.total()), None)
                if winner is None:
                    notes[_DOUBT] += 1
                elif winner == UTF_16:
                    mark_corrected()
                    notes[f"rows whose offsets were found to count {UTF_16}"] += 1
                    yield row[0], (*row[1][:3], recounted(row[1][3], fits[UTF_16]), *row[1][4:])
                    continue
            yield row
