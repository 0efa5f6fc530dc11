"""A run's curves as TensorBoard events."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wenxin_x.errors import ConfigError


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


class EventLog:
    def __init__(self, folder: Path, *, steps_done: int) -> None:
        # An absolute path, because the library takes a name such as "s3:1" for a remote store.
        # Purging hides the steps that an interrupted run logged after its last checkpoint.
        self._writer = require_tensorboard()(
            str(folder.absolute()), purge_step=steps_done + 1, flush_secs=10, filename_suffix=f".{steps_done}"
        )

    def add(self, group: str, step: int, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self._writer.add_scalar(f"{group}/{name}", value, step)

    def close(self) -> None:
        self._writer.close()
