"""What a row of the table asks for. A suggestion that nobody touched asks for nothing."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from wenxin_x.data.encoders.labels import labels_of
from wenxin_x.data.examples import Example, Target
from wenxin_x.data.formats.values import RowFault
from wenxin_x.data.relabelling.cells import Action, Cell, LabelReader, as_cell
from wenxin_x.data.relabelling.table import TableRow, cell_digest
from wenxin_x.data.rules import DataRules
from wenxin_x.data.spellings import spelling_key


class Wish(NamedTuple):
    place: str
    row: int | None
    text: str  # a digest
    was: str | None  # the digest of the label that the person saw, if that is known
    words: tuple[int, ...]
    wanted: tuple[str, ...] | Action
    is_stated: bool = True  # otherwise it is just a row's label, which need not have been looked at

    def saw(self, example: Example, rules: DataRules) -> bool:
        """Whether the example still has the label that the table showed."""
        labels = labels_of(example)
        if max(self.words, default=-1) >= len(labels):
            return False
        return self.was in (None, cell_digest(as_cell([labels[at] for at in self.words] or labels, rules)))

    def target_for(self, example: Example, rules: DataRules) -> Target:
        """Return None to drop the example, and its own target if the wish changes nothing."""
        if isinstance(self.wanted, Action):
            return None if self.wanted is Action.DROP else example.target
        old, new = labels_of(example), self.wanted
        if rules.has_words and len(new) != len(old):
            if len(new) != len(self.words) or max(self.words, default=0) >= len(old):
                shown = f"each of the {len(self.words)} words in `words`, or for " * bool(self.words)
                raise RowFault(f"there are {len(new)} tags", f"give one for {shown}all {len(old)} words.")
            tags = dict(zip(self.words, new, strict=True))
            new = tuple(tags.get(at, tag) for at, tag in enumerate(old))
        if _meaning(new, rules) == _meaning(old, rules):
            return example.target
        return new[0] if rules.one_label else new


def _meaning(labels: Sequence[str], rules: DataRules) -> list[str]:
    keys = [spelling_key(label, tags=rules.has_words) for label in labels]
    return keys if rules.has_words else sorted(keys)


def wish_of(row: TableRow, reader: LabelReader, rules: DataRules) -> Wish | None:
    """The `correction` cell decides. If it is empty, an edit of `label` or `suggested` does."""
    key, correction = row.key, row.correction or Cell()
    label, suggested = row.label, row.suggested
    edited = []
    if key:
        as_written = _as_written(label, key.label, reader), _as_written(suggested, key.suggested, reader)
        edited = [cell for cell, old in zip((label, suggested), as_written, strict=True) if not old]
        suggested = as_written[1] or suggested

    def read(cell: Cell) -> tuple[str, ...] | Action:
        action = reader.action(cell)
        if action is not Action.ACCEPT:
            return action or reader.labels(cell)
        if not suggested.text or reader.action(suggested):
            raise RowFault("there is no suggestion to accept", "write the label itself.")
        return reader.labels(suggested)

    cells = [cell for cell in ([correction] if correction.text else edited) if cell.text]
    if len(wanted := set(map(read, cells))) > 1:
        raise RowFault("`label` and `suggested` were both edited", "write the right one in `correction`.")
    if wanted and key:
        return Wish(row.place, row.row, key.text, key.label, key.words, wanted.pop())
    if wanted:
        was = None
        with suppress(RowFault):  # the data has that label no longer, or not any row with it
            was = cell_digest(as_cell(reader.labels(label), rules)) if label.text else None
        return Wish(row.place, row.row, row.text, was, (), wanted.pop())
    if not key and label.text and (row.correction is None or not suggested.text):
        return Wish(row.place, row.row, row.text, None, (), read(label), is_stated=False)
    return None


def _as_written(cell: Cell, digest: str, reader: LabelReader) -> Cell | None:
    """Undo what a spreadsheet did to the cell. None means that a person edited it."""
    if cell_digest(cell.text) == digest:
        return Cell(cell.text, True)
    return next((Cell(each, True) for each in reader.origins(cell) if cell_digest(each) == digest), None)
