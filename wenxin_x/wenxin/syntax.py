"""Reads a config: JSON, with the comments and trailing commas that Wenxin's manual prints."""

import json
import re
from pathlib import Path
from typing import Any

from wenxin_x.errors import ConfigError

_STRING = r'"(?:\\.|[^"\\])*"'
_COMMENT = re.compile(rf"{_STRING}|(#[^\n]*)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*[}}\]])", re.DOTALL)


def read_config(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read ({error.strerror}).\nFix: check --param_path.") from error
    except UnicodeError as error:
        raise ConfigError(f"{path}: this is not UTF-8 text.\nFix: save the config as UTF-8.") from error
    for pattern in (_COMMENT, _TRAILING_COMMA):
        # Blanked rather than removed, so that an error's line and column are the file's.
        text = pattern.sub(lambda found: " " * len(found[0]) if found[1] else found[0], text)
    try:
        config = json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        raise ConfigError(
            f"{path}: line {error.lineno}, column {error.colno}: {error.msg.removesuffix(' at')}.\n"
            "Fix: correct the JSON there; a missing comma belongs after the value before. "
            "# comments and trailing commas are allowed."
        ) from error
    if not isinstance(config, dict):
        raise ConfigError(f"{path}: a config is a JSON object.\nFix: put its sections between {{ and }}.")
    return config


def without_nulls(value: Any) -> Any:
    """Drop keys whose value is null, or "None" as Wenxin also spells it: both mean unset."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item not in (None, "None")}
    return list(map(without_nulls, value)) if isinstance(value, list) else value
