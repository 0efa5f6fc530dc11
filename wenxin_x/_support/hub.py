"""A pretrained model's files: in a folder, on Hugging Face's hub, on ModelScope or at Baidu's address."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeVar

from datasets_cache.publishing import NO_ROOM
from wenxin_x._support import ernie, modelscope
from wenxin_x._support.files import read_json_object
from wenxin_x._support.transfer import TransferError, downloads_folder
from wenxin_x.errors import ConfigError, WenxinXWarning

logger = logging.getLogger("wenxin_x")

T = TypeVar("T")
Part: TypeAlias = Literal["tokenizer", "weights"]

OTHER_SOURCES = (
    "set HF_ENDPOINT to a mirror of the hub, name a model on ModelScope as modelscope:OWNER/NAME, "
    "or give the path of a local model folder."
)
# Vocabularies, merge lists, SentencePiece models and configs; never weights.
TOKENIZER_SUFFIXES = {".json", ".txt", ".model", ".spm", ".codes", ".bpe", ".tiktoken", ".tokenizer"}
TOKENIZER_SUFFIXES |= {".jinja"}  # a chat template
ADAPTER_CONFIG = "adapter_config.json"  # PEFT's
WHOLE_WEIGHTS = (
    *("model.safetensors", "model.safetensors.index.json"),
    *("pytorch_model.bin", "pytorch_model.bin.index.json"),
)
_ERNIE_CONVERTER = "nghuyong/"  # the hub's ERNIEs are PaddleNLP's, converted under this name


def import_transformers() -> Any:
    """Without its notice that models need PyTorch, which is not true of ours."""

    def is_true(record: logging.LogRecord) -> bool:
        return "PyTorch was not found" not in record.getMessage()

    theirs = logging.getLogger("transformers")
    theirs.addFilter(is_true)
    try:
        return import_module("transformers")
    finally:
        theirs.removeFilter(is_true)


def find_model_file(model: str, filename: str, part: Part = "weights") -> Path | None:
    """Return the local path of one file of `model`, or None if the model has no such file.

    A file that was downloaded before is used without asking its server again. An adapter has its base
    model's files wherever it lacks its own.
    """
    found = find_own_file(model, filename, part)
    if found or not (base := adapter_base(model, part)):
        return found
    try:
        return find_own_file(base, filename, part)
    except ConfigError as error:
        raise ConfigError(
            f"{model} is an adapter, and its base model cannot be read. {str(error).partition(chr(10))[0]}\n"
            f"Fix: set base_model_name_or_path in its {ADAPTER_CONFIG} to the model's folder or hub id."
        ) from error


def adapter_base(model: str, part: Part = "weights") -> str | None:
    """Return the model that a PEFT adapter was trained on; None if `model` is no adapter."""
    folder = Path(model).expanduser()
    try:
        asked = folder.is_dir() or (not folder.exists() and _may_be_adapter(model, part))
        path = find_own_file(model, ADAPTER_CONFIG, part) if asked else None
    except ConfigError:  # whatever needs one of its files reports that
        return None
    if path is None:
        return None
    if any((path.parent / name).is_file() for name in WHOLE_WEIGHTS):  # it was saved with its base
        return model
    base = read_json_object(path).get("base_model_name_or_path")
    if not base or not isinstance(base, str):
        raise ConfigError(
            f"{path}: it names no base model.\n"
            "Fix: set base_model_name_or_path to the folder or hub id of the model that it was trained on."
        )
    # PEFT records a relative path as it was given, which may have been from the adapter's side.
    places = (Path(base).expanduser(), folder / base, folder.absolute().parent / base)
    return next((str(place) for place in places if place.is_dir()), base)


def _may_be_adapter(model: str, part: Part) -> bool:
    """No server is asked about a whole model that has been downloaded."""
    if ernie.is_name(model) or _twin(model):
        return False
    config = find_own_file(model, "config.json", part)
    if config is None or part == "tokenizer":
        return config is None
    return not any((config.parent / name).exists() for name in (*WHOLE_WEIGHTS, "model_state.pdparams"))


def find_own_file(model: str, filename: str, part: Part = "weights") -> Path | None:
    """As `find_model_file`, but never a base model's."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        return folder / filename if (folder / filename).is_file() else None
    model = stand_in(model, part) or model
    if model.startswith(modelscope.PREFIX):
        with _reporting(model):
            return modelscope.find_file(model, filename)
    if ernie.is_name(model):
        with _reporting(model):
            return ernie.find_file(model, filename)
    return _from_hub(model, filename)


def tokenizer_folder(model: str) -> Path | None:
    """Return a folder with the model's tokenizer files; None if Transformers fetches them from the hub."""
    if Path(model).expanduser().is_dir():
        return Path(model).expanduser()
    if model.startswith(modelscope.PREFIX):
        with _reporting(model):
            names = [name for name in modelscope.checksums(model) if "/" not in name]
        folder = modelscope.folder_of(model)
    elif ernie.is_name(model):
        names, folder = ["config.json", "vocab.txt"], ernie.folder_of(model)
    else:
        return None
    for name in names:
        if Path(name).suffix in TOKENIZER_SUFFIXES:
            find_model_file(model, name)
    return folder


