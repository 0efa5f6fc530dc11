"""Finds tokenizers. Importing Transformers takes seconds, so each is converted once and kept."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path

from datasets_cache import Store
from datasets_cache.publishing import published
from wenxin_x._support.hub import (
    TOKENIZER_SUFFIXES,
    adapter_base,
    find_model_file,
    find_own_file,
    tokenizer_folder,
    with_stand_in,
)
from wenxin_x._support.sentence_files import encoder_of
from wenxin_x.data.tokenizers.base import (
    FORMAT_VERSION,
    SETTINGS_FILE,
    Tokenizer,
    digest_of,
    read_versioned,
)
from wenxin_x.data.tokenizers.plain import PlainTokenizer
from wenxin_x.data.tokenizers.pretrained import PretrainedTokenizer, restore
from wenxin_x.errors import ConfigError

CONVERTED_FOLDER = ".tokenizers"


def load_saved(folder: Path) -> Tokenizer:
    """Read what `Tokenizer.save` wrote."""
    settings = read_versioned(folder / SETTINGS_FILE)
    if "splitter" in settings:
        return PlainTokenizer.from_settings(settings)
    try:
        files = {Path(name).name: (folder / name).read_bytes() for name in settings.pop("files")}
    except OSError as error:
        raise ConfigError(
            f"{folder}: a tokenizer file cannot be read ({error}).\nFix: copy the whole folder again."
        ) from error
    tokenizer = restore(settings.pop("name"), settings, files)
    tokenizer.read_from = folder
    return tokenizer


def load_pretrained(name_or_folder: str | Path) -> Tokenizer:
    """Return the tokenizer of a named model, a model folder, or a run."""
    name = encoder_of(str(name_or_folder))
    if (base := adapter_base(name, "tokenizer")) and not find_own_file(name, "tokenizer_config.json"):
        find_model_file(name, "config.json")  # which says so if the base model is not to be found
        name = base
    return with_stand_in(name, "tokenizer", _load)


def _load(name: str) -> Tokenizer:
    for folder in (Path(name).expanduser(), Path(name, "model").expanduser()):
        if (folder / SETTINGS_FILE).is_file():
            return load_saved(folder)
    if (kept := _converted_folder(name)) is not None:
        with suppress(ConfigError, KeyError):  # absent or damaged: convert again
            tokenizer = load_saved(kept)
            if (kept / tokenizer.digest).exists():
                tokenizer.name = name
                return tokenizer

    from wenxin_x.data.tokenizers.conversion import convert

    converted = convert(name)
    if (kept := _converted_folder(name)) is not None:  # a download may have added files
        with suppress(OSError):  # a read-only cache only costs the conversion next time
            _keep(converted, kept)
    return converted


def _keep(tokenizer: PretrainedTokenizer, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with published(folder) as partial:
        tokenizer.save(partial)
        (partial / tokenizer.digest).touch()  # its name is the checksum
        shutil.rmtree(folder, ignore_errors=True)


def _converted_folder(name: str) -> Path | None:
    """Name the converted copy after the original's files, without asking the hub."""
    from importlib.metadata import version

    folder = _local_folder(name)
    if folder is None:
        return None
    files = {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest()
        for path in folder.iterdir()
        if path.suffix in TOKENIZER_SUFFIXES and path.is_file()
    }
    return Store().root / CONVERTED_FOLDER / digest_of([FORMAT_VERSION, version("transformers"), files])[:32]


def _local_folder(name: str) -> Path | None:
    if folder := tokenizer_folder(name):
        return folder
    from huggingface_hub import try_to_load_from_cache

    for filename in ("config.json", "tokenizer_config.json", "vocab.txt"):
        with suppress(ValueError):  # not a valid hub id; conversion reports it
            if isinstance(found := try_to_load_from_cache(name, filename), str):
                return Path(found).parent
    return None
