"""Suspects as JSON, and as a table with a column for a person to fill in."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from wenxin_x.data.encoders.labels import labels_in, labels_of
from wenxin_x.data.examples import Example
from wenxin_x.data.relabelling.cells import Action, as_cell
from wenxin_x.data.relabelling.matching import Decision
from wenxin_x.data.relabelling.table import SHEET, Key, cell_digest, text_digest
from wenxin_x.data.rules import DataRules
from wenxin_x.families.tagging.encoding import words_of
from wenxin_x.inference.workbook import CELL_LENGTH, Form, write_workbook
from wenxin_x.inference.writers import write_csv, write_json_lines, write_tsv

_WIDTHS = {"row": 8, "line": 8, "text": 70, "text_pair": 70, "score": 10}
_LONGEST_TEXT = CELL_LENGTH // 2 - 1  # a character may take two of a cell's units. The key has the whole.


class Suspect(NamedTuple):
    row: int
    example: Example  # as the file has it
    suggested: tuple[str, ...] | None = None
    score: float | None = None
    earlier: Decision | None = None  # in place of those two, for a row that was corrected before

    def correction(self) -> Sequence[str] | Action | None:
        if self.earlier is None:
            return None
        if self.earlier.target is None:
            return Action.DROP
        return Action.KEEP if self.earlier.target == self.example.target else labels_in(self.earlier.target)


class Listing:
    def __init__(self, rules: DataRules, labels: Sequence[str], *, paired: bool, names_files: bool) -> None:
        self._rules, self._labels = rules, labels
        optional = {"file": names_files, "text_pair": paired, "words": rules.has_words}
        names = ("row", "file", "line", "text", "text_pair", "words", "label", "suggested", "score")
        self._names = [name for name in names if optional.get(name, True)]

    def record(self, suspect: Suspect) -> dict[str, Any]:
        def plain(labels: Sequence[str] | None) -> Any:
            return None if labels is None else labels[0] if self._rules.one_label else list(labels)

        example, correction = suspect.example, suspect.correction()
        fields = example._asdict() | {"row": suspect.row, "words": words_of(example), "score": suspect.score}
        fields |= {"label": plain(labels_of(example)), "suggested": plain(suspect.suggested)}
        record = {name: fields[name] for name in self._names}
        if correction is not None:
            record["correction"] = correction.value if isinstance(correction, Action) else plain(correction)
        return record

    def _cells(self, suspect: Suspect) -> list[Any]:
        """In tagging, the cells show only the words whose tags are disputed."""
        given, suggested, rules = labels_of(suspect.example), suspect.suggested, self._rules
        record, words = self.record(suspect), tuple[int, ...]()
        if rules.has_words and suggested:
            words = tuple(at for at, tag in enumerate(given) if tag != suggested[at])

        def cell(labels: Sequence[str] | Action | None) -> str:
            if labels is None or isinstance(labels, Action):
                return labels.value if labels else ""
            return as_cell([labels[at] for at in words] or labels, rules)

        label, suggestion = cell(given), cell(suggested)
        text = text_digest(suspect.example.text, suspect.example.text_pair)
        record |= {"label": label, "suggested": suggestion}
        if rules.has_words:
            record["words"] = " … ".join(_stretches(record["words"], words))
        for name in record.keys() & {"text", "text_pair", "words"}:
            record[name] = record[name][:_LONGEST_TEXT] + "…" * (len(record[name]) > _LONGEST_TEXT)
        key = Key(text, cell_digest(label), cell_digest(suggestion), words)
        return [*map(record.get, self._names), cell(suspect.correction()), str(key)]

    def write(self, path: Path, format: str, suspects: Iterable[Suspect]) -> None:
        names, rows = [*self._names, "correction", "key"], map(self._cells, suspects)
        if format == "jsonl":
            write_json_lines(path, map(self.record, suspects))
        elif format == "xlsx":
            choices = [*(each.value for each in Action), *self._labels]
            form = Form(("label", "suggested", "correction"), choices, _WIDTHS)
            write_workbook(path, names, rows, sheet_name=SHEET, form=form)
        else:
            (write_csv if format == "csv" else write_tsv)(path, names, rows)


def _stretches(words: Sequence[str], chosen: Sequence[int]) -> Iterator[str]:
    for _, run in groupby(enumerate(chosen or range(len(words))), lambda pair: pair[1] - pair[0]):
        yield " ".join(words[at] for _, at in run)


def earlier_decisions(decisions: Mapping[str, Mapping[int, Decision]]) -> list[Suspect]:
    return [
        Suspect(row, decision.example, earlier=decision)
        for of_split in decisions.values()
        for row, decision in sorted(of_split.items())
    ]
