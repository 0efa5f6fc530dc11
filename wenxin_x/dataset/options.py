"""What the command line's data options mean."""

from dataclasses import replace
from typing import Any

from wenxin_x.architectures.base import preset_named
from wenxin_x.dataset.base import Dataset
from wenxin_x.dataset.registry import dataset_class
from wenxin_x.dataset.settings import PLAIN_TOKENIZERS


def open_dataset(
    task: str,
    *,
    data: Any = None,
    model: str | None = None,
    tokenizer: str | None = None,
    max_length: int | None = None,
    **options: Any,
) -> Dataset:
    """Return the data set with the task's defaults filled in, and truncation on. None means unset."""
    options = {name: value for name, value in options.items() if value is not None}
    kind = dataset_class(task)
    options.setdefault("truncation_strategy", True)
    if max_length is None and "buckets" not in options:
        max_length = kind.defaults.max_length
    preset = preset_named(model or kind.defaults.model)
    if preset and preset.min_freq > 1 and tokenizer in (None, *PLAIN_TOKENIZERS):
        options.setdefault("min_freq", preset.min_freq)
    dataset = kind(data, tokenizer, max_length=max_length, **options)
    if tokenizer is None:
        info = dataset._task_info()
        if preset is None:
            tokenizer = model or info.defaults.model
        elif info.lang == "zh":
            tokenizer = "cn-char"
        dataset._settings = replace(dataset._settings, tokenizer=tokenizer)
    return dataset
