"""What a user adds to a run: callbacks, a loss and metrics."""

import math
import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from wenxin_x._support.suggest import unknown_name
from wenxin_x.data.examples import Example
from wenxin_x.data.formats.code import code_fingerprint
from wenxin_x.errors import ConfigError
from wenxin_x.families.base import Prediction
from wenxin_x.networks import Batch, Ops, Tensor
from wenxin_x.runtime.workers.channel import Channel
from wenxin_x.runtime.workers.joining import by_leader
from wenxin_x.training.loop import Loop, LoopCallback

_MOMENTS = ("on_start", "on_step", "on_evaluation", "on_end")
_FUNCTIONS = "functions.pickle"

Loss: TypeAlias = Callable[[Ops, Tensor, Batch], Tensor]
Metric: TypeAlias = Callable[[Sequence[Example], Sequence[Prediction]], float]


@dataclass(kw_only=True)
class Event:
    """Where a run stands. `loss` and `learning_rate` are the latest step's, and None before the first."""

    step: int
    loss: float | None
    learning_rate: float | None
    metrics: dict[str, float]  # in on_evaluation its scores, and in on_end the kept model's; else empty
    path: Path  # the run folder
    _stopped: bool = field(default=False, init=False, repr=False)

    def stop(self) -> None:
        """End the run early. It is still evaluated, and gets its model, metrics and report."""
        self._stopped = True


class Callback:
    """Override any of these. With workers, they still run once, in the process that called `train`."""

    def on_start(self, event: Event) -> None: ...

    def on_step(self, event: Event) -> None: ...

    def on_evaluation(self, event: Event) -> None: ...

    def on_end(self, event: Event) -> None: ...


def _tell(callbacks: Sequence[Callback], moment: str, values: Mapping[str, Any]) -> bool:
    """Return whether a callback asked to stop."""
    event = Event(**{**values, "metrics": dict(values["metrics"]), "path": Path(values["path"])})
    for callback in callbacks:
        getattr(callback, moment)(event)
    return event._stopped


@dataclass(frozen=True)
class Additions:
    tell: Callable[[str, Mapping[str, Any]], bool] | None = None
    loss: Loss | None = None
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    described: Mapping[str, str] | None = None  # by the parent: a worker's copies would hash differently

    @classmethod
    def given(cls, callbacks: Any, loss: Any, metrics: Any) -> "Additions":
        listed = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks] * (callbacks is not None)
        for each in listed:
            if not isinstance(each, Callback):
                raise ConfigError(
                    f"callbacks holds {each!r:.60}.\nFix: give instances of subclasses of wenxin_x.Callback."
                )
            for name in (name for name in dir(each) if name.startswith("on_") and name not in _MOMENTS):
                if callable(getattr(each, name)):
                    raise unknown_name(f"method of {type(each).__name__}", name, _MOMENTS)
        if loss is not None and not callable(loss):
            raise ConfigError(f"loss is {loss!r:.60}.\nFix: give a function of (ops, logits, batch).")
        metrics = {} if metrics is None else metrics
        if not (
            isinstance(metrics, Mapping)
            and all(isinstance(k, str) and callable(f) for k, f in metrics.items())
        ):
            raise ConfigError(
                f"metrics is {metrics!r:.60}.\nFix: map each name to a function of (examples, predictions). "
                "To choose the metric that picks the best model, use metric=."
            )
        return cls(partial(_tell, listed) if listed else None, loss, dict(metrics))

    def check_names(self, built_in: Iterable[str]) -> None:
        for name in self.metrics.keys() & {*built_in, "loss"}:
            raise ConfigError(f"This task already has a metric {name!r}.\nFix: give yours another name.")

    def describe(self, metric: str) -> dict[str, str]:
        """Name the functions that decide a run, with digests of their code and values, for a resume."""
        functions = {"loss": self.loss, "metric_function": self.metrics.get(metric)}
        return (
            dict(self.described)
            if self.described is not None
            else {
                role: f"{getattr(each, '__name__', type(each).__name__)} ({code_fingerprint(each)[:8]})"
                for role, each in functions.items()
                if each
            }
        )

    def summed_loss(self, ops: Ops, logits: Tensor, batch: Batch) -> Tensor:
        assert self.loss, "the caller checks"
        losses = self.loss(ops, logits, batch)
        if not hasattr(losses, "shape") or isinstance(losses, np.ndarray | np.generic):
            raise ConfigError(
                f"The loss returned a {type(losses).__name__}, which has no gradient.\n"
                "Fix: compute it from `logits` with the methods of `ops`, and return that tensor."
            )
        if len(losses.shape) == 2 and losses.shape[1] not in (1, logits.shape[1]):
            raise ConfigError(
                f"The loss has the shape {list(losses.shape)}, and the logits {list(logits.shape)}.\n"
                "Fix: make each row's value a column, with [:, None]; or, if this is meant, use ops.total."
            )
        return ops.total(losses)

    def measure(self, scored: Sequence[tuple[Example, Prediction]]) -> dict[str, float]:
        examples, predictions = map(list, zip(*scored, strict=True))
        scores = {name: metric(examples, predictions) for name, metric in self.metrics.items()}
        for name, score in scores.items():
            if not (isinstance(score, Real) and math.isfinite(score)):
                raise ConfigError(
                    f"The metric {name} gave {score!r:.60}.\nFix: make it return one finite number."
                )
        return {name: float(score) for name, score in scores.items()}

    def hand_over(self, folder: Path, metric: str) -> None:
        """The one pickle here: the user's own functions, for their own workers, in a private folder."""
        import cloudpickle

        try:
            (folder / _FUNCTIONS).write_bytes(
                cloudpickle.dumps((bool(self.tell), self.loss, self.metrics, self.describe(metric)))
            )
        except (TypeError, pickle.PicklingError) as error:
            raise ConfigError(
                f"The loss or a metric cannot be sent to the workers ({error}).\n"
                "Fix: make it a function that holds no open file, lock or connection."
            ) from error

    @classmethod
    def received(cls, parent: Channel) -> "Additions":
        """In a worker. The callbacks stay in the parent, which is asked at each moment."""
        has_callbacks, *others = pickle.loads((parent.folder / _FUNCTIONS).read_bytes())
        return cls(parent.ask if has_callbacks else None, *others)


class UsersCallbacks(LoopCallback):
    def __init__(self, tell: Callable[[str, Mapping[str, Any]], bool], path: Path) -> None:
        self._tell, self._path = tell, path

    def _pass_on(self, loop: Loop, moment: str, metrics: Mapping[str, float]) -> None:
        step, loss, rate, _ = loop.stepped
        latest = (
            {"loss": loss, "learning_rate": rate}
            if math.isfinite(loss)
            else {"loss": None, "learning_rate": None}
        )
        values = {"step": step, **latest, "metrics": metrics, "path": str(self._path)}
        loop.stopping |= by_leader(loop.team, lambda: self._tell(moment, values))

    def on_start(self, loop: Loop) -> None:
        self._pass_on(loop, "on_start", {})

    def on_step(self, loop: Loop) -> None:
        self._pass_on(loop, "on_step", {})

    def on_evaluation(self, loop: Loop) -> None:
        if "metrics" in loop.evaluation:
            self._pass_on(loop, "on_evaluation", loop.evaluation["metrics"])

    def on_end(self, loop: Loop) -> None:
        self._pass_on(loop, "on_end", loop.summary.get("dev", {}))
