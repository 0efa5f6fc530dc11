"""A run whose data, network and settings are decided."""

import logging
import platform
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from datasets_cache import Entry
from wenxin_x._support.tensor_files import TensorFile, write_tensors
from wenxin_x._support.version import VERSION
from wenxin_x.data.prepared import PreparedData
from wenxin_x.data.task import TaskInfo
from wenxin_x.errors import ConfigError
from wenxin_x.model_io.sources import StartingWeights
from wenxin_x.networks.assemble import build_network
from wenxin_x.networks.config import NetworkConfig
from wenxin_x.reports.api import reporting
from wenxin_x.runtime.backend import Backend, open_backend
from wenxin_x.runtime.team import Team
from wenxin_x.runtime.workers.joining import by_leader, join_team, workers_to_launch
from wenxin_x.runtime.workers.launching import launch, scratch_folder
from wenxin_x.training.blueprint import Blueprint
from wenxin_x.training.checkpoints import TrainingState, newest_checkpoint
from wenxin_x.training.loop import Trainer
from wenxin_x.training.run_folder import Run, RunFolder
from wenxin_x.training.settings import TrainSettings
from wenxin_x.training.start import start_session

logger = logging.getLogger("wenxin_x")

_PLAIN_FIELDS = ("resume", "backend", "device", "progress", "tensorboard")


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    data: PreparedData
    settings: TrainSettings
    blueprint: Blueprint  # with the starting weights
    output: Path | None = None
    resume: bool = False
    backend: str = "paddle"
    device: str = "auto"
    workers: int | None = None  # None: one, or as many as the launcher started
    progress: bool = True
    tensorboard: bool = False


def run_job(job: TrainingJob) -> Run:
    backend = open_backend(job.backend, job.device)
    if workers := workers_to_launch(job.workers, backend):
        return _in_workers(job, workers)
    team = join_team(backend)
    _require_same_job(job, team)
    # Before the folder exists, so that weights which fail to load leave nothing behind.
    fresh = None if job.resume else start_session(job.blueprint, backend, job.settings, None, team)
    with ExitStack() as held:

        def claim() -> str:
            description = describe(job, backend) | {"workers": team.size}
            claimed = RunFolder.claim(job.output, job.data.task.name, description, resume=job.resume)
            return str(held.enter_context(claimed).path)

        folder = RunFolder(Path(by_leader(team, claim)))
        if metrics := by_leader(team, lambda: _finished(folder, job.data)):
            return Run(folder.path, metrics)
        if fresh is None:
            state = _newest_state(folder) if team.leads else None
            fresh = start_session(job.blueprint, backend, job.settings, state, team)
            del state
        session, position = fresh
        place = backend.device + (f", {team.size} workers" if team.size > 1 else "")
        logger.info("Training on %s %s (%s), into %s", job.backend, backend.version, place, folder.path)
        reports = reporting(folder.path, job.data, steps_done=position.step, tensorboard=job.tensorboard)
        listener = held.enter_context(reports) if team.leads else None
        trainer = Trainer(
            job.data, job.settings, job.blueprint, session, folder, team=team, listener=listener
        )
        run = trainer.run(position, progress=job.progress)
        by_leader(team, held.close)  # no worker goes on before the report is written and the lock free
        return run


def _finished(folder: RunFolder, data: PreparedData) -> dict[str, Any] | None:
    if not (run := folder.finished()):
        return None
    logger.info("%s has already finished.", folder.path)
    with reporting(folder.path, data):  # in case the report failed or was deleted
        return run.metrics


def _newest_state(folder: RunFolder) -> TrainingState | None:
    state = newest_checkpoint(folder.checkpoints)
    logger.info(f"Resuming from step {state.position.step}." if state else "No checkpoint; starting again.")
    return state


def _require_same_job(job: TrainingJob, team: Team) -> None:
    """Each machine reads its own files and command. A model's path may differ, but not the model."""
    own = asdict(job.settings) | {"model": job.blueprint.config.to_json(), "data": job.data.entry.key}
    leaders, *others = team.gather(own | {"resume": job.resume})
    for rank, other in enumerate(others, 1):
        if names := [name for name, value in leaders.items() if other.get(name) != value]:
            raise ConfigError(
                f"Workers 0 and {rank} differ in: {', '.join(names)}.\n"
                "Fix: give every machine the same files and the same command."
            )


def _in_workers(job: TrainingJob, workers: int) -> Run:
    """The workers get the cache entry and the weights, so they need no source file, reader or download."""
    with scratch_folder() as folder:
        weights, stored = job.blueprint.weights, folder / "start.safetensors"
        write_tensors(stored, weights)
        arguments = {
            "entry": str(job.data.entry.path),
            "hit": job.data.hit,
            "task": job.data.task.to_json(),
            "settings": asdict(job.settings),
            "network": job.blueprint.config.to_json(),
            "weights": [str(stored), weights.new, weights.unused],
            "output": job.output and str(job.output),
            "others": {name: getattr(job, name) for name in _PLAIN_FIELDS},
        }
        path, metrics = launch(
            _work,
            {"arguments": arguments},
            workers=workers,
            backend=job.backend,
            device=job.device,
            folder=folder,
        )
    return Run(Path(path), metrics)


def _work(arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    task, config = TaskInfo.from_json(arguments["task"]), NetworkConfig.from_json(arguments["network"])
    path, new, unused = arguments["weights"]
    stored = TensorFile(Path(path))
    weights = StartingWeights({name: partial(stored.__getitem__, name) for name in stored}, new, unused)
    job = TrainingJob(
        data=PreparedData(Entry(Path(arguments["entry"])), hit=arguments["hit"], task=task),
        settings=TrainSettings(**arguments["settings"]),
        blueprint=Blueprint(config, build_network(config), weights),
        output=arguments["output"] and Path(arguments["output"]),
        **arguments["others"],
    )
    run = run_job(job)
    return str(run.path), run.metrics


def describe(job: TrainingJob, backend: Backend) -> dict[str, Any]:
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
            "wenxin-x": VERSION,
            "python": platform.python_version(),
            job.backend: backend.version,
        },
    }
