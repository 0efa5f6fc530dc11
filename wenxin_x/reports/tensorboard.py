"""A run's curves as TensorBoard events."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wenxin_x.errors import ConfigError
from wenxin_x.reports.reporter import only_warning, warn
from wenxin_x.training.loop import Loop, LoopCallback


def require_tensorboard() -> Any:
    """Return the library's writer class."""
    try:
        from tensorboardX import SummaryWriter
    except ImportError as error:
        raise ConfigError(
            f"TensorBoard logs need tensorboardX ({error}).\n"
            'Fix: install the extra; in a checkout of wenxin-x, run pip install ".[tensorboard]".'
        ) from error
    return SummaryWriter


class TensorBoard(LoopCallback):
    """A fault here costs a warning, and never the run."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()  # the library takes a name such as "s3:1" for a remote store
        self._writer: Any = None

    def on_start(self, loop: Loop) -> None:
        done = loop.position.step
        with only_warning("the TensorBoard log cannot be opened"):
            # Purging hides the steps that an interrupted run logged after its last checkpoint.
            self._writer = require_tensorboard()(
                str(self._folder), purge_step=done + 1, flush_secs=10, filename_suffix=f".{done}"
            )

    def on_step(self, loop: Loop) -> None:
        step, loss, rate, _ = loop.stepped
        self._add("train", step, {"loss": loss, "learning_rate": rate})

    def on_evaluation(self, loop: Loop) -> None:
        self._add("dev", loop.position.step, loop.evaluation.get("metrics", {}))

    def _add(self, group: str, step: int, values: Mapping[str, float]) -> None:
        try:
            for name, value in values.items() if self._writer else ():
                self._writer.add_scalar(f"{group}/{name}", value, step)
        except Exception as error:
            self._writer = None
            warn("the TensorBoard log stops here", error)

    def close(self) -> None:
        if self._writer:
            with only_warning("the TensorBoard log may be incomplete"):
                self._writer.close()
