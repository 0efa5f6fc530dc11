"""Errors that the user can fix, as JSON, so that another process can raise them as they were."""

from datasets_cache import CacheError
from wenxin_x.errors import ConfigError, DataError, TrainingError, WenxinXError

PLAIN_FAULTS = (ConfigError, DataError, TrainingError, WenxinXError, CacheError, OSError)


def fault_to_json(error: Exception) -> list[str]:
    return [next(kind.__name__ for kind in PLAIN_FAULTS if isinstance(error, kind)), str(error)]


def fault_from_json(stored: list[str]) -> Exception:
    name, message = stored
    return next(kind for kind in PLAIN_FAULTS if kind.__name__ == name)(message)
