"""Finds the example that each correction means. The text decides, since the data may have been edited."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from wenxin_x.data.encoders.labels import labels_of
from wenxin_x.data.examples import Example, Rejected, Source, Target
from wenxin_x.data.formats.values import RowFault
from wenxin_x.data.relabelling.cells import Action, LabelReader
from wenxin_x.data.relabelling.table import TableRow, text_digest
from wenxin_x.data.relabelling.wishes import Wish, wish_of
from wenxin_x.data.rules import DataRules
from wenxin_x.data.screening import ROWS_SHOWN
from wenxin_x.errors import DataError

_NOT_FOUND = "its text is not in the data"
_RELABELLED = "its label in the data has changed since the table was written"
_AMONG_COPIES = "it has moved in the data, and cannot be told from a copy with the same text and label"


class Found(NamedTuple):
    split: str
    row: int
    example: Example


class Decision(NamedTuple):
    example: Example  # as the file has it
    target: Target  # None drops it; its own confirms it


@dataclass
class Plan:
    decisions: dict[str, dict[int, Decision]] = field(default_factory=dict)  # by split, and then by row
    skipped: list[tuple[str, str]] = field(default_factory=list)  # a place in the table, and the reason
    untouched: int = 0
    moved: int = 0


def plan_corrections(
    path: Path,
    table: Sequence[TableRow],
    sources: Mapping[str, Source],
    rules: DataRules,
    known: Sequence[str],
) -> Plan:
    """`known` are labels that may be used though no row has them."""
    by_text, counts = _scan(sources, {row.key.text if row.key else row.text for row in table})
    reader, plan = LabelReader(rules, counts, known), Plan()
    if table and not by_text:
        raise DataError(
            f"{path}: none of its texts is in the data.\nFix: give the data, and the --text column, for "
            "which this table was written."
        )
    wishes, faults, untouched = [], [], []
    for row in table:
        try:
            if wish := wish_of(row, reader, rules):
                wishes.append(wish)
            else:
                untouched.append(row)
        except RowFault as fault:
            faults.append(fault.at(row.place, 0))
    # A text that has left its own split must not be taken for its twin in another.
    in_split = Counter(split for found in by_text.values() for split in {each.split for each in found})
    home = max(sources, key=in_split.__getitem__)
    plan.untouched, passed_over = len(untouched), {row.key[:2] for row in untouched if row.key}
    for wish, found in _matches(wishes, passed_over, by_text, home, rules, plan):
        try:
            _decide(wish, found, rules, plan)
        except RowFault as fault:
            faults.append(fault.at(wish.place, 0))
    if faults:
        raise _table_error(faults)
    return plan


def _scan(sources: Mapping[str, Source], texts: set[str]) -> tuple[dict[str, list[Found]], Counter[str]]:
    by_text, counts = defaultdict(list), Counter[str]()
    for split, source in sources.items():
        for row, example in enumerate(each for each in source if isinstance(each, Example)):
            counts.update(labels_of(example))
            digest = text_digest(example.text, example.text_pair)
            if digest in texts and example.target is not None:
                by_text[digest].append(Found(split, row, example))
    return dict(by_text), counts


def _matches(
    wishes: Sequence[Wish],
    passed_over: Collection[tuple[str, str]],
    by_text: Mapping[str, list[Found]],
    home: str,
    rules: DataRules,
    plan: Plan,
) -> list[tuple[Wish, Found]]:
    """Rows with one text and one label cannot be told apart once they move, so all of them change or none.

    `passed_over` has the text and the label of each row of the table that asks for nothing.
    """
    matches, moved = [], defaultdict(list)
    for wish in wishes:
        same_text = sorted(by_text.get(wish.text, []), key=lambda each: each.split != home)
        in_place = [each for each in same_text if each.row == wish.row]
        if found := next((each for each in in_place if wish.saw(each.example, rules)), None):
            matches.append((wish, found))
        elif in_place and any(wish.saw(each.example, rules) for each in same_text):
            plan.skipped.append((wish.place, _RELABELLED))  # and its copy is not to be changed in its stead
        else:
            moved[wish._replace(place="", row=None)].append(wish)
    taken = {found[:2] for _, found in matches}
    for alike in moved.values():
        wish = alike[0]
        same_text = [each for each in by_text.get(wish.text, []) if each.split == home]
        copies = [each for each in same_text if wish.saw(each.example, rules)]
        if wish.row is not None:
            copies = [each for each in copies if each[:2] not in taken]
        all_meant = len(copies) <= len(alike) and (wish.text, wish.was) not in passed_over
        if copies and (wish.row is None or all_meant):
            matches += [(wish, each) for each in copies]
            plan.moved += len(copies) * (wish.row is not None)
        elif not copies and (done := [each for each in same_text if _is_granted(wish, each.example, rules)]):
            matches.append((wish, done[0]))
        else:
            reason = _AMONG_COPIES if copies else _RELABELLED if same_text else _NOT_FOUND
            plan.skipped += [(each.place, reason) for each in alike]
    return matches


def _is_granted(wish: Wish, example: Example, rules: DataRules) -> bool:
    """Whether the same correction has been made in the data itself."""
    try:
        return not isinstance(wish.wanted, Action) and wish.target_for(example, rules) == example.target
    except RowFault:
        return False


def _decide(wish: Wish, found: Found, rules: DataRules, plan: Plan) -> None:
    decision = Decision(found.example, wish.target_for(found.example, rules))
    if not wish.is_stated and decision.target == found.example.target:
        plan.untouched += 1
    elif plan.decisions.setdefault(found.split, {}).setdefault(found.row, decision) != decision:
        place = f"{found.example.file}:{found.example.line}"
        raise RowFault(f"another row of the table corrects {place} otherwise", "delete one of the two.")


def _table_error(faults: Sequence[Rejected]) -> DataError:
    lines = [f"{fault.file}: {fault.reason}." for fault in faults[:ROWS_SHOWN]]
    more = [f"And {len(faults) - ROWS_SHOWN:,} more."] if len(faults) > ROWS_SHOWN else []
    return DataError("\n".join([*lines, *more, f"Fix: {faults[0].fix}"]))
