"""A Transformers tokenizer in its saved form, which the `tokenizers` library alone can run."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from datasets_cache import Ragged
from wenxin_x._support.files import unreadable
from wenxin_x._support.hub import import_transformers
from wenxin_x.data.tokenizers.base import (
    SETTINGS_FILE,
    Spans,
    Template,
    Tokenizer,
    digest_of,
    write_versioned,
)
from wenxin_x.data.tokenizers.word_memo import WordMemo, can_remember_words
from wenxin_x.errors import ConfigError

BACKEND_FILE, TEMPLATE_FILE = "tokenizer.json", "chat_template.jinja"


class PretrainedTokenizer(Tokenizer):
    """It keeps its files in memory, so it outlives the folder it was read from."""

    pretrained = True
    read_from = Path()  # for messages

    def __init__(self, name: str, settings: dict[str, Any], files: dict[str, bytes]) -> None:
        self.name = name
        self._settings = settings
        self._files = files
        self.vocab_size = settings["vocab_size"]
        self.pad_id, self.unk_id, self.eos_id = settings["pad_id"], settings["unk_id"], settings["eos_id"]
        self.pad_type_id = settings["pad_type_id"]
        self.padding_side, self.truncation_side = settings["padding_side"], settings["truncation_side"]
        self.gives_type_ids = settings["gives_type_ids"]
        self.parallel = settings["fast"]
        self.single, self.pair = Template(*settings["single"]), Template(*settings["pair"])

    @cached_property
    def _backend(self) -> Any:
        import tokenizers

        try:
            backend = tokenizers.Tokenizer.from_buffer(self._files[BACKEND_FILE])
        except Exception as error:  # `tokenizers` raises the bare class
            raise unreadable(self.read_from / BACKEND_FILE, error) from error
        backend.no_truncation()
        backend.no_padding()
        backend.encode_special_tokens = self._settings["split_special_tokens"]
        return backend

    @cached_property
    def _memo(self) -> WordMemo | None:
        return WordMemo(self._tokenise) if can_remember_words(self._backend) else None

    def ids(self, texts: Sequence[str]) -> Ragged:
        return self._memo.ids(texts) if self._memo else self._tokenise(texts)

    def _tokenise(self, texts: Sequence[str]) -> Ragged:
        encodings = self._backend.encode_batch_fast(texts, add_special_tokens=False)
        return Ragged.from_lists(list(map(attrgetter("ids"), encodings)))

    def word_ids(self, words: Sequence[str]) -> Ragged:
        return self.ids([" " + word for word in words] if self._settings["space_before_words"] else words)

    def spans(self, texts: Sequence[str]) -> Spans:
        encodings = self._backend.encode_batch(texts, add_special_tokens=False)
        ids = Ragged.from_lists(list(map(attrgetter("ids"), encodings)))
        pairs = chain.from_iterable(map(attrgetter("offsets"), encodings))
        edges = np.fromiter(chain.from_iterable(pairs), np.int32, 2 * len(ids.values))
        return Spans(ids, Ragged(edges[0::2], ids.offsets), Ragged(edges[1::2], ids.offsets))

    def decode(self, ids: Iterable[int]) -> str:
        return str(self._backend.decode(list(map(int, ids)), skip_special_tokens=True))

    def added_tokens(self) -> dict[int, str]:
        return {number: token.content for number, token in self._backend.get_added_tokens_decoder().items()}

    @cached_property
    def _config(self) -> dict[str, Any]:
        return dict(json.loads(self._files.get("tokenizer_config.json", b"{}")))

    def special_tokens(self) -> dict[str, str]:
        """By their names in Transformers, such as `eos_token`."""
        named = {name: value for name, value in self._config.items() if name.endswith("_token")}
        texts = {
            name: value["content"] if isinstance(value, dict) else value for name, value in named.items()
        }
        return {name: text for name, text in texts.items() if isinstance(text, str)}

    def chat_template(self) -> str | None:
        if TEMPLATE_FILE in self._files:
            return self._files[TEMPLATE_FILE].decode()
        found = self._config.get("chat_template")
        if isinstance(found, list):
            found = next((each["template"] for each in found if each["name"] == "default"), None)
        return found or None

    @cached_property
    def digest(self) -> str:
        deciding = [BACKEND_FILE] if self._settings["fast"] else sorted(self._files)
        return digest_of([self._settings, [hashlib.sha256(self._files[n]).hexdigest() for n in deciding]])

    def _write_files(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for filename, content in self._files.items():
            (folder / filename).write_bytes(content)

    def save(self, folder: Path) -> None:
        """Write a folder that both `load_pretrained` and Transformers read."""
        self._write_files(folder)
        write_versioned(
            folder / SETTINGS_FILE, {"name": self.name, "files": sorted(self._files), **self._settings}
        )


class PythonTokenizer(PretrainedTokenizer):
    """One of the few that exist only as Python code in Transformers. They give no offsets."""

    @cached_property
    def _backend(self) -> Any:
        with TemporaryDirectory() as folder:
            self._write_files(Path(folder))
            return import_transformers().AutoTokenizer.from_pretrained(folder, trust_remote_code=False)

    def ids(self, texts: Sequence[str]) -> Ragged:
        return Ragged.from_lists(
            [self._backend.encode(text, add_special_tokens=False, verbose=False) for text in texts]
        )

    def added_tokens(self) -> dict[int, str]:
        return {number: token.content for number, token in self._backend.added_tokens_decoder.items()}

    def spans(self, texts: Sequence[str]) -> Spans:
        raise ConfigError(
            f"The tokenizer {self.name!r} gives no offsets, which passages and chats need.\n"
            "Fix: use a model that has a tokenizer.json."
        )


def restore(name: str, settings: dict[str, Any], files: dict[str, bytes]) -> PretrainedTokenizer:
    return (PretrainedTokenizer if settings["fast"] else PythonTokenizer)(name, settings, files)
