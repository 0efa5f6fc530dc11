"""Takes a job through the loop: alone, as one of a launcher's workers, or in workers that it starts."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from wenxin_x.doctor.start import fastest_precision
from wenxin_x.errors import ConfigError
from wenxin_x.model_io.folder import read_evaluation
from wenxin_x.reports.reporter import Reporter
from wenxin_x.reports.tensorboard import TensorBoard
from wenxin_x.runtime.backend import Backend, open_backend
from wenxin_x.runtime.precision import Precision
from wenxin_x.runtime.team import Team
from wenxin_x.runtime.workers.channel import Channel
from wenxin_x.runtime.workers.joining import by_leader, join_team, workers_to_launch
from wenxin_x.runtime.workers.launching import launch, scratch_folder
from wenxin_x.training.additions import Additions, UsersCallbacks
from wenxin_x.training.checkpoints import TrainingState
from wenxin_x.training.job import TrainingJob
from wenxin_x.training.keeping import Progress, RunRecords
from wenxin_x.training.loop import Loop
from wenxin_x.training.run_folder import Run, RunFolder, new_numbered_folder

logger = logging.getLogger("wenxin_x")


def run_job(job: TrainingJob) -> Run:
    options = job.options
    backend = open_backend(options.backend, options.device)
    if workers := workers_to_launch(options.workers, backend):
        return _in_workers(job, workers)
    team = join_team(backend)
    _require_same_job(job, team)
    if job.settings.precision == "auto":
        job = replace(job, settings=replace(job.settings, precision=_chosen_precision(job, backend, team)))
        logger.info("The precision is %s.", job.settings.precision)
    # Before the folder exists, so that weights which fail to load leave nothing behind.
    started = None if options.resume else job.start(backend, team)
    folder = job.folder(
        Path(by_leader(team, lambda: options.output or str(new_numbered_folder(job.data.task.name))))
    )
    with ExitStack() as held:
        by_leader(
            team, lambda: held.enter_context(folder.claim(job.describe(backend, team), resume=options.resume))
        )
        report = Reporter(folder.path, job.data, leads=team.leads, language=options.report_language)
        if metrics := by_leader(team, folder.finished):
            logger.info("%s has already finished.", folder.path)
            by_leader(team, report.write)  # in case it failed or was deleted
            return Run(folder.path, metrics)
        session, position = started or job.start(backend, team, _newest_state(folder) if team.leads else None)
        if team.leads:
            held.enter_context(folder.noting_failure())
        place = backend.device + (f", {team.size} workers" if team.size > 1 else "")
        logger.info("Training on %s %s (%s), into %s", options.backend, backend.version, place, folder.path)
        best = (
            read_evaluation(folder.model) if team.leads and options.resume and folder.model.exists() else None
        )
        # The order matters: findings are on disk before the model that they describe, the report is written
        # from metrics.json, and a user's callback sees all that the others did.
        callbacks = [
            *([Progress()] if options.progress else []),
            *([TensorBoard(folder.path / "tensorboard")] if options.tensorboard and team.leads else []),
            *job.judges(best),
            report.analysis,
            *job.keepers(folder),
            RunRecords(folder),
            report,
            *([UsersCallbacks(job.additions.tell, folder.path)] if job.additions.tell else []),
        ]
        metrics = Loop(job.stepper(session, team), position, callbacks).run()
        by_leader(team, held.close)  # no worker goes on before the lock is free
        return Run(folder.path, metrics)


def _chosen_precision(job: TrainingJob, backend: Backend, team: Team) -> Precision:
    """A resumed run keeps its own, also on another device. A new one takes what suits every worker."""

    def earlier() -> Any:
        path = Path(job.options.output or "")
        if job.options.resume and (path / "run.json").is_file():
            return job.folder(path).description()["settings"].get("precision", "fp32")
        return None

    kept: Precision | None = by_leader(team, earlier)
    if kept:
        return kept
    with team.apart():
        own = fastest_precision(backend)
    return own if set(team.gather(own)) == {own} else "fp32"


def _newest_state(folder: RunFolder) -> TrainingState | None:
    state = folder.newest_state()
    logger.info(f"Resuming from step {state.position.step}." if state else "No checkpoint; starting again.")
    return state


def _require_same_job(job: TrainingJob, team: Team) -> None:
    """Each machine reads its own files and command. A model's path may differ, but not the model."""
    own = asdict(job.settings) | {"model": job.blueprint.config.to_json(), "data": job.data.key}
    leaders, *others = team.gather(own | {"resume": job.options.resume})
    for rank, other in enumerate(others, 1):
        if names := [name for name, value in leaders.items() if other.get(name) != value]:
            raise ConfigError(
                f"Workers 0 and {rank} differ in: {', '.join(names)}.\n"
                "Fix: give every machine the same files and the same command."
            )


def _in_workers(job: TrainingJob, workers: int) -> Run:
    with scratch_folder() as folder:
        job.additions.hand_over(folder, job.settings.metric)
        make, arguments = job.hand_over(folder)
        path, metrics = launch(
            _work,
            {"make": [make.__module__, make.__name__], "arguments": arguments},
            workers=workers,
            backend=job.options.backend,
            device=job.options.device,
            folder=folder,
            answer=job.additions.tell,
        )
    return Run(Path(path), metrics)


def _work(make: Sequence[str], arguments: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    assert Channel.to_parent, "`launch` started this process"
    job = getattr(import_module(make[0]), make[1])(**arguments)
    run = run_job(replace(job, additions=Additions.received(Channel.to_parent)))
    return str(run.path), run.metrics
