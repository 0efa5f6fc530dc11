"""Takes a list of runs one after another, and keeps a state file from which it can go on."""

import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from wenxin_x._support.files import read_json, unreadable, write_json
from wenxin_x.data.formats.text import file_digest
from wenxin_x.errors import ConfigError, TrainingError, cause_of
from wenxin_x.improve.trials import Kind, Trial, summarise
from wenxin_x.model_io.folder import SWEEP_FILE, SWEEP_VERSION
from wenxin_x.runtime.team import launched_workers
from wenxin_x.training.run_folder import Run, RunFolder, locked

logger = logging.getLogger("wenxin_x")

STATE_FILE, FORMAT_VERSION = SWEEP_FILE, SWEEP_VERSION
_COMMANDS = {"sweep": "`train --param_path`", "folds": "`train --folds`", "search": "`tune`"}

# Trains one trial in its folder. The flag asks it to continue the run that is there. It may mark it "pruned".
Execute = Callable[[Trial, bool], Run]


class Sweep:
    def __init__(self, folder: Path, trials: Sequence[Trial], kind: Kind) -> None:
        self.folder, self.trials, self._kind, self._file = folder, list(trials), kind, folder / STATE_FILE
        self.ended = False  # a search sets it, since its runs do not show whether more were to come

    def save(self) -> None:
        summary = {name: value for name, value in summarise(self.trials).items() if name != "runs"}
        # Version 2 brought the other kinds, so a Wenxin config's sweep is still written as version 1.
        head = (
            {"format_version": 1}
            if self._kind == "sweep"
            else {"format_version": FORMAT_VERSION, "kind": self._kind}
            | ({"ended": True} if self.ended else {})
        )
        write_json(self._file, {**head, "runs": [each.stored() for each in self.trials], **summary})

    def run(self, execute: Execute) -> dict[str, Any]:
        """Take every run that has not finished, and return the summary. Only Ctrl-C or a kill stops it."""
        # A run that took the whole process with it goes last, so that it cannot hold up the others for ever.
        for trial in sorted(self.trials, key=lambda each: each.state == "running"):
            name = f"Run {trial.number} (of 0 to {len(self.trials) - 1})"
            if trial.state == "finished":
                logger.info("%s%s has already finished.", name, _described(trial))
            else:
                self.take(trial, execute, name)
        self.require_a_success()
        return summarise(self.trials)

    def require_a_success(self) -> None:
        if all(trial.state == "failed" for trial in self.trials):
            cause = self.trials[0].error or ""
            fix = (
                "" if "\nFix:" in cause else "\nFix: remove the cause, and repeat the command with --resume."
            )
            raise TrainingError(f"Every run failed; {self._file} has the causes. The first: {cause}{fix}")

    def take(self, trial: Trial, execute: Execute, name: str) -> None:
        """Start or continue one of `trials`, and record how it ends."""
        logger.info("%s%s, into %s", name, _described(trial), trial.path)
        present = _run_in(Path(trial.path))
        resume = trial.state != "waiting" and present not in (None, trial.earlier_run)
        if not resume:
            trial.earlier_run = present
        trial.state, trial.error = "running", None
        self.save()
        try:
            run = execute(trial, resume)
            trial.dev, trial.test = run.metrics.get("dev", {}), run.metrics.get("test", {})
            chosen = RunFolder(run.path).description()["settings"]["metric"]
            trial.metric = chosen if chosen in trial.dev else next(iter(trial.dev), None)
            if trial.state == "running":
                trial.state = "finished"
        except Exception as error:  # a framework can raise anything, and later runs may not meet it
            trial.state, trial.error = "failed", cause_of(error)
            noun = "Trial" if self._kind == "search" else "Run"
            logger.warning("%s %d failed: %s", noun, trial.number, trial.error)
        except BaseException as stop:
            trial.state = "interrupted"
            if isinstance(stop, KeyboardInterrupt | SystemExit):
                place = f" --output {self.folder}" * (self._kind != "sweep")
                logger.info("To go on with the remaining runs, repeat the command with%s --resume.", place)
            raise
        finally:
            self.save()


@contextmanager
def open_sweep(
    folder: Path, trials: Sequence[Trial], *, resume: bool, kind: Kind = "sweep"
) -> Iterator[Sweep]:
    """Hold `folder`. Without `resume`, an earlier sweep's state file moves to `replaced/N/`."""
    if launched_workers() > 1:
        raise ConfigError(
            "Several runs cannot be taken under a launcher.\nFix: start one process, and give it --workers."
        )
    file = folder / STATE_FILE
    if resume and not file.is_file():
        raise ConfigError(f"{folder} holds no sweep to resume.\nFix: check --output, or leave out --resume.")
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        if resume:
            trials = _continued(folder, read_trials(folder, kind), trials, may_replace=kind == "sweep")
        elif file.exists():
            places = (folder / "replaced" / str(number) for number in itertools.count(1))
            place = next(each for each in places if not each.exists())
            place.mkdir(parents=True)
            file.rename(place / STATE_FILE)
            logger.info("%s holds an earlier sweep. Its %s is moved to %s.", folder, STATE_FILE, place)
        sweep = Sweep(folder, trials, kind)
        sweep.save()
        yield sweep


def read_trials(folder: Path, kind: Kind | None = None) -> list[Trial]:
    stored = read_json(folder / STATE_FILE, newest_version=FORMAT_VERSION)
    if kind not in (None, found := stored.get("kind", "sweep")):
        raise ConfigError(
            f"{folder} was made by {_COMMANDS.get(found, found)}, so it cannot be resumed in this way.\n"
            "Fix: repeat that command, or choose another --output."
        )
    try:
        return [Trial(**each) for each in stored["runs"]]
    except (KeyError, TypeError) as error:
        raise unreadable(folder / STATE_FILE, error) from error


def _continued(
    folder: Path, stored: Sequence[Trial], planned: Sequence[Trial], *, may_replace: bool
) -> list[Trial]:
    """More runs may follow. Where a run may replace another, those that failed or never began may change."""
    trials = list(planned)
    for old in stored:
        changes = _changes(old, planned[old.number]) if old.number < len(planned) else ["the number of runs"]
        if changes and not (may_replace and old.state in ("waiting", "failed")):
            raise ConfigError(
                f"{folder} cannot be resumed: run {old.number} now differs in {', '.join(changes)}.\n"
                "Fix: repeat the sweep's own data and settings, or leave out --resume to start anew"
                f"{'' if may_replace else ' in another --output'}."
            )
        if not changes:
            # A finished run whose folder is gone has no model to offer.
            gone = old.state == "finished" and not _run_in(Path(planned[old.number].path))
            trials[old.number] = planned[old.number] if gone else replace(old, path=planned[old.number].path)
    return trials


def _changes(old: Trial, new: Trial) -> list[str]:
    before, now = ({"fold": each.fold, **each.settings, **each.recipe} for each in (old, new))
    return [name for name in before | now if before.get(name) != now.get(name)]


def _run_in(folder: Path) -> str | None:
    return file_digest(folder / "run.json") if (folder / "run.json").is_file() else None


def _described(trial: Trial) -> str:
    parts = {**({} if trial.fold is None else {"fold": trial.fold}), **trial.settings}
    return "".join(f", {name} {value}" for name, value in parts.items() if value is not None)
