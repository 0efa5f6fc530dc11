"""Finds a pretrained model's files, in a folder or on the Hugging Face hub."""

from pathlib import Path

from wenxin_x.errors import ConfigError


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
    except errors.RemoteEntryNotFoundError:
        return None
    except (errors.HFValidationError, errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
        cause = next(iter(str(error.__cause__ or error).strip().splitlines()), type(error).__name__)
        raise ConfigError(
            f"Unknown model {model!r}: it is not a folder, and the hub did not supply its {filename} "
            f"({cause}).\nFix: check the spelling and the network, or give the path of a model folder."
        ) from error
