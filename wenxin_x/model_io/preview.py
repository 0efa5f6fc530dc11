"""What a model's config alone says, so that one which cannot work is refused before any slow work."""

import warnings
from pathlib import Path
from typing import Any

from wenxin_x._support.hub import is_baidus
from wenxin_x._support.sentence_files import encoder_of
from wenxin_x.architectures.base import ARCHITECTURES, Architecture, preset_named
from wenxin_x.dataset.base import Dataset
from wenxin_x.dataset.registry import dataset_class
from wenxin_x.errors import ConfigError, WenxinXWarning
from wenxin_x.families.base import Family, family_named
from wenxin_x.model_io.exported import is_export
from wenxin_x.model_io.folder import find_model_folder, read_model_folder
from wenxin_x.model_io.foreign import body_config
from wenxin_x.model_io.weights.config import find_config, read_model_config


def described_body(model: str) -> Any:
    """Return a pretrained model's `ArchitectureConfig`, or None if that must wait until it is opened."""
    # Baidu's are all supported, and which server supplies them is settled with their weights.
    if preset_named(model) or is_baidus(model):
        return None
    if folder := find_model_folder(Path(model)):
        return read_model_folder(folder).network.body
    if not find_config(model := encoder_of(model)):
        return None
    with warnings.catch_warnings(action="ignore", category=WenxinXWarning):  # opening it gives them
        return body_config(model, read_model_config(model))


def refuse_unsupported(model: str | None, task: str | None, data: Any = None) -> None:
    """`task` and `data` are as `train` takes them. Neither is read."""
    if model is None:
        return
    if not preset_named(model) and is_export(Path(model)) and not find_config(encoder_of(model)):
        raise ConfigError(
            f"{model} is an exported graph, which can only predict.\nFix: name the run that it was made from."
        )
    kind = dataset_class(task) if task else data
    body = described_body(model)
    if (body or preset_named(model)) and (task or isinstance(data, Dataset)):
        family = family_named(kind.family)
        require_service(model, ARCHITECTURES[body.kind if body else model], family)


def warn_if_unsupported(model: str | None, task: str | None) -> None:
    """Preparing data takes only a model's tokenizer, and the rows may be meant for a loop of the user's."""
    try:
        refuse_unsupported(model, task)
    except ConfigError as error:
        warnings.warn(f"`train` would refuse this model. {error}", WenxinXWarning, stacklevel=2)


def require_service(model: str, architecture: Architecture, family: Family) -> None:
    if family.needs not in architecture.serves and not (family.reads_vectors and architecture.gives_vectors):
        able = [each for each in ARCHITECTURES if family.needs in each.serves]
        types = ", ".join(name for each in able for name in each.model_types)
        choices = [f"a pretrained model ({types})", *(each.name for each in able if each.preset)]
        raise ConfigError(f"The model {model} cannot do {family.name}.\nFix: use {' or '.join(choices)}.")
