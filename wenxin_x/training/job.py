"""A run whose data, network and settings are decided. Every front end ends here."""

import logging
import platform
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from wenxin_x.backend import Backend, open_backend
from wenxin_x.data.prepared import PreparedData
from wenxin_x.reports.api import reporting
from wenxin_x.training.blueprint import Blueprint
from wenxin_x.training.checkpoints import newest_checkpoint
from wenxin_x.training.loop import Trainer
from wenxin_x.training.run_folder import Run, RunFolder
from wenxin_x.training.settings import Settings
from wenxin_x.training.start import start_session

logger = logging.getLogger("wenxin_x")


@dataclass(frozen=True, kw_only=True)
class Job:
    data: PreparedData
    settings: Settings
    blueprint: Blueprint  # with the starting weights
    output: Path | None = None
    resume: bool = False
    backend: str = "paddle"
    device: str = "auto"
    workers: int | None = None  # None: one, or as many as the launcher started
    progress: bool = True
    tensorboard: bool = False


def run_job(job: Job) -> Run:
    backend = open_backend(job.backend, job.device)
    # Before the folder exists, so that weights which fail to load leave nothing behind.
    fresh = None if job.resume else start_session(job.blueprint, backend, job.settings)
    with RunFolder.claim(job.output, job.data.task.name, describe(job, backend), resume=job.resume) as folder:
        if finished := folder.finished():
            logger.info("%s has already finished.", folder.path)
            with reporting(folder.path, job.data):  # in case the report failed or was deleted
                return finished
        state = newest_checkpoint(folder.checkpoints) if job.resume else None
        if job.resume:
            logger.info(
                f"Resuming from step {state.position.step}." if state else "No checkpoint; starting again."
            )
        session, position = fresh or start_session(job.blueprint, backend, job.settings, state)
        logger.info(
            "Training on %s %s (%s), into %s", job.backend, backend.version, backend.device, folder.path
        )
        with reporting(
            folder.path, job.data, steps_done=position.step, tensorboard=job.tensorboard
        ) as listener:
            trainer = Trainer(job.data, job.settings, job.blueprint, session, folder, listener=listener)
            return trainer.run(position, progress=job.progress)


def describe(job: Job, backend: Backend) -> dict[str, Any]:
    """Return the content of run.json."""
    data, weights = job.data, job.blueprint.weights
    return {
        "task": data.task.name,
        "generated_sample": data.task.generated_sample,
        "settings": asdict(job.settings),
        "backend": job.backend,
        "device": backend.device,
        "data": {"key": data.entry.key, "hit": data.hit, "splits": data.summary()["splits"]},
        "weights": {"new": weights.new, "unused": weights.unused},
        "versions": {
            "wenxin-x": version("wenxin-x"),
            "python": platform.python_version(),
            job.backend: backend.version,
        },
    }
