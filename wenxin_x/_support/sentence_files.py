"""The files that Sentence Transformers keeps beside an encoder, in any of its layouts."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from wenxin_x._support import ernie
from wenxin_x._support.files import read_json_object, unreadable
from wenxin_x._support.hub import find_model_file, hub_answers
from wenxin_x.errors import ConfigError

MODULES, SETTINGS, ENCODER_SETTINGS = (
    "modules.json",
    "config_sentence_transformers.json",
    "sentence_bert_config.json",
)
# The first releases named the file after the architecture.
_OLDER_SETTINGS = tuple(f"sentence_{kind}_config.json" for kind in ("roberta", "distilbert", "xlm-roberta"))


class Module(NamedTuple):
    kind: str  # its class, such as "Pooling"; one from another package keeps its whole path
    folder: str


@dataclass(frozen=True)
class SentenceFiles:
    model: str
    modules: tuple[Module, ...]  # the encoder first

    @classmethod
    def find(cls, model: str) -> "SentenceFiles | None":
        """Return None for any other model, and for a cross-encoder, which has no pooling."""
        path = None if ernie.is_name(model) else find_optional(model, MODULES)
        if path is None:
            return None
        try:
            modules = [
                Module(_kind(each["type"]), str(each["path"])) for each in json.loads(path.read_bytes())
            ]
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise unreadable(path, f"it is no list of modules: {error}") from error
        if any(
            ".." in (inner := PurePosixPath(each.folder)).parts or inner.is_absolute() for each in modules
        ):
            raise unreadable(path, "a module's path leads out of the model's folder")
        found = cls(model, tuple(modules))
        is_ranker = found.settings.get("model_type") == "CrossEncoder"
        return None if is_ranker or [each.kind for each in modules] in ([], ["Transformer"]) else found

    def file(self, module: Module, name: str) -> Path | None:
        return find_model_file(self.model, str(PurePosixPath(module.folder, name)))

    def config(self, module: Module) -> dict[str, Any]:
        if path := self.file(module, "config.json"):
            return read_json_object(path)
        raise ConfigError(
            f"{self.model}: {MODULES} lists {module.folder}, but {module.folder}/config.json is missing.\n"
            "Fix: copy or download the whole model, with its subfolders."
        )

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Of the whole model: its prompts and its measure of similarity."""
        return optional_json(self.model, SETTINGS)

    @cached_property
    def encoder_settings(self) -> dict[str, Any]:
        """Its length and lower-casing."""
        names = (str(PurePosixPath(self.modules[0].folder, n)) for n in (ENCODER_SETTINGS, *_OLDER_SETTINGS))
        return next(filter(None, (optional_json(self.model, name) for name in names)), {})


def _kind(path: str) -> str:
    return path.rpartition(".")[2] if path.startswith("sentence_transformers.") else path


def find_optional(model: str, filename: str) -> Path | None:
    """A mirror does not record that a file is absent, so with no network such a file cannot be asked for."""
    try:
        return find_model_file(model, filename)
    except ConfigError:
        if hub_answers(model):
            raise
    return None


def optional_json(model: str, filename: str) -> dict[str, Any]:
    return read_json_object(path) if (path := find_optional(model, filename)) else {}


def encoder_of(model: str) -> str:
    """Return where the encoder's own files are. Early folders keep them in one such as 0_Transformer."""
    folder = Path(model).expanduser()
    files = SentenceFiles.find(model) if (folder / MODULES).is_file() else None
    return str(folder / files.modules[0].folder) if files and files.modules[0].folder else model


def published_length(model: str, files: SentenceFiles | None) -> int | None:
    """Return how many tokens of a text its makers have the model read, if they say."""
    settings = files.encoder_settings if files else {}
    processing = settings.get("processing_kwargs") or {}
    stated = [
        *(processing.get(part, {}).get("max_length") for part in ("text", "common")),
        *(
            (settings.get(key) or {}).get("model_max_length")
            for key in ("processor_kwargs", "tokenizer_args")
        ),
        settings.get("max_seq_length"),
    ]
    length = next(filter(None, stated), None)
    length = length or optional_json(encoder_of(model), "tokenizer_config.json").get("model_max_length")
    return int(length) if isinstance(length, int | float) and 0 < length < 2**31 else None  # 1e30 is none
