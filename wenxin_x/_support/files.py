"""Our versioned JSON files, and output folders."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from datasets_cache.publishing import NameTakenError, published
from wenxin_x.errors import ConfigError


def strict_json(value: Any, **options: Any) -> str:
    """`json.dumps`, with null for NaN and the infinities, which JSON does not have."""
    try:
        return json.dumps(value, allow_nan=False, **options)
    except ValueError:
        return json.dumps(json.loads(json.dumps(value, **options), parse_constant=lambda _: None), **options)


def unreadable(path: Path, cause: object) -> ConfigError:
    return ConfigError(f"{path}: cannot be read ({cause}).\nFix: restore the file from a copy.")


def write_json(path: Path, content: Mapping[str, Any] | list[Any]) -> None:
    with published(path) as partial:
        text = strict_json(content, ensure_ascii=False, indent=2) + "\n"
        partial.write_text(text, "utf-8", "backslashreplace")  # a file's name need not be valid Unicode


def read_json(path: Path, *, newest_version: int) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        too_new = content["format_version"] > newest_version
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise unreadable(path, error) from error
    if too_new:
        raise ConfigError(
            f"{path}: its format version is {content['format_version']}, and this wenxin-x reads up to "
            f"{newest_version}.\nFix: upgrade wenxin-x."
        )
    return content


def read_json_object(path: Path) -> dict[str, Any]:
    """Read another tool's file."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise ConfigError(
            f"{path}: this is not valid JSON ({error}).\nFix: correct it, or download it again."
        ) from error
    if not isinstance(content, dict):
        raise ConfigError(f"{path}: expected a JSON object.\nFix: correct it, or download it again.")
    return content


def file_of_ours(model: str, name: str) -> Path | None:
    """Return the file of that name in one of our model folders, or in the run that holds the folder."""
    places = (Path(model, inner, name).expanduser() for inner in ("", "model"))
    return next((path for path in places if path.is_file()), None)


def check_output(source: Path, target: Path, *, overwrite: bool) -> None:
    if not target.exists():
        return
    if source.exists() and source.samefile(target):
        raise ConfigError(
            f"{target} is the input file; writing to it would lose it.\nFix: choose another --output."
        )
    if not target.is_file():
        raise ConfigError(f"{target} is a folder or a device.\nFix: give --output the name of a new file.")
    if not overwrite:
        raise ConfigError(f"{target} already exists.\nFix: choose another --output, or add --overwrite.")


@contextmanager
def new_output(path: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """`published`, for a file or folder that the user named. Neither it nor a newcomer there is lost."""
    place = path.resolve()
    place.parent.mkdir(parents=True, exist_ok=True)
    try:
        with published(place, replace=overwrite) as partial:
            yield partial
    except NameTakenError as taken:
        raise ConfigError(
            f"{path} appeared while this command ran, and was not replaced. The whole result is in "
            f"{taken.kept}.\nFix: use that, or rename it."
        ) from None


def require_free_folder(path: Path, *, but: str = "") -> None:
    """Refuse an output folder that holds anything other than the file or folder `but`."""
    if path.exists() and (not path.is_dir() or any(child.name != but for child in path.iterdir())):
        raise ConfigError(
            f"{path} exists and is not an empty folder.\nFix: choose a new folder for --output."
        )
