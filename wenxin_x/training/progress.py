"""The progress bar, on standard error. Where that is not a terminal, a line now and then takes its place."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeAlias

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

Report: TypeAlias = Callable[[int, float, float], None]  # step, loss, examples a second
_SECONDS_BETWEEN_LINES = 30


@contextmanager
def progress_bar(first_step: int, steps: int, *, shown: bool) -> Iterator[Report]:
    console = Console(stderr=True, quiet=not shown)
    columns = BarColumn(bar_width=20), TextColumn("{task.description}")
    started = last_line = time.monotonic()
    recent_loss: float | None = None

    def report(step: int, loss: float, speed: float) -> None:
        nonlocal last_line, recent_loss
        now = time.monotonic()
        recent_loss = loss if recent_loss is None else 0.9 * recent_loss + 0.1 * loss
        left = timedelta(seconds=round((now - started) / (step - first_step) * (steps - step)))
        status = f"step {step}/{steps}  loss {recent_loss:.4f}  {speed:,.1f} examples/s  {left} left"
        bar.update(task, completed=step, description=status)
        if not console.is_terminal and (now - last_line > _SECONDS_BETWEEN_LINES or step == steps):
            console.out(status, highlight=False)
            last_line = now

    with Progress(*columns, console=console, disable=not console.is_terminal, refresh_per_second=2) as bar:
        task = bar.add_task("starting", total=steps, completed=first_step)
        yield report
