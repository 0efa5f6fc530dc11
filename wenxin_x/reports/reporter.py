"""Reports on a run. Whatever goes wrong in here costs a warning, and never the run."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from wenxin_x._support.files import read_json, write_json
from wenxin_x.data.audit import SHARES_OF_EXAMPLES, audit
from wenxin_x.data.examples import Example
from wenxin_x.data.prepared import PreparedData
from wenxin_x.data.splits import TaskData
from wenxin_x.families.base import Prediction, family_named
from wenxin_x.families.findings import FORMAT_VERSION, Baseline, Findings
from wenxin_x.families.scoring import make_scorer
from wenxin_x.model_io.calibration import read_calibration
from wenxin_x.reports.calibration_page import write_calibration_report
from wenxin_x.reports.language import Language
from wenxin_x.reports.run_page import PAGE, write_run_page
from wenxin_x.runtime.workers.joining import by_leader
from wenxin_x.training.loop import Loop, LoopCallback

logger = logging.getLogger("wenxin_x")

# The audit reads every example. With more than this many, it waits until the last step has been taken.
_AUDITED_FIRST = 50_000
_LOGGED_ALREADY = ("dropped", "truncated", "unwritable_targets")  # when the data was prepared


def warn(what: str, error: Exception) -> None:
    logger.warning("Warning: %s (%s: %s). The run is not affected.", what, type(error).__name__, error)


@contextmanager
def only_warning(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        warn(what, error)


def _findings_file(run: Path, step: int) -> Path:
    """Outside the model folder, which people ship, because findings quote the dev split."""
    return run / "findings" / f"step-{step}.json"


class _Analysis(LoopCallback):
    """Gathers findings as the examples of an evaluation go by, and saves those of a model that is kept."""

    def __init__(self, run: Path, data: TaskData, *, active: bool) -> None:
        self._run, self._data, self._active = run, data, active
        self._family = family_named(data.task.family)
        self._findings: Findings | None = None
        self._baseline_scorer, self._baseline_scored = make_scorer(data.task, data.labels), False

    @cached_property
    def _baseline(self) -> Baseline | None:
        return self._family.baseline(self._data)

    def on_prediction(self, example: Example, prediction: Prediction) -> None:
        if not self._active:
            return
        try:
            self._findings = self._findings or self._family.findings(self._data, self._baseline)
            self._findings.add(example, prediction)
            if self._baseline and not self._baseline_scored:
                self._baseline_scorer.add(example, self._baseline.predict(example))
        except Exception as error:
            self._findings, self._active = None, False
            warn(f"{PAGE} may lack its analysis of mistakes", error)

    def on_evaluation(self, loop: Loop) -> None:
        findings, self._findings, self._baseline_scored = self._findings, None, True
        if findings and loop.is_best:
            with only_warning(f"{PAGE} may lack its analysis of mistakes"):
                baseline = self._baseline and {
                    "description": self._baseline.description,
                    "metrics": self._baseline_scorer.result(),
                }
                path = _findings_file(self._run, loop.evaluation["step"])
                path.parent.mkdir(exist_ok=True)
                write_json(path, findings.to_json() | {"baseline": baseline})


class Reporter(LoopCallback):
    def __init__(self, run: Path, data: TaskData, *, leads: bool, language: str) -> None:
        self._run, self._data, self.analysis = run, data, _Analysis(run, data, active=leads)
        self._language = language

    @cached_property
    def _audit(self) -> dict[str, Any] | None:
        """What `check` would say; it is logged when first asked for. `check` reads no Wenxin config."""
        if isinstance(self._data, PreparedData):
            with only_warning("the data was not audited"):
                found = audit(self._data)
                self._log(found)
                return found
        return None

    def _log(self, found: dict[str, Any]) -> None:
        for each in found["findings"]:
            if each["kind"] not in _LOGGED_ALREADY:
                split, count = each["split"], each["count"]
                share = f" ({count / found['splits'][split]['examples']:.1%})"
                line = f"{split}: {each['what']}: {count:,}{share * (each['kind'] in SHARES_OF_EXAMPLES)}"
                flatters = each["kind"] == "overlap_with_train" and not self._data.task.generated_sample
                level, prefix = (logging.WARNING, "Warning: ") if flatters else (logging.INFO, "")
                logger.log(level, "%s", prefix + ", first at ".join([line, *each["places"][:1]]))

    def on_start(self, loop: Loop) -> None:
        if (
            loop.team.leads
            and sum(each.num_examples for each in self._data.splits.values()) <= _AUDITED_FIRST
        ):
            _ = self._audit

    def on_end(self, loop: Loop) -> None:
        by_leader(loop.team, self.write)

    def write(self) -> None:
        with only_warning(f"{self._run / PAGE} was not written; --resume tries again"):
            metrics = json.loads((self._run / "metrics.json").read_bytes())
            kept, findings = _findings_file(self._run, metrics.get("best_step", 0)), None
            # Only now is it certain which evaluation's model was kept.
            for path in set(kept.parent.glob("step-*.json")) - {kept}:
                path.unlink()
            if kept.exists():
                with only_warning(f"{PAGE} lacks its analysis of mistakes"):
                    findings = read_json(kept, newest_version=FORMAT_VERSION)
            write_run_page(self._run, self._data, metrics, findings, self._audit, Language(self._language))
            if calibration := read_calibration(self._run / "model"):
                write_calibration_report(self._run / "model", calibration)
