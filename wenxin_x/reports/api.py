"""Reports on a run as it trains."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from wenxin_x.data.prepared import PreparedData
from wenxin_x.reports.listener import Listener
from wenxin_x.reports.tensorboard import EventLog


class _Reporter(Listener):
    def __init__(self, events: EventLog | None) -> None:
        self._events = events

    def stepped(self, step: int, loss: float, learning_rate: float) -> None:
        if self._events:
            self._events.add("train", step, {"loss": loss, "learning_rate": learning_rate})

    def evaluated(self, step: int, metrics: Mapping[str, float], *, best: bool) -> None:
        if self._events:
            self._events.add("dev", step, metrics)


@contextmanager
def reporting(
    run: Path, data: PreparedData, *, steps_done: int = 0, tensorboard: bool = False
) -> Iterator[Listener]:
    events = EventLog(run / "tensorboard", steps_done=steps_done) if tensorboard else None
    try:
        yield _Reporter(events)
    finally:
        if events:
            events.close()
