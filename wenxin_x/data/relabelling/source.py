"""Sources with a table's corrections made, and what the user is told of them."""

import logging
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from wenxin_x.data.examples import Example, Rejected, Source
from wenxin_x.data.relabelling.cells import Action
from wenxin_x.data.relabelling.matching import Decision, Plan, plan_corrections
from wenxin_x.data.relabelling.table import read_table
from wenxin_x.data.rules import DataRules
from wenxin_x.data.screening import ROWS_SHOWN
from wenxin_x.data.tokenizers.base import digest_of
from wenxin_x.errors import DataError, WenxinXWarning

logger = logging.getLogger("wenxin_x")


class CorrectedSource:
    def __init__(self, source: Source, changes: Mapping[int, Decision]) -> None:
        self._source, self._changes = source, changes

    @property
    def notes(self) -> Mapping[str, int]:
        return getattr(self._source, "notes", {})

    def describe(self) -> dict[str, Any]:
        return dict(getattr(self._source, "describe", dict)())

    def fingerprint(self) -> Any:
        """Only the changes count, so the table may be sorted, or saved in another format."""
        changes = [[row, change.target] for row, change in sorted(self._changes.items())]
        return {**self._source.fingerprint(), "corrections": digest_of(changes)}

    def __iter__(self) -> Iterator[Example | Rejected]:
        row = -1
        for item in self._source:
            row += isinstance(item, Example)
            if isinstance(item, Rejected) or (change := self._changes.get(row)) is None:
                yield item
            elif item != change.example:
                raise DataError(
                    f"{item.file}:{item.line}: the data changed while its corrections were being made.\n"
                    "Fix: wait until it is completely written, then run again."
                )
            elif change.target is None:
                yield Rejected(item.file, item.line, "the corrections drop this row", expected=True)
            else:
                yield item._replace(target=change.target)


class Corrections:
    """A table, matched with the data. Making one checks it, and logs what it does."""

    def __init__(
        self, path: Path, sources: Mapping[str, Source], rules: DataRules, known: Sequence[str]
    ) -> None:
        plan = plan_corrections(path, read_table(path), sources, rules, known)
        self.decisions, self.sources = plan.decisions, dict(sources)
        counts, corrected = Counter[str](), []
        for split, decisions in plan.decisions.items():
            counts.update(map(_kind, decisions.values()))
            if changes := {row: each for row, each in decisions.items() if _kind(each) != "confirmed"}:
                self.sources[split] = CorrectedSource(sources[split], changes)
                corrected.append(content_digest(sources[split]))
        # It is stored with a run and its model, so that `--resume` and `evaluate` find the table again.
        self.record: dict[str, Any] = {
            "file": str(path.absolute()),
            **{kind: counts[kind] for kind in ("changed", "dropped", "confirmed")},
            "skipped": len(plan.skipped),
            "untouched": plan.untouched,
            "data": corrected,
        }
        _report(path, plan, self.record)


def content_digest(source: Source) -> str:
    """Equal for the same files, whichever split they are read as."""
    return digest_of(source.fingerprint()["content"])


def _kind(decision: Decision) -> str:
    if decision.target is None:
        return "dropped"
    return "confirmed" if decision.target == decision.example.target else "changed"


def _report(path: Path, plan: Plan, record: Mapping[str, Any]) -> None:
    if plan.decisions:
        counts = ", ".join(f"{record[kind]:,} {kind}" for kind in ("changed", "dropped", "confirmed"))
        notes = [f"{path}: rows of {' and '.join(plan.decisions)} corrected: {counts}."]
        if plan.moved:
            notes.append(f"Found by their text, because they have moved in the data: {plan.moved:,}.")
        if plan.untouched:
            notes.append(f"Left as they are, with their suggestions not applied: {plan.untouched:,}.")
        logger.info("%s", " ".join(notes))
    if plan.skipped:
        shown = "".join(f"\n  {place}: {reason}" for place, reason in plan.skipped[:ROWS_SHOWN])
        more = f"\n  and {len(plan.skipped) - ROWS_SHOWN:,} more" * (len(plan.skipped) > ROWS_SHOWN)
        message = f"{path}: corrections that were not made: {len(plan.skipped):,}.{shown}{more}"
        warnings.warn(message, WenxinXWarning, stacklevel=2)
    elif not plan.decisions:
        warnings.warn(
            f"{path} holds no correction, so no label was changed. A suggestion is applied only where its "
            f"row's `correction` says {Action.ACCEPT.value}.",
            WenxinXWarning,
            stacklevel=2,
        )
