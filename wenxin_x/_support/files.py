"""Writing files whole or not at all, and reading our versioned JSON."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wenxin_x.errors import ConfigError


@contextmanager
def published(path: Path) -> Iterator[Path]:
    """Yield a place beside `path` for a new file or folder, and rename it to `path` once it is on disk."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
        for file in [partial, *partial.rglob("*")]:
            if file.is_file():
                with file.open("r+b") as written:
                    os.fsync(written.fileno())
        partial.replace(path)
    finally:
        _remove(partial)


def remove_leftovers(folder: Path) -> None:
    """Remove what a killed writer left unpublished. The caller must own `folder`."""
    for partial in list(folder.rglob(".*.partial")):
        _remove(partial)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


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
