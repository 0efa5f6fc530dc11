"""Runs the sides, one at a time, so that they compete for neither cores nor memory."""

import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from wenxin_x._support.processes import Helper, ProcessError
from wenxin_x._support.version import VERSION
from wenxin_x.comparison import checks
from wenxin_x.comparison.checks import Gap
from wenxin_x.comparison.sides import Side
from wenxin_x.comparison.traces import FirstStep, Trace
from wenxin_x.errors import ConfigError
from wenxin_x.runtime.progress import progress_bar
from wenxin_x.training.job import RunOptions, TrainingJob

logger = logging.getLogger("wenxin_x")

_SIDE = "wenxin_x.comparison.worker:run_side"


@dataclass(frozen=True)
class Trial:
    """Each side has two processes: recording the first step would spoil the figures for speed and memory."""

    job: TrainingJob
    seeds: Sequence[int]
    scratch: Path
    progress: bool

    def write_weights(self) -> None:
        """Made once and handed over, because another environment's NumPy may draw other numbers."""
        weights, lora, first = self.job.blueprint.weights, self.job.blueprint.lora, self.seeds[0]
        drawn = {*weights.new, *(lora.factors if lora else ())}
        Trace(self.scratch / f"seed-{first}").add_all(weights)
        for seed in self.seeds[1:]:
            new = Trace(self.scratch / f"seed-{seed}")
            for param in self.job.blueprint.network.params:
                if param.name in drawn:
                    new.add(param.name, param.initial_value(seed))

    def first_steps(self, sides: Sequence[Side]) -> tuple[Side, dict[str, dict[str, list[Gap]]]]:
        """Return the reference, which is the first side that takes a step, and the others' gaps from it."""
        folders = {side.name: self.scratch / f"first-step-{number}" for number, side in enumerate(sides)}
        for side in sides:
            logger.info("Recording the first step on %s.", side.name)
            with _surviving(side), start_helper(side) as worker:
                for message in self._run(worker, side, self.seeds[0], folders[side.name]):
                    _note(side, message)
        reference = next((side for side in sides if not side.error), sides[0])
        ours, params = FirstStep(folders[reference.name]), self.job.blueprint.network.params
        gaps = {}
        for side in sides:
            if side is not reference:
                theirs = FirstStep(folders[side.name])
                gaps[side.name] = {
                    "batches": checks.batch_gaps(reference, side),
                    "layers": checks.layer_gaps(ours.layers, theirs.layers),
                    "loss": checks.loss_gaps(reference, side),
                    "gradients": checks.gradient_gaps(ours.gradients, theirs.gradients, params),
                    "weights": checks.update_gaps(ours, theirs, params, self.job.schedule.learning_rate(1)),
                }
        for folder in folders.values():
            shutil.rmtree(folder, ignore_errors=True)
        return reference, gaps

    def train(self, side: Side) -> None:
        """The first seed gives the curves, the speed and the memory; the others give only a score."""
        with _surviving(side, ConfigError), start_helper(side) as worker:
            for seed in self.seeds:
                logger.info("Training on %s%s.", side.name, f", seed {seed}" * (len(self.seeds) > 1))
                with progress_bar(0, self.job.schedule.steps, shown=self.progress) as report:
                    for message in self._run(worker, side, seed):
                        if message["kind"] == "step":
                            report(message["step"], message["loss"], message["speed"])
                        if message["kind"] == "result" and message["score"] is not None:
                            side.scores.append(message["score"])
                        if seed == self.seeds[0]:
                            _note(side, message)

    def _run(
        self, worker: Helper, side: Side, seed: int, trace: Path | None = None
    ) -> Iterator[dict[str, Any]]:
        options = RunOptions(backend=side.backend, device=side.device)
        job = replace(self.job, settings=replace(self.job.settings, seed=seed), options=options).to_json()
        weights = [str(self.scratch / f"seed-{each}") for each in (seed, self.seeds[0])]
        of_seed = "" if seed == self.seeds[0] else f" of seed {seed}"
        side.stage, failure = f"the start{of_seed}", None
        for message in worker.messages(_SIDE, stored=job, weights=weights, trace=trace and str(trace)):
            if message["kind"] == "refused":
                raise ConfigError(f"In {side.python}: {message['cause']}")
            if message["kind"] == "failed":
                failure = ProcessError(message["cause"], worker.end_of_log())
            elif message["kind"] == "batch":
                side.stage = f"step {message['step']}{of_seed}"
            elif message["kind"] == "step" and self.job.schedule.evaluates(message["step"]):
                side.stage = f"the evaluation after step {message['step']}{of_seed}"
            yield message
        if failure:
            raise failure


@contextmanager
def start_helper(side: Side) -> Iterator[Helper]:
    with Helper(python=side.python) as helper:
        try:
            theirs = helper.call("importlib.metadata:version", distribution_name="wenxin-x")
            cause = theirs != VERSION and f"has wenxin-x {theirs}"
        except ProcessError as error:
            cause = f"cannot run wenxin-x ({error.log.rpartition(chr(10))[2] or 'it said nothing'})"
        if cause:
            raise ConfigError(
                f"{side.python} {cause}.\n"
                f"Fix: install wenxin-x {VERSION} and the back end's extra in that environment."
            )
        yield helper


def _note(side: Side, message: Mapping[str, Any]) -> None:
    # The run's first step replaces the recorded one.
    match message["kind"]:
        case "opened":
            side.version, side.device = message["version"], message["device"]
        case "batch":
            side.batches[message["step"] - 1 :] = [message["digest"]]
        case "step":
            side.losses[message["step"] - 1 :] = [message["loss"]]
        case "evaluation":
            side.evaluations.append({"step": message["step"], "metrics": message["metrics"]})
        case "result":
            side.examples_per_second, side.peak_memory_bytes = message["speed"], message["memory"]


@contextmanager
def _surviving(side: Side, *also: type[Exception]) -> Iterator[None]:
    try:
        yield
    except ProcessError as failure:
        side.error, side.log = failure.cause, failure.log
    except also as error:
        side.error = str(error)
    if side.error:
        logger.info("%s failed at %s.", side.name, side.stage)