def stand_in(model: str, part: Part) -> str | None:
    """PaddleNLP's name for a hub model whose `part` has had to come from Baidu."""
    name = _twin(model)
    return name if name and _marker(name, part).exists() else None


def with_stand_in(model: str, part: Part, load: Callable[[str], T]) -> T:
    """Load part of a model. Where the hub cannot supply an ERNIE, load the one that it was converted from.

    The choice is kept, so that a run resumes on the same files whether or not the hub is back.
    """
    load = partial(_naming_damage, load, part)
    if (name := _twin(model)) is None:
        return load(model)
    if stand_in(model, part):
        if part == "weights":
            logger.info("Using Baidu's %s for %s, as before.", name, model)
        return load(name)
    try:
        return load(model)
    except ConfigError as error:
        from huggingface_hub import constants

        if constants.HF_HUB_OFFLINE:
            raise
        cause = str(error).partition("\n")[0]
    try:
        loaded = load(name)
    except ConfigError as error:
        raise ConfigError(f"{cause} {error}") from error
    _marker(name, part).touch()
    message = f"{cause} Using the {part} of the same model from Baidu, {name}, now and in later runs."
    warnings.warn(message, WenxinXWarning, stacklevel=2)
    return loaded


def _naming_damage(load: Callable[[str], T], part: Part, model: str) -> T:
    """Baidu's files have no published checksum, so a wrong one is kept and would fail every later run."""
    if not ernie.is_name(model) or Path(model).is_dir():
        return load(model)
    file = ernie.folder_of(model) / ("vocab.txt" if part == "tokenizer" else "model_state.pdparams")
    try:
        return load(model)
    except ConfigError as error:
        if not file.exists():
            raise
        cause = str(error).partition("\nFix: ")[0]
        raise ConfigError(f"{cause}\nFix: delete {file}, and the next run downloads it afresh.") from error


def is_baidus(model: str) -> bool:
    """Whether it is one of PaddleNLP's ERNIEs, by that name or by the hub's."""
    return not Path(model).is_dir() and (ernie.is_name(model) or _twin(model) is not None)


def _twin(model: str) -> str | None:
    name = model.removeprefix(_ERNIE_CONVERTER)
    return name if name != model and name in ernie.MODELS and not Path(model).is_dir() else None


def _marker(name: str, part: Part) -> Path:
    return downloads_folder() / "paddlenlp" / f"{name}.{part}-stand-in"


@contextmanager
def _reporting(model: str) -> Iterator[None]:
    try:
        yield
    except TransferError as error:
        raise ConfigError(
            f"Cannot download {model} ({error}).\n"
            f"Fix: check the name and the network, and run this again. Or {OTHER_SOURCES}"
        ) from error


def _from_hub(model: str, filename: str) -> Path | None:
    from huggingface_hub import constants, errors, hf_hub_download, try_to_load_from_cache

    try:
        known = try_to_load_from_cache(model, filename)
        if known is not None:
            return Path(known) if isinstance(known, str) else None
        _require_answer(constants.ENDPOINT, model)
        return Path(hf_hub_download(model, filename))
    except Exception as error:  # Xet raises a bare RuntimeError, and the HTTP client classes of its own
        if _only_the_file_is_missing(error):
            return None
        if getattr(error, "errno", None) in NO_ROOM:
            raise
        cause = next(iter(str(error.__cause__ or error).strip().splitlines()), type(error).__name__)
        if isinstance(error, errors.HFValidationError | errors.RepositoryNotFoundError):
            raise ConfigError(
                f"Unknown model {model!r}: it is not a folder, and the hub did not supply its {filename} "
                f"({cause}).\nFix: check the spelling. Or {OTHER_SOURCES}"
            ) from error
        in_xet = isinstance(error, RuntimeError | errors.XetDownloadError)
        # A mistyped run folder ends up here too.
        no_folder = f" There is no folder {Path(model).absolute()}." * Path(model).parent.is_dir()
        raise ConfigError(
            f"The hub at {constants.ENDPOINT} did not supply {filename} of {model} ({cause}).{no_folder}\n"
            f"Fix: {'set HF_HUB_DISABLE_XET=1, ' * in_xet}{OTHER_SOURCES}"
        ) from error


def hub_answers(repository: str) -> bool:
    """Whether the hub, or its mirror, can be reached. The repository need not exist."""
    from huggingface_hub import constants, errors

    try:
        with suppress(errors.HFValidationError):  # a wrong name says nothing of the network
            _require_answer(constants.ENDPOINT, repository)
    except Exception:
        return False
    return True


@cache
def _require_answer(endpoint: str, model: str) -> None:
    """Where the hub is blocked, its client would go on trying for over a minute. Any answer will do."""
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

    def ask() -> None:
        with suppress(errors.HfHubHTTPError):
            get_hf_file_metadata(hf_hub_url(model, "config.json", endpoint=endpoint))

    try:
        ask()
    except Exception:
        ask()


def _only_the_file_is_missing(error: Exception) -> bool:
    from huggingface_hub import errors

    # Mirrors answer a bare 404 where the hub itself names the missing entry.
    answer = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
    return (
        isinstance(answer, errors.HfHubHTTPError)
        and not isinstance(answer, errors.RepositoryNotFoundError)
        and answer.response.status_code == 404
    )
