"""Per-label scores and the confusion matrix, arranged to stay readable with any number of labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from wenxin_x.families.statistics import Overlap

MOST_LABELS = 20  # that a matrix shows one by one
MOST_ROWS = 500  # in the table of labels
_PAIRS = 15


class Heading(NamedTuple):
    text: str
    is_label: bool = True


class Cell(NamedTuple):
    times: int
    share: float  # of its row
    right: bool


class LabelRow(NamedTuple):
    name: str
    counts: Overlap
    taken_for: tuple[Heading, int] | None


class Confusion:
    def __init__(self, findings: Mapping[str, Any], meanings: Mapping[str, str]) -> None:
        self._counts = {label: Overlap(**counts) for label, counts in findings["labels"].items()}
        self._cells: Sequence[tuple[str | None, str | None, int]] = findings["confusion"]
        self._wrong = sorted((cell for cell in self._cells if cell[0] != cell[1]), key=lambda cell: -cell[2])
        self._meanings = meanings
        self.labels = len(self._counts)
        self.unlisted = max(self.labels - MOST_ROWS, 0)
        self.crowded = self.labels > MOST_LABELS

    def name(self, label: str) -> str:
        meaning = self._meanings.get(label, label)
        return label if meaning == label else f"{label} ({meaning})"

    def _heading(self, label: str | None) -> Heading:
        return Heading("nothing", is_label=False) if label is None else Heading(self.name(label))

    def rows(self) -> list[LabelRow]:
        """In the labels' own order if they are few, and otherwise those with the most mistakes first."""
        # Reversed, so that the commonest of a label's mistakes is the one that stays.
        taken_for = {expected: (self._heading(other), count) for expected, other, count in self._wrong[::-1]}
        return [
            LabelRow(self.name(label), self._counts[label], taken_for.get(label))
            for label in (self._most_mistaken()[:MOST_ROWS] if self.crowded else self._counts)
        ]

    def _most_mistaken(self) -> list[str]:
        def mistakes(label: str) -> int:
            counts = self._counts[label]
            return counts.gold + counts.predicted - 2 * counts.correct

        return sorted(self._counts, key=mistakes, reverse=True)

    def pairs(self) -> list[tuple[Heading, Heading, int, float | None]]:
        """The commonest confusions, each with its share of the expected label's examples."""
        return [
            (
                self._heading(expected),
                self._heading(predicted),
                count,
                None if expected is None else count / self._counts[expected].gold,
            )
            for expected, predicted, count in self._wrong[:_PAIRS]
        ]

    def matrix(self) -> tuple[list[Heading], list[list[Cell]]]:
        """Of many labels, those in the commonest confusions get a line each, and the rest share one."""
        shown = list(self._counts)
        if self.crowded:
            confused = (label for cell in self._wrong for label in cell[:2] if label is not None)
            shown = list(dict.fromkeys([*confused, *shown]))[:MOST_LABELS]
        headings = list(map(self._heading, shown))
        places: dict[str | None, int] = {label: place for place, label in enumerate(shown)}
        others = len(shown) if self.crowded else None
        if self.crowded:
            headings.append(Heading(f"{self.labels - len(shown):,} others", is_label=False))
        if any(None in cell[:2] for cell in self._cells):
            places[None] = len(headings)
            headings.append(self._heading(None))
        counts: Counter[tuple[int | None, int | None]] = Counter()
        for expected, predicted, count in self._cells:
            row, column = places.get(expected, others), places.get(predicted, others)
            # Where the others meet, only their mistakes count: one cell cannot be both right and wrong.
            counts[row, column] += 0 if expected == predicted and row == others else count
        lines = [[counts[row, column] for column in range(len(headings))] for row in range(len(headings))]
        return headings, [
            [
                Cell(count, count / (sum(line) or 1), row == column != others)
                for column, count in enumerate(line)
            ]
            for row, line in enumerate(lines)
        ]
