"""Checks on arguments. Each error is also the built-in kind that MindText raises there."""

import inspect
from collections.abc import Mapping
from numbers import Integral
from typing import Any, TypeVar

from wenxin_x.errors import ConfigError

Settings = TypeVar("Settings")


class ArgumentError(ConfigError, TypeError):
    """An argument is unknown, or does not go with another."""


class NotCachedError(ConfigError, FileNotFoundError):
    """The cache holds no such entry."""


class UnknownSplitError(ConfigError, KeyError):
    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would quote the message


def check_count(name: str, value: object, *, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) < 2**31:
        raise ConfigError(f"{name} is {value!r}.\nFix: give a whole number from {least} to {2**31 - 1}.")


def from_keywords(settings: type[Settings], keywords: Mapping[str, Any]) -> Settings:
    """Gather a public function's keywords into the settings object that has fields of their names."""
    return settings(**{name: keywords[name] for name in inspect.signature(settings).parameters})
