"""One wording for every unknown name."""

from collections.abc import Iterable
from difflib import get_close_matches

from wenxin_x.errors import ConfigError


def unknown_name(kind: str, name: object, valid: Iterable[str]) -> ConfigError:
    """Return the error for a name outside `valid`, listing them and pointing at the nearest."""
    choices = list(valid)
    nearest = get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return ConfigError(f"Unknown {kind} {name!r}.{hint}\nFix: use one of {', '.join(choices)}.")
