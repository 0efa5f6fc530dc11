"""Reports on a run. Whatever goes wrong in here costs a warning, and never the run."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from wenxin_x._support.files import read_json, write_json
from wenxin_x.data.examples import Example
from wenxin_x.data.prepared import PreparedData
from wenxin_x.reports.baseline import Baseline
from wenxin_x.reports.findings import FORMAT_VERSION, Findings, start_findings
from wenxin_x.reports.listener import Listener
from wenxin_x.reports.run_page import PAGE, write_run_page
from wenxin_x.reports.tensorboard import EventLog

logger = logging.getLogger("wenxin_x")


def _warn(what: str, error: Exception) -> None:
    logger.warning("Warning: %s (%s: %s). The run is not affected.", what, type(error).__name__, error)


@contextmanager
def _only_warning(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        _warn(what, error)


def _findings_file(run: Path, step: int) -> Path:
    """Outside the model folder, which people ship, because findings quote the dev split."""
    return run / "findings" / f"step-{step}.json"


class _Reporter(Listener):
    def __init__(self, run: Path, data: PreparedData, events: EventLog | None) -> None:
        self._run, self._data, self._events = run, data, events
        self._findings: Findings | None = None
        self._baseline_scored = self._broken = False

    @cached_property
    def _baseline(self) -> Baseline:
        return Baseline(self._data)

    def stepped(self, step: int, loss: float, learning_rate: float) -> None:
        self._log("train", step, {"loss": loss, "learning_rate": learning_rate})

    def predicted(self, example: Example, prediction: Mapping[str, Any]) -> None:
        if self._broken:
            return
        try:
            if self._findings is None:
                self._findings = start_findings(self._data, self._baseline, triples="negative" in prediction)
            self._findings.add(example, prediction)
            if not self._baseline_scored:
                self._baseline.add(example)
        except Exception as error:
            self._findings, self._broken = None, True
            _warn(f"{PAGE} may lack its analysis of mistakes", error)

    def evaluated(self, step: int, metrics: Mapping[str, float], *, best: bool) -> None:
        self._log("dev", step, metrics)
        findings, self._findings = self._findings, None
        self._baseline_scored |= findings is not None
        if findings and best:
            with _only_warning(f"{PAGE} may lack its analysis of mistakes"):
                baseline = {"description": self._baseline.description, "metrics": self._baseline.metrics()}
                path = _findings_file(self._run, step)
                path.parent.mkdir(exist_ok=True)
                write_json(path, findings.to_json() | {"baseline": baseline})

    def _log(self, group: str, step: int, values: Mapping[str, float]) -> None:
        try:
            if self._events:
                self._events.add(group, step, values)
        except Exception as error:
            self._events = None
            _warn("the TensorBoard log stops here", error)


def _write_report(run: Path, data: PreparedData) -> None:
    metrics = json.loads((run / "metrics.json").read_bytes())
    kept, findings = _findings_file(run, metrics.get("best_step", 0)), None
    # Only now is it certain which evaluation's model was kept.
    for path in set(kept.parent.glob("step-*.json")) - {kept}:
        path.unlink()
    if kept.exists():
        with _only_warning(f"{PAGE} lacks its analysis of mistakes"):
            findings = read_json(kept, newest_version=FORMAT_VERSION)
    write_run_page(run, data, metrics, findings)


@contextmanager
def reporting(
    run: Path, data: PreparedData, *, steps_done: int = 0, tensorboard: bool = False
) -> Iterator[Listener]:
    """Yield a listener for the training loop, and write report.html if the run then finishes."""
    events = None
    if tensorboard:
        with _only_warning("the TensorBoard log cannot be opened"):
            events = EventLog(run / "tensorboard", steps_done=steps_done)
    try:
        yield _Reporter(run, data, events)
    finally:
        if events:
            with _only_warning("the TensorBoard log may be incomplete"):
                events.close()
    with _only_warning(f"{run / PAGE} was not written; --resume tries again"):
        _write_report(run, data)
