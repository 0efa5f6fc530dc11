"""What a sentence model does to a text before it is tokenised: a prompt in front, and lower-casing."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from datasets_cache import Ragged
from wenxin_x._support.files import file_of_ours
from wenxin_x._support.sentence_files import SentenceFiles
from wenxin_x._support.suggest import unknown_name
from wenxin_x.data.encoders.arrays import ranges
from wenxin_x.data.encoders.texts import encode_single
from wenxin_x.data.rows import Column
from wenxin_x.data.tokenizers.base import Tokenizer, read_versioned
from wenxin_x.errors import ConfigError

# Every model has these two prompts, under one of their usual names or else as its default.
_ROLES = {"query": ("query",), "document": ("document", "passage", "corpus")}


@dataclass(frozen=True, kw_only=True)
class Prompts:
    """Stored with a preprocessor, so fields are only ever added."""

    named: Mapping[str, str] = field(default_factory=dict)
    default: str | None = None  # the name of the one that is used when none is asked for
    pooled: bool = True  # whether a prompt's own tokens count in the vector
    lower_case: bool = False

    @classmethod
    def published(cls, files: SentenceFiles | None) -> "Prompts":
        if files is None:
            return cls()
        named = {name: text or "" for name, text in (files.settings.get("prompts") or {}).items()}
        default = files.settings.get("default_prompt_name")
        pooling = [files.config(each) for each in files.modules if each.kind == "Pooling"]
        return cls(
            named=named,
            default=default if default in named else None,
            pooled=all(each.get("include_prompt", True) for each in pooling),
            lower_case=bool(files.encoder_settings.get("do_lower_case")),
        )

    @classmethod
    def of_model(cls, model: str) -> "Prompts":
        """Those of a published model, or of one of our model folders or runs."""
        if path := file_of_ours(model, "preprocessor.json"):
            return cls(**read_versioned(path).get("prompts", {}))
        return cls.published(SentenceFiles.find(model))

    def for_classifying(self) -> "Prompts":
        """Some models have a prompt for that, which then becomes the default."""
        own = (name for name in self.named if name.lower() == "classification")
        return replace(self, default=next(own, self.default))

    def text_of(self, prompt: str | None) -> str:
        """`prompt` is a name or the text itself. A bare word is taken for a name, so a slip is noticed."""
        if prompt is None:
            return self.named[self.default] if self.default else ""
        if not isinstance(prompt, str):
            raise ConfigError(f"prompt is {prompt!r:.60}.\nFix: give a prompt's name, or its text.")
        if prompt in _ROLES:
            texts = [self.named[name] for name in _ROLES[prompt] if name in self.named]
            return next(filter(None, texts), "") if texts else self.text_of(None)
        if prompt not in self.named and re.fullmatch(r"[\w-]+", prompt, re.ASCII):
            known = unknown_name("prompt", prompt, {**_ROLES, **self.named})
            raise ConfigError(f"{known} Or give the text itself with what parts it from yours: '{prompt}: '.")
        return self.named.get(prompt, prompt)

    def with_named(self, **texts: str | None) -> "Prompts":
        """Replace those that are given."""
        given = {name: text for name, text in texts.items() if text is not None}
        replaced = {other for name in given for other in _ROLES.get(name, ()) if other != self.default}
        return replace(self, named={k: v for k, v in self.named.items() if k not in replaced} | given)

    def with_prefix(self, text: str) -> "Prompts":
        """One prompt for queries, documents and lone texts alike. An empty one changes nothing."""
        if not text:
            return self
        return replace(self.with_named(query=text, document=text, default=text), default="default")

    def encode(
        self, tokenizer: Tokenizer, texts: Sequence[str], prompts: Sequence[str], limit: int | None
    ) -> dict[str, Column]:
        """Return the input columns of each text with its prompt, and `prompt_mask` unless it is `pooled`."""
        whole = [self._cased(prompt + text) for prompt, text in zip(prompts, texts, strict=True)]
        columns = encode_single(tokenizer, whole, limit, "input")
        if self.pooled:
            return columns
        opening = len(tokenizer.single.specials[0])
        sizes = {
            prompt: opening + len(tokenizer.ids([self._cased(prompt)]).values) if prompt else 0
            for prompt in set(prompts)
        }
        ids = columns["input_ids"]
        assert isinstance(ids, Ragged)
        mask = np.zeros(len(ids.values), np.int32)
        # One token is always left to pool.
        mask[ranges(ids.offsets[:-1], np.minimum([sizes[each] for each in prompts], ids.lengths - 1))] = 1
        return columns | {"prompt_mask": Ragged(mask, ids.offsets)}

    def _cased(self, text: str) -> str:
        # Letter by letter, as tokenizers do it; Python alone would make a word's last sigma the final one.
        return text.replace("Σ", "σ").lower() if self.lower_case else text
