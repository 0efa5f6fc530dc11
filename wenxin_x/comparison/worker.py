"""What runs in one side's process."""

import hashlib
import sys
from collections import ChainMap, Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, SupportsFloat

import numpy as np

from datasets_cache import Entry, Ragged
from wenxin_x._support.processes import send
from wenxin_x.comparison.traces import FirstStep, Trace
from wenxin_x.data.prepared import PreparedData
from wenxin_x.data.task import TaskInfo
from wenxin_x.errors import ConfigError, WenxinXError
from wenxin_x.model_io.sources import StartingWeights
from wenxin_x.networks.assemble import build_network
from wenxin_x.networks.batch import Batch
from wenxin_x.networks.config import NetworkConfig
from wenxin_x.networks.ops import Ops
from wenxin_x.networks.primitives import Tensor
from wenxin_x.reports.listener import Listener
from wenxin_x.runtime.backend import Session, open_backend
from wenxin_x.training.batches import Work
from wenxin_x.training.blueprint import Blueprint
from wenxin_x.training.checkpoints import Position
from wenxin_x.training.loop import Trainer
from wenxin_x.training.run_folder import RunFolder
from wenxin_x.training.settings import Schedule, TrainSettings
from wenxin_x.training.start import start_session
from wenxin_x.training.stepper import Stepper

# Of one layer's output. All of BERT's, for a batch of long passages, would take 7 GB a side.
_MOST_VALUES = 1 << 21


def tell(kind: str, **content: Any) -> None:
    send({"kind": kind, **content})


def _digest(work: Work) -> str:
    digest = hashlib.sha256()
    for batch in work.parts:
        for name, column in sorted(batch.rows.items()):
            digest.update(name.encode())
            for array in (column.values, column.offsets) if isinstance(column, Ragged) else (column,):
                digest.update(np.asarray(array, "<f8").tobytes())
    return digest.hexdigest()[:16]


class _Probe(Stepper):
    """Records all that passes through the first step."""

    trace: FirstStep

    def _step(self, position: Position, work: Work) -> list[SupportsFloat]:
        tell("batch", step=1, digest=_digest(work))
        return super()._step(position, work)

    def _backward(self, step: int, part: int, batch: Batch, loss: Callable[[Ops], Tensor]) -> SupportsFloat:
        # A pass of its own, because a back end may leave its fused kernels while it is watched.
        if part == 0:
            self.session.run(lambda ops: self._watch(ops, loss))
        return super()._backward(step, part, batch, loss)

    def _watch(self, ops: Ops, loss: Callable[[Ops], Tensor]) -> None:
        calls: Counter[str] = Counter()

        def record(name: str, output: Tensor) -> None:
            calls[name] += 1
            place = name if calls[name] == 1 else f"{name} (use {calls[name]})"
            most = None if name == "logits" else _MOST_VALUES
            self.trace.layers.add(place, ops.to_numpy(output), most_values=most)

        ops.watcher, ops.random = record, self.plan.dropout(1, 0)
        try:
            loss(ops)
        finally:
            ops.watcher = None

    def _update(self, step: int, rate: float) -> None:
        self.trace.gradients.add_all(self.session.gradients())
        super()._update(step, rate)
        self.trace.weights.add_all(self.session.weights())


class _Run(Trainer):
    """The real training loop, saving nothing."""

    def _step(self, position: Position, work: Work) -> list[SupportsFloat]:
        tell("batch", step=position.step + 1, digest=_digest(work))
        return super()._step(position, work)

    def _save_model(self, result: dict[str, Any]) -> None:
        pass

    def _save_checkpoint(self, position: Position) -> None:
        pass


class _Relay(Listener):
    def __init__(self, position: Position) -> None:
        self._position = position

    def stepped(self, step: int, loss: float, learning_rate: float) -> None:
        tell("step", step=step, loss=loss, speed=self._position.examples / self._position.seconds)

    def evaluated(self, step: int, metrics: Mapping[str, float], *, best: bool) -> None:
        tell("evaluation", step=step, metrics=metrics)


def _peak_memory() -> int | None:
    """In bytes. On Linux, getrusage would count the peak of the process that started this one."""
    status = Path("/proc/self/status")
    if status.exists() and (peak := status.read_bytes().partition(b"VmHWM:")[2]):
        return int(peak.split()[0]) * 1024
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return None


def _start(job: Mapping[str, Any], settings: TrainSettings) -> tuple[Blueprint, Session]:
    backend = open_backend(job["backend"], job["device"])
    tell("opened", version=backend.version, device=backend.device)
    config = NetworkConfig.from_json(job["network"])
    stored = ChainMap(*(Trace(Path(folder)).loaders() for folder in job["weights"]))
    blueprint = Blueprint(config, build_network(config), StartingWeights(stored, [], []))
    return blueprint, start_session(blueprint, backend, settings)[0]


def run_side(job: Mapping[str, Any]) -> None:
    try:
        _do(job)
    except WenxinXError as error:  # such as a loss that is not finite: a result, and no fault of the user's
        tell("failed", cause=str(error))


def _do(job: Mapping[str, Any]) -> None:
    data = PreparedData(Entry(job["entry"]), task=TaskInfo.from_json(job["task"]))
    settings, folder, position = TrainSettings(**job["settings"]), Path(job["folder"]), Position()
    try:
        blueprint, session = _start(job, settings)
    except ConfigError as error:
        tell("refused", cause=str(error))
        return
    folder.mkdir()
    relay = _Relay(position)
    if job["probe"]:
        rows = data.splits["train"]
        plan = Schedule(settings, rows.num_rows)
        probe = _Probe(rows, blueprint.network, plan, session, accumulate=settings.accumulate)
        probe.trace = FirstStep(folder)
        step, loss, rate, _ = next(probe.steps(position, lambda _: True))
        relay.stepped(step, loss, rate)
    else:
        run = _Run(data, settings, blueprint, session, RunFolder(folder), listener=relay)
        metrics = run.run(position, progress=False).metrics
        score = metrics.get("dev", {}).get(settings.metric)
        tell("result", score=score, speed=metrics["train"]["examples_per_second"], memory=_peak_memory())
