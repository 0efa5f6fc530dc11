"""Faults that the user can fix. Each message gives the place, the cause and a line starting "Fix:"."""

__all__ = ["ConfigError", "DataError", "TrainingError", "WenxinXError", "WenxinXWarning"]


class WenxinXError(Exception):
    """Base of the errors that the command line prints without a traceback, with exit status 2."""


class ConfigError(WenxinXError, ValueError):
    """A setting, a model or an output path cannot be used."""


class DataError(WenxinXError, ValueError):
    """A data file or one of its rows cannot be used."""


class TrainingError(WenxinXError, RuntimeError):
    """A run had to stop; what it saved before is intact."""


class WenxinXWarning(UserWarning):
    """Something that may change a result, but does not stop the work."""
