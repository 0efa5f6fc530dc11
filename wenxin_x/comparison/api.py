"""`wenxin_x.compare`."""

import logging
import os
import shutil
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from wenxin_x._support.files import require_free_folder, write_json
from wenxin_x.comparison import checks
from wenxin_x.comparison.checks import Tolerances
from wenxin_x.comparison.page import write_comparison_page
from wenxin_x.comparison.result import RESULTS, Comparison, describe, first_difference, judge, summarise
from wenxin_x.comparison.sides import Side, parse_sides
from wenxin_x.comparison.trial import Trial
from wenxin_x.data.arguments import check_count
from wenxin_x.dataset.few_shot import for_few_shot
from wenxin_x.dataset.given import as_dataset
from wenxin_x.errors import ConfigError
from wenxin_x.model_io.preview import refuse_unsupported
from wenxin_x.training.blueprint import draw_up
from wenxin_x.training.job import TrainingJob
from wenxin_x.training.run_folder import new_numbered_folder
from wenxin_x.training.settings import TrainSettings, resolve_settings

logger = logging.getLogger("wenxin_x")

_TRAIN_ONLY = (
    *("backend", "resume", "save_every", "tensorboard"),
    *("precision", "loss_scaling", "recompute", "workers", "shard"),
    *("callbacks", "loss", "metrics"),
)


def compare(
    data: Any = None,
    *,
    task: str | None = None,
    model: str | os.PathLike[str] | None = None,
    backends: str | Sequence[str] = ("paddle", "mindspore"),
    device: str = "auto",
    output: str | os.PathLike[str] | None = None,
    dropout: float = 0.0,
    seeds: int = 1,
    tolerance: float = 1e-4,
    update_tolerance: float = 1e-3,
    loss_tolerance: float = 1e-3,
    metric_tolerance: float = 1e-2,
    progress: bool = True,
    **options: Any,
) -> Comparison:
    """Train on each back end from the same weights and batches, and find the first place where they differ.

    Each of `backends` is NAME[:DEVICE][@PYTHON], and the first is the reference. `data`, `task`, `model`
    and `options` are as in `train`. A difference or a crash is a result, and raises nothing.
    """
    sides = parse_sides(backends, device)
    tolerances = Tolerances(
        tolerance=tolerance,
        update_tolerance=update_tolerance,
        loss_tolerance=loss_tolerance,
        metric_tolerance=metric_tolerance,
    )
    check_count("seeds", seeds)
    if refused := [name for name in _TRAIN_ONLY if name in options]:
        raise ConfigError(
            f"compare does not take {refused[0]}: each of `backends` trains in one process, in float32, and "
            "saves nothing.\nFix: leave it out."
        )
    path = None if output is None else Path(output).expanduser()
    if path:
        require_free_folder(path)
    model = None if model is None else os.fspath(model)
    recipe = {each.name: options.pop(each.name, None) for each in fields(TrainSettings)}
    refuse_unsupported(model, task, data)
    dataset = as_dataset(data, task, model, options)
    if recipe["few_shot"]:
        dataset, model = for_few_shot(dataset, model, None if dataset is data else options)
    prepared = dataset._prepare()
    prepared.entry.verify()
    settings = resolve_settings(prepared, recipe | {"model": model, "dropout": dropout or 0.0})
    if seeds > 1 and not prepared.dev:
        raise ConfigError(
            "Several seeds need a labelled dev split to score.\nFix: give --dev, or leave out --seeds."
        )
    job = TrainingJob(data=prepared, settings=settings, blueprint=draw_up(prepared, settings))

    path = path or new_numbered_folder(f"compare-{prepared.task.name}")
    with _scratch_in(path, ours=output is None) as scratch:
        trial = Trial(job, range(settings.seed, settings.seed + seeds), scratch, progress)
        results = _run(trial, sides, tolerances) | {
            "task": prepared.task.name,
            "generated_sample": prepared.task.generated_sample,
            "data_key": prepared.entry.key,
            "seeds": list(trial.seeds),
            "settings": asdict(settings),
        }
        write_json(path / RESULTS, results)
    comparison = Comparison.open(path)
    write_comparison_page(comparison)
    return comparison


def _run(trial: Trial, sides: Sequence[Side], tolerances: Tolerances) -> dict[str, Any]:
    trial.write_weights()
    reference, gaps = trial.first_steps(sides)
    # Said at once, since the runs may take hours.
    early = first_difference(judge(gaps, tolerances), sides)
    if not early or early["check"] != "crash":
        logger.info("%s", describe(early, reference.name) if early else "The first step agrees.")
    for side in sides:
        if not side.error:
            trial.train(side)
    for side in sides:
        if side is not reference:
            gaps[side.name] |= {
                "batches": checks.batch_gaps(reference, side),
                "loss_curve": checks.loss_gaps(reference, side),
                "dev_metric": checks.metric_gaps(reference, side, trial.job.settings.metric),
            }
    return summarise(sides, reference, judge(gaps, tolerances))


@contextmanager
def _scratch_in(path: Path, *, ours: bool) -> Iterator[Path]:
    """Claim the output folder. The tensors go there, because a temporary folder is often held in memory."""
    scratch, ours = path / ".scratch", ours or not path.exists()
    try:
        scratch.mkdir(parents=True)
    except FileExistsError:
        require_free_folder(path)
        raise
    try:
        require_free_folder(path, but=scratch.name)
        with _termination_as_interrupt():
            yield scratch.absolute()
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        if ours:
            with suppress(OSError):  # it holds the results, unless there are none
                path.rmdir()


@contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """SIGTERM would otherwise leave a side running, and gigabytes of tensors on disk."""
    ours = threading.current_thread() is threading.main_thread()
    ours = ours and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    if ours:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
