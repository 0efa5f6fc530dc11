"""MindText's tokenising arguments: checked when given, and turned into a `DataSpec` when needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, cast

from wenxin_x._support.suggest import unknown_name
from wenxin_x.data.arguments import ArgumentError, check_count
from wenxin_x.data.task import FAMILIES, TaskInfo
from wenxin_x.errors import ConfigError

if TYPE_CHECKING:
    from wenxin_x.data.prompts import Prompts
    from wenxin_x.data.spec import DataSpec
    from wenxin_x.data.tokenizers import Tokenizer
    from wenxin_x.data.tokenizers.plain import Splitter

PLAIN_TOKENIZERS = ("spacy", "raw", "cn-char")
STRATEGIES = ("longest_first", "only_first", "only_second", "do_not_truncate")


@dataclass(frozen=True, slots=True, kw_only=True)
class TokenizingSettings:
    family: str
    tokenizer: str | PathLike[str] | None  # None: the set's own plain tokenizer
    vocab: Any
    max_size: int | None
    min_freq: int | None
    padding: str
    unknown: str
    max_length: int | None
    max_pair_length: int | None
    max_target_length: int | None
    truncation_strategy: bool | str
    buckets: Sequence[int] | None
    doc_stride: int | None
    prefix: str
    query_prompt: str | None
    document_prompt: str | None
    separate_pair: bool
    skip_bad_rows: bool
    allow_unknown_targets: bool
    dev_fraction: float
    split_seed: int
    stream: bool
    own_model: bool = True  # the tokenizer is that of the model to train, and not only borrowed
    few_shot: bool = False

    def __post_init__(self) -> None:
        self._check_values()
        self._check_combinations()

    @property
    def plain(self) -> bool:
        return self.tokenizer is None or self.tokenizer in PLAIN_TOKENIZERS

    @property
    def truncates(self) -> bool:
        return bool(self.truncation_strategy) and self.truncation_strategy != "do_not_truncate"

    def _check_values(self) -> None:
        for name in (
            "max_size",
            "min_freq",
            "max_length",
            "max_pair_length",
            "max_target_length",
            "doc_stride",
        ):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        check_count("split_seed", self.split_seed, least=0)
        if not isinstance(self.dev_fraction, int | float) or not 0 <= self.dev_fraction < 1:
            raise ConfigError(f"dev_fraction is {self.dev_fraction!r}.\nFix: give 0 or a fraction below 1.")
        if self.truncation_strategy not in (True, False, None, *STRATEGIES):
            raise unknown_name(
                "truncation_strategy", self.truncation_strategy, ("True", "False", *STRATEGIES)
            )
        if self.tokenizer is not None and not (isinstance(self.tokenizer, str | PathLike) and self.tokenizer):
            raise ArgumentError(
                f"tokenizer must be a name or a folder, not {self.tokenizer!r:.60}.\nFix: give "
                f"{', '.join(PLAIN_TOKENIZERS)}, a hub id, or the folder that save_pretrained wrote."
            )
        if (
            not (isinstance(self.padding, str) and isinstance(self.unknown, str))
            or self.padding == self.unknown
        ):
            raise ConfigError(
                f"padding is {self.padding!r} and unknown is {self.unknown!r}.\n"
                "Fix: name two different tokens. Batches are always padded; see max_length and pad_to_batch."
            )

    def _check_combinations(self) -> None:
        def refuse(cause: str, fix: str) -> None:
            raise ArgumentError(f"{cause}.\nFix: {fix}.")

        from wenxin_x.data.rules import refuse_option

        rules = FAMILIES[self.family]
        lengths = ("max_pair_length", "doc_stride", "max_target_length")
        for name in (*lengths, "separate_pair", "prefix", "query_prompt", "document_prompt"):
            if getattr(self, name) and name not in rules.options:
                raise refuse_option(name, self.family)
        has_length = self.max_length or self.max_pair_length or self.max_target_length
        if self.buckets and has_length:
            refuse("buckets set the lengths, so no maximum length goes with them", "give one or the other")
        if (self.stream or self.truncates) and not (has_length or self.buckets or rules.windowed):
            name = "stream" if self.stream else "truncation_strategy"
            refuse(f"{name} needs a length", "add max_length or buckets")
        if self.max_pair_length and self.max_target_length:
            refuse("max_pair_length and max_target_length both limit the target", "give only one")
        joined = "separate_pair" in rules.options and not (self.plain or self.separate_pair)
        if self.max_pair_length and joined:
            refuse(
                "A pretrained tokenizer joins the two texts, so max_pair_length has nothing to limit",
                "use max_length for both, or pass separate_pair=True",
            )
        if (
            self.truncation_strategy == "only_second"
            and not joined
            and (1 in rules.texts or "separate_pair" in rules.options)
        ):
            refuse("truncation_strategy='only_second' needs a joined pair of texts", "use True")
        for name in ("vocab", "max_size", "min_freq"):
            if getattr(self, name) is not None and not self.plain:
                refuse(
                    f"{name} has no effect on the pretrained tokenizer {self.tokenizer!r}",
                    f"leave it out, or use one of {', '.join(PLAIN_TOKENIZERS)}",
                )

    def to_spec(self, task: TaskInfo, labels: tuple[str, ...] | None, default_tokenizer: str) -> "DataSpec":
        from wenxin_x.data.spec import DataSpec, VocabularyRules

        def whole(value: int | None) -> int | None:  # NumPy's integers are not JSON
            return None if value is None else int(value)

        max_length = max(self.buckets) if self.buckets else self.max_length
        windowed, generation = FAMILIES[self.family].windowed, FAMILIES[self.family].writes_text
        strategy = self.truncation_strategy
        name = fspath(self.tokenizer or default_tokenizer)
        tokenizer, chat = self._load_tokenizer(name, task.lang), None
        if generation and self.own_model and not self.plain:
            from wenxin_x.dataset.chat import chat_format

            chat = chat_format(name, cast("Tokenizer", tokenizer))
        prompts = self._prompts(name)
        return DataSpec(
            family=self.family,
            tokenizer=tokenizer,
            chat=chat,
            prompts=prompts,
            few_shot=self.few_shot,
            vocabulary_rules=VocabularyRules(
                max_size=whole(self.max_size),
                min_freq=whole(self.min_freq) or 1,
                padding=self.padding,
                unknown=self.unknown,
            ),
            labels=labels,
            max_length=whole(max_length or (task.defaults.max_length if windowed else None)),
            max_pair_length=None if generation else whole(self.max_pair_length),
            max_target_length=whole(self.max_target_length or self.max_pair_length) if generation else None,
            truncation=strategy if isinstance(strategy, str) and self.truncates else "longest_first",
            may_truncate=self.truncates or windowed,
            doc_stride=whole(self.doc_stride),
            prefix="" if prompts else self.prefix,
            separate_pair=bool(self.separate_pair),
            skip_bad_rows=bool(self.skip_bad_rows),
            allow_unknown_targets=bool(self.allow_unknown_targets),
            dev_fraction=float(self.dev_fraction),
            split_seed=int(self.split_seed),
        )

    def _prompts(self, tokenizer: str) -> "Prompts | None":
        from wenxin_x.data.prompts import Prompts

        if self.few_shot:
            return Prompts.of_model(tokenizer).for_classifying()
        if "query_prompt" not in FAMILIES[self.family].options:
            return None
        prompts = Prompts.of_model(tokenizer) if self.own_model and not self.plain else Prompts()
        return prompts.with_prefix(self.prefix).with_named(
            query=self.query_prompt, document=self.document_prompt
        )

    def _load_tokenizer(self, name: str, lang: str) -> "Tokenizer | Splitter":
        from wenxin_x.data.tokenizers import load_pretrained
        from wenxin_x.data.tokenizers.plain import PlainTokenizer, Splitter
        from wenxin_x.data.vocabulary import as_vocabulary

        if name not in PLAIN_TOKENIZERS:
            return load_pretrained(name)
        if self.vocab is None:
            return Splitter(name, lang)
        vocabulary = as_vocabulary(self.vocab, padding=self.padding, unknown=self.unknown)
        return PlainTokenizer(Splitter(name, lang), vocabulary)
