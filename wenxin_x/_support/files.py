"""Our versioned JSON files, and output folders."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from datasets_cache.publishing import published
from wenxin_x.errors import ConfigError


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    with published(path) as partial:
        partial.write_text(json.dumps(content, ensure_ascii=False, indent=2) + "\n", encoding="utf-8")


def read_json(path: Path, *, newest_version: int) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        too_new = content["format_version"] > newest_version
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ConfigError(f"{path}: cannot be read ({error}).\nFix: restore the file from a copy.") from error
    if too_new:
        raise ConfigError(
            f"{path}: its format version is {content['format_version']}, and this wenxin-x reads up to "
            f"{newest_version}.\nFix: upgrade wenxin-x."
        )
    return content


def require_free_folder(path: Path, *, but: str = "") -> None:
    """Refuse an output folder that holds anything other than the file or folder `but`."""
    if path.exists() and (not path.is_dir() or any(child.name != but for child in path.iterdir())):
        raise ConfigError(
            f"{path} exists and is not an empty folder.\nFix: choose a new folder for --output."
        )
