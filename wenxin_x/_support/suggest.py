"""One wording for every unknown name."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from wenxin_x.errors import ConfigError

_LIKENESS = 0.7  # below it, two names share letters by chance: scheduler and shuffle
_NAMES_SHOWN = 100


def nearest_name(name: object, valid: Iterable[str]) -> str | None:
    """Return the name that `name` misspells or cuts short, if there is one."""
    typed, choices = str(name).casefold(), {choice.casefold(): choice for choice in valid}
    close = get_close_matches(typed, choices, n=1, cutoff=_LIKENESS)
    begun = [choice for choice in choices if len(typed) > 2 and choice.startswith(typed)]
    found = close or begun * (len(begun) == 1)
    return choices[found[0]] if found else None


def listed(names: Sequence[str], most: int = _NAMES_SHOWN) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def unknown_name(kind: str, name: object, valid: Iterable[str]) -> ConfigError:
    """Return the error for a name outside `valid`, listing them and pointing at the nearest."""
    choices = list(valid)
    hint = f" Did you mean {nearest!r}?" if (nearest := nearest_name(name, choices)) else ""
    return ConfigError(f"Unknown {kind} {name!r}.{hint}\nFix: use one of {listed(choices)}.")
