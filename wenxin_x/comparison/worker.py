"""What runs in one side's process."""

import hashlib
import sys
from collections import ChainMap, Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, SupportsFloat, cast

import numpy as np

from datasets_cache import Ragged
from wenxin_x._support.processes import send
from wenxin_x.comparison.traces import FirstStep, Trace
from wenxin_x.errors import ConfigError, WenxinXError
from wenxin_x.networks import Batch, Ops, Tensor
from wenxin_x.runtime.backend import open_backend
from wenxin_x.training.batches import Work
from wenxin_x.training.checkpoints import Position
from wenxin_x.training.job import TrainingJob
from wenxin_x.training.loop import Loop, LoopCallback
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


class _Telling(Stepper):
    def _step(self, position: Position, work: Work) -> list[SupportsFloat]:
        tell("batch", step=position.step + 1, digest=_digest(work))
        return super()._step(position, work)


class _Relay(LoopCallback):
    def on_step(self, loop: Loop) -> None:
        tell("step", step=loop.stepped.step, loss=loop.stepped.loss, speed=loop.position.speed)

    def on_evaluation(self, loop: Loop) -> None:
        if "metrics" in loop.evaluation:
            tell("evaluation", step=loop.position.step, metrics=loop.evaluation["metrics"])


class _Probe(_Telling):
    """Records all that passes through the first step."""

    trace: FirstStep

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

        ops.watcher, ops.random = record, self.schedule.dropout(1, 0)
        try:
            loss(ops)
        finally:
            ops.watcher = None

    def _update(self, step: int, rate: float) -> None:
        self.trace.gradients.add_all(self.session.gradients())
        super()._update(step, rate)
        self.trace.weights.add_all(self.session.weights())


def _peak_memory() -> int | None:
    """In bytes. On Linux, getrusage would count the peak of the process that started this one."""
    status = Path("/proc/self/status")
    if status.exists() and (peak := status.read_bytes().partition(b"VmHWM:")[2]):
        return int(peak.split()[0]) * 1024
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return None


def run_side(stored: Mapping[str, Any], weights: Sequence[str], trace: str | None) -> None:
    """Record the first step into `trace`, or else run the real loop with nothing saved."""
    try:
        job = TrainingJob.from_json(stored, ChainMap(*(cast(Any, Trace(Path(each))) for each in weights)))
        backend = open_backend(job.options.backend, job.options.device)
        tell("opened", version=backend.version, device=backend.device)
        # The first side fits it for all. Each one's own would differ by more than a step does.
        head = Trace(Path(weights[0]).with_name("fitted-head"))
        if not head:
            head.add_all(job.fitted_head(backend))
        session, position = replace(job, head_start=head).start(backend)
    except ConfigError as error:
        tell("refused", cause=str(error))
        return
    try:
        if trace:
            Path(trace).mkdir()
            probe = cast(_Probe, job.stepper(session, kind=_Probe))
            probe.trace = FirstStep(Path(trace))
            tell("step", step=1, loss=next(probe.steps(position, lambda _: True)).loss, speed=position.speed)
        else:
            summary = Loop(job.stepper(session, kind=_Telling), position, [_Relay(), *job.judges()]).run()
            score = summary.get("dev", {}).get(job.settings.metric)
            tell("result", score=score, speed=position.speed, memory=_peak_memory())
    except WenxinXError as error:  # such as a loss that is not finite: a result, and no fault of the user's
        tell("failed", cause=str(error))
