"""Refuses a prediction that holds NaN or infinity."""

import math
from contextlib import suppress
from typing import Any

from wenxin_x.data.examples import Example
from wenxin_x.errors import ConfigError
from wenxin_x.families.base import Prediction


def _is_finite(value: Any) -> bool:
    if not isinstance(value, dict | list):
        return not isinstance(value, float) or math.isfinite(value)
    items = value.values() if isinstance(value, dict) else value
    if isinstance(next(iter(items), None), float):
        with suppress(TypeError):  # thousands of scores are checked at once
            return math.isfinite(sum(items))
    return all(map(_is_finite, items))


def require_finite(example: Example, prediction: Prediction) -> None:
    if not _is_finite(prediction):
        raise ConfigError(
            f"{example.file}:{example.line}: the model's output for this input is not a finite number, so "
            "its weights are damaged or its training diverged.\n"
            "Fix: restore the model from a copy, or train again."
        )
