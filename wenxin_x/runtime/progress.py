"""The progress bar, on standard error. Where that is not a terminal, a line now and then takes its place."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from functools import partial
from typing import TypeAlias

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from wenxin_x.runtime.workers.channel import Channel

Report: TypeAlias = Callable[[int, float, float], None]  # step, loss, examples a second
Display: TypeAlias = Callable[[int, int, str], None]  # step, steps, status
_SECONDS_BETWEEN_LINES = 30
_REFRESHES_A_SECOND = 2


@contextmanager
def on_console() -> Iterator[Display]:
    console, last_line = Console(stderr=True), time.monotonic()
    columns = BarColumn(bar_width=20), TextColumn("{task.description}")

    def display(step: int, steps: int, status: str) -> None:
        nonlocal last_line
        bar.update(task, completed=step, total=steps, description=status)
        now = time.monotonic()
        if not console.is_terminal and (now - last_line > _SECONDS_BETWEEN_LINES or step == steps):
            console.out(status, highlight=False)
            last_line = now

    hidden = not console.is_terminal
    with Progress(*columns, console=console, disable=hidden, refresh_per_second=_REFRESHES_A_SECOND) as bar:
        task = bar.add_task("starting", total=None)
        yield display


@contextmanager
def progress_bar(first_step: int, steps: int, *, shown: bool) -> Iterator[Report]:
    """In a worker that we launched, the parent draws the bar."""
    if not shown:
        yield lambda step, loss, speed: None
        return
    started, last_shown = time.monotonic(), -math.inf
    recent_loss: float | None = None

    def report(step: int, loss: float, speed: float) -> None:
        nonlocal last_shown, recent_loss
        now = time.monotonic()
        recent_loss = loss if recent_loss is None else 0.9 * recent_loss + 0.1 * loss
        if now - last_shown > 1 / _REFRESHES_A_SECOND or step == steps:
            left = timedelta(seconds=round((now - started) / (step - first_step) * (steps - step)))
            display(
                step,
                steps,
                f"step {step}/{steps}  loss {recent_loss:.4f}  {speed:,.1f} examples/s  {left} left",
            )
            last_shown = now

    parent = Channel.to_parent
    with nullcontext(partial(parent.send, "progress")) if parent else on_console() as display:
        yield report
