"""Faults that the user can fix. Each message gives the place, the cause and a line starting "Fix:"."""

__all__ = ["ConfigError", "DataError", "TrainingError", "WenxinXError", "WenxinXWarning"]

# Control codes other than the tab and the line feed, and the marks that reverse a line.
_STEERING = (*range(9), *range(11, 32), *range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A))
_SPELT_OUT = {code: ascii(chr(code))[1:-1] for code in _STEERING}


def printable(text: str) -> str:
    """Spell out what a terminal would obey. Messages quote labels and file names, which may hold anything."""
    return text.translate(_SPELT_OUT)


class WenxinXError(Exception):
    """Base of the errors that the command line prints without a traceback, with exit status 2."""

    def __str__(self) -> str:
        return printable(super().__str__())


class ConfigError(WenxinXError, ValueError):
    """A setting, a model or an output path cannot be used."""


class DataError(WenxinXError, ValueError):
    """A data file or one of its rows cannot be used."""


class TrainingError(WenxinXError, RuntimeError):
    """A run had to stop; what it saved before is intact."""


class WenxinXWarning(UserWarning):
    """Something that may change a result, but does not stop the work."""

    def __str__(self) -> str:
        return printable(super().__str__())


def cause_of(error: Exception) -> str:
    """Our own messages explain themselves. Another's needs its kind."""
    return str(error) if isinstance(error, WenxinXError) else f"{type(error).__name__}: {error}"
