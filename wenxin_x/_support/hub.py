"""Hugging Face's libraries, and a pretrained model's files in a folder or on their hub."""

import logging
from importlib import import_module
from pathlib import Path
from typing import Any

from wenxin_x.errors import ConfigError


def import_transformers() -> Any:
    """Without its notice that models need PyTorch, which is not true of ours."""

    def is_true(record: logging.LogRecord) -> bool:
        return "PyTorch was not found" not in record.getMessage()

    logger = logging.getLogger("transformers")
    logger.addFilter(is_true)
    try:
        return import_module("transformers")
    finally:
        logger.removeFilter(is_true)


def find_model_file(model: str, filename: str) -> Path | None:
    """Return the local path of one file of `model`, or None if the model has no such file.

    A file that was downloaded before is used without asking the hub again.
    """
    folder = Path(model).expanduser()
    if folder.is_dir():
        return folder / filename if (folder / filename).is_file() else None

    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        known = try_to_load_from_cache(model, filename)
        if known is not None:
            return Path(known) if isinstance(known, str) else None
        return Path(hf_hub_download(model, filename))
    except (errors.HFValidationError, errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
        if _only_the_file_is_missing(error):
            return None
        cause = next(iter(str(error.__cause__ or error).strip().splitlines()), type(error).__name__)
        raise ConfigError(
            f"Unknown model {model!r}: it is not a folder, and the hub did not supply its {filename} "
            f"({cause}).\nFix: check the spelling and the network, or give the path of a model folder."
        ) from error


def _only_the_file_is_missing(error: Exception) -> bool:
    from huggingface_hub import errors

    # Mirrors answer a bare 404 where the hub itself names the missing entry.
    answer = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
    return (
        isinstance(answer, errors.HfHubHTTPError)
        and not isinstance(answer, errors.RepositoryNotFoundError)
        and answer.response.status_code == 404
    )
