"""Range checks for settings."""

import math
from numbers import Integral, Real

from wenxin_x.errors import ConfigError


def check_whole_numbers(settings: object, *names: str, least: int = 1) -> None:
    """Require each named attribute to be None, or a whole number from `least` up."""
    for name in names:
        value = getattr(settings, name)
        if value is not None and (not isinstance(value, Integral) or int(value) < least):
            raise ConfigError(f"{name} is {value!r}.\nFix: use a whole number, {least} or more.")


def check_range(name: str, value: object, *, below: float = math.inf, zero: bool = True) -> None:
    """Require None, or a number that is not negative and lies under `below`."""
    if value is not None and not (isinstance(value, Real) and 0 <= float(value) < below and (zero or value)):
        bounds = ("from 0" if zero else "above 0") + (f", below {below:g}" if below < math.inf else "")
        raise ConfigError(f"{name} is {value!r}.\nFix: use a number {bounds}.")
