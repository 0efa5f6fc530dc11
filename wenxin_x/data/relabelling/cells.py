"""Labels as the cells of a table, and back again, after a person and a spreadsheet have been at them."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from wenxin_x._support.suggest import listed, nearest_name
from wenxin_x.data.formats.options import shown
from wenxin_x.data.formats.printed import printed_value
from wenxin_x.data.formats.values import FORMULA, RowFault
from wenxin_x.data.relabelling.rewriting import may_become
from wenxin_x.data.rules import DataRules
from wenxin_x.data.spellings import Spellings

NO_LABELS = "(none)"
_LABELS_LISTED = 12
_BETWEEN_LABELS = re.compile("[,;|，；、]")


class Action(Enum):
    """The brackets keep these apart from any label. Where no label has the name, they may be left out."""

    ACCEPT = "(accept)"
    KEEP = "(keep)"
    DROP = "(drop)"


_ACTIONS = {
    **dict.fromkeys(("accept", "接受", "采纳"), Action.ACCEPT),
    **dict.fromkeys(("keep", "保留"), Action.KEEP),
    **dict.fromkeys(("drop", "delete", "remove", "删除"), Action.DROP),
}


class Cell(NamedTuple):
    text: str = ""
    is_verbatim: bool = False  # its file stores it as text, so no spreadsheet took it for a number


def tidied(text: str) -> str:
    """Without the changes of spacing that saving makes, or the apostrophe that guards a formula."""
    return " ".join((text[1:] if text[:1] == "'" and FORMULA.match(text, 1) else text).split())


def as_cell(labels: Sequence[str], rules: DataRules) -> str:
    if rules.one_label:
        return labels[0]
    if any(re.search(r"\s" if rules.has_words else _BETWEEN_LABELS, label) for label in labels):
        return json.dumps(list(labels), ensure_ascii=False)
    # Without the space, a spreadsheet would read 1,234 as one number.
    return " ".join(labels) if rules.has_words else ", ".join(sorted(labels)) or NO_LABELS


class LabelReader:
    def __init__(self, rules: DataRules, found: Counter[str], declared: Sequence[str]) -> None:
        self._rules, self._labels = rules, dict.fromkeys([*declared, *found])
        self._spellings = Spellings.commonest(found, tags=rules.has_words, apart=declared)
        self._rewritten: dict[str, list[str]] = {}

    def action(self, cell: Cell) -> Action | None:
        word = unicodedata.normalize("NFKC", cell.text).casefold()
        if word.startswith("(") and word.endswith(")"):
            return _ACTIONS.get(word[1:-1].strip())
        return None if self._spelt(cell.text) else _ACTIONS.get(word)

    def origins(self, cell: Cell) -> list[str]:
        """Return the labels that a spreadsheet may have turned into this cell."""
        if cell.text not in self._rewritten:
            self._rewritten[cell.text] = [
                each for each in self._labels if may_become(tidied(each), cell.text)
            ]
        return [] if cell.is_verbatim and self._spelt(cell.text) else self._rewritten[cell.text]

    def labels(self, cell: Cell) -> tuple[str, ...]:
        """Raises `RowFault` for a label that the data lacks, or that cannot be told from another."""
        rules = self._rules
        if not self._spelt(cell.text) and isinstance(items := printed_value(cell.text), list):
            parts = [Cell(tidied(str(item)), True) for item in items]
        elif rules.one_label or self._spelt(cell.text):
            parts = [cell]
        elif rules.has_words:
            parts = [Cell(part, cell.is_verbatim or " " in cell.text) for part in cell.text.split()]
        elif cell.text.casefold() in (NO_LABELS, NO_LABELS[1:-1]):
            parts = []
        else:
            pieces = list(filter(None, map(str.strip, _BETWEEN_LABELS.split(cell.text))))
            parts = [Cell(piece, cell.is_verbatim or len(pieces) > 1) for piece in pieces]
        if rules.one_label and len(parts) != 1:
            raise RowFault(f"{shown(cell.text)} is not one label", "give each row one.")
        labels = tuple(map(self._label, parts))
        return labels if rules.has_words else tuple(dict.fromkeys(labels))

    def _spelt(self, text: str) -> str | None:
        return text if text in self._labels else self._spellings.others([text]).get(text)

    def _label(self, cell: Cell) -> str:
        meant = list(filter(None, [self._spelt(cell.text), *self.origins(cell)]))
        usual = self._spellings.others(meant)
        meant = list(dict.fromkeys(usual.get(label, label) for label in meant))
        if len(meant) == 1:
            return meant[0]
        if meant:
            raise RowFault(
                f"{shown(cell.text)} could be {' or '.join(map(shown, meant))}, as a spreadsheet saves them",
                f"write the label as a list, such as {json.dumps(meant[:1], ensure_ascii=False)}, or keep "
                "the table as .xlsx.",
            )
        known = list(self._spellings.labels)
        nearest = nearest_name(cell.text, [*known, "accept", "keep", "drop"])
        raise RowFault(
            f"the data has no label {shown(cell.text)}"
            + (f" (did you mean {nearest!r}?)" if nearest else ""),
            f"write {', '.join(each.value for each in Action)}, or one of {listed(known, _LABELS_LISTED)}. "
            "To bring in a new label, list them all with --labels.",
        )
