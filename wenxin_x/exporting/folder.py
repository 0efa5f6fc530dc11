"""An exported folder's description, export.json. The tokenizer and the length rules lie beside it."""

from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from wenxin_x._files import read_json, write_json
from wenxin_x.models.folder import SavedModel, describe_model

FORMAT_VERSION = 1
DESCRIPTION = "export.json"


def is_export(path: Path) -> bool:
    return (path.expanduser() / DESCRIPTION).is_file()


def write_description(folder: Path, model: SavedModel, format: str, details: Mapping[str, Any]) -> None:
    description = {
        "format_version": FORMAT_VERSION,
        "format": format,
        "written_by": f"wenxin-x {version('wenxin-x')}",
        **details,
        **describe_model(model),
    }
    write_json(folder / DESCRIPTION, description)


def read_description(folder: Path) -> dict[str, Any]:
    return read_json(folder / DESCRIPTION, newest_version=FORMAT_VERSION)
