"""The two ways in which `train` and `evaluate` are given data."""

from collections.abc import Mapping
from typing import Any

from wenxin_x.data.batching import Splits
from wenxin_x.dataset.base import Dataset
from wenxin_x.dataset.options import open_dataset
from wenxin_x.errors import ConfigError


def as_dataset(
    data: Any, task: str | None, model: str | None, options: Mapping[str, Any]
) -> Dataset | Splits:
    if isinstance(data, Dataset | Splits):
        if extra := [*(["task"] if task else []), *options]:
            raise ConfigError(
                f"{', '.join(extra)} cannot be given here: the data set object has its own settings.\n"
                "Fix: check the spelling, or give it to the data set's constructor."
            )
        return data
    if task is None:
        raise ConfigError("No data was named.\nFix: pass a data set object, or name a task.")
    return open_dataset(task, data=data, model=model, **options)
