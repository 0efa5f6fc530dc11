"""The settings that change what a cache entry stores. Read-time choices are in `batching`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from wenxin_x.data.chat import ChatFormat
from wenxin_x.data.earlier import Earlier
from wenxin_x.data.prompts import Prompts
from wenxin_x.data.rules import DataRules
from wenxin_x.data.spellings import Spellings
from wenxin_x.data.split_info import LAYOUT_VERSION
from wenxin_x.data.task import FAMILIES
from wenxin_x.data.tokenizers.base import Tokenizer, digest_of
from wenxin_x.data.tokenizers.plain import PlainTokenizer, Splitter


@dataclass(frozen=True, slots=True, kw_only=True)
class VocabularyRules:
    """How a vocabulary is counted from the training text."""

    max_size: int | None = None
    min_freq: int = 1
    padding: str = "<pad>"
    unknown: str = "<unk>"


@dataclass(frozen=True, slots=True, kw_only=True)
class DataSpec:
    family: str
    tokenizer: Tokenizer | Splitter  # a bare Splitter still needs its vocabulary
    vocabulary_rules: VocabularyRules = VocabularyRules()
    labels: tuple[str, ...] | None = None  # None: those found in train
    max_length: int | None = None
    max_pair_length: int | None = None
    max_target_length: int | None = None
    truncation: str = "longest_first"
    may_truncate: bool = True  # if not, a row that is too long is an error
    doc_stride: int | None = None
    prefix: str = ""
    separate_pair: bool = False
    skip_bad_rows: bool = False
    allow_unknown_targets: bool = False
    dev_fraction: float = 0.1
    split_seed: int = 0
    few_shot: bool = False  # every row may then have its own label
    prompts: Prompts | None = None
    spellings: Spellings | None = None  # of the labels found in train, once they are known
    chat: ChatFormat | None = None
    earlier: Earlier | None = None  # the run that is being continued

    @property
    def splitter(self) -> Splitter | None:
        """The plain tokenizer's rule; None for a pretrained tokenizer."""
        if isinstance(self.tokenizer, PlainTokenizer):
            return self.tokenizer.splitter
        return self.tokenizer if isinstance(self.tokenizer, Splitter) else None

    @property
    def rules(self) -> DataRules:
        return FAMILIES[self.family]

    @property
    def counts_inputs(self) -> bool:
        return isinstance(self.tokenizer, Splitter)

    @property
    def counts_targets(self) -> bool:
        return self.rules.writes_text and self.splitter is not None

    def holds_out_dev(self, splits: Mapping[str, object]) -> bool:
        has_dev = any(name.startswith("dev") for name in splits)
        return self.dev_fraction > 0 and "train" in splits and not has_dev

    def recipe(self, fingerprints: Mapping[str, Any]) -> dict[str, Any]:
        """Return the cache key's content. A setting that has no effect here is left out.

        So are `skip_bad_rows`, `may_truncate`, `allow_unknown_targets` and `few_shot`: they only decide
        whether what an entry records is an error.
        """
        recipe: dict[str, Any] = {f"{name} source": value for name, value in fingerprints.items()}
        tokenizer = self.tokenizer
        recipe |= {
            "layout_version": LAYOUT_VERSION,
            "family": self.family,
            "tokenizer": ", ".join(tokenizer.rules())
            if isinstance(tokenizer, Splitter)
            else tokenizer.digest,
            "max_length": self.max_length,
        }
        if self.counts_inputs or self.counts_targets:
            rules = self.vocabulary_rules
            recipe |= {"max_size": rules.max_size, "min_freq": rules.min_freq}
            recipe["special tokens"] = [rules.padding, rules.unknown]
        if self.rules.version != 1:
            recipe["family_version"] = self.rules.version
        if self.rules.has_labels:
            recipe["labels"] = self.labels and digest_of(self.labels)
        if "separate_pair" in self.rules.options:
            separate = self.separate_pair or self.splitter is not None
            recipe["separate_pair"] = separate
            recipe["max_pair_length"] = self.max_pair_length or self.max_length
            recipe["truncation"] = None if separate or self.max_length is None else self.truncation
        elif 2 in self.rules.texts and self.truncation != "longest_first" and not self.rules.windowed:
            recipe["truncation"] = self.truncation
        if self.rules.windowed:
            recipe["doc_stride"] = self.doc_stride
        if self.rules.writes_text:
            recipe |= {"prefix": self.prefix, "max_target_length": self.max_target_length or self.max_length}
        if self.prompts:
            recipe["prompts"] = digest_of([asdict(self.prompts), self.prefix])
        if self.chat:
            recipe["chat"] = digest_of(self.chat.to_json())
        if self.holds_out_dev(fingerprints):
            recipe |= {"dev_fraction": self.dev_fraction, "split_seed": self.split_seed}
        if self.earlier:
            recipe |= self.earlier.recipe(holds_out_dev=self.holds_out_dev(fingerprints))
        return recipe
