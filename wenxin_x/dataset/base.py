"""`Dataset`, and a base for each task family. Used directly, a family's base reads a user's own files."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, cast

from wenxin_x._support.suggest import unknown_name
from wenxin_x.data.arguments import ArgumentError, check_count, from_keywords
from wenxin_x.data.batching import BatchedSplit, Batching, Splits
from wenxin_x.data.language import CHINESE_MODEL, MULTILINGUAL_WRITER, is_beyond_t5, is_chinese
from wenxin_x.data.prepared import PreparedData
from wenxin_x.data.task import FAMILIES, TaskInfo
from wenxin_x.dataset.cached import FromCache
from wenxin_x.dataset.declaration import Declaration
from wenxin_x.dataset.settings import TokenizingSettings

if TYPE_CHECKING:
    from wenxin_x.data.earlier import Earlier
    from wenxin_x.data.spec import DataSpec
    from wenxin_x.data.vocabulary import Vocabulary

DEV_FRACTION = 0.1


class Dataset(Declaration):
    """A data set, and how to tokenise and batch it. Making one reads nothing; calling it gives the batches.

    docs/datasets.md describes every argument. Further keywords say how to read the files.
    """

    from_cache = FromCache()
    _earlier: "Earlier | None" = None  # the run that `train` continues

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # A set that gives no name must not share the cache's name for plain files of its family.
        if "name" not in vars(cls) and cls.name in (
            Declaration.name,
            *(vars(base).get("family") for base in cls.__mro__),
        ):
            cls.name = cls.__name__.lower().removesuffix("dataset") or cls.name

    def __init__(
        self,
        paths: Any = None,
        tokenizer: str | PathLike[str] | None = None,
        lang: str | None = None,
        max_size: int | None = None,
        min_freq: int | None = None,
        padding: str = "<pad>",
        unknown: str = "<unk>",
        *,
        path: Any = None,
        vocab: "Vocabulary | str | PathLike[str] | Sequence[str] | Mapping[str, int] | None" = None,
        max_length: int | None = None,
        max_pair_length: int | None = None,
        max_target_length: int | None = None,
        truncation_strategy: bool | str = False,
        buckets: Sequence[int] | None = None,
        doc_stride: int | None = None,
        prefix: str = "",
        query_prompt: str | None = None,
        document_prompt: str | None = None,
        separate_pair: bool = False,
        skip_bad_rows: bool = False,
        allow_unknown_targets: bool = False,
        dev_fraction: float = DEV_FRACTION,
        split_seed: int = 0,
        columns_list: Sequence[str] | None = None,
        test_columns_list: Sequence[str] | None = None,
        batch_size: int = 8,
        repeat_dataset: int = 1,
        pad_to_batch: bool = False,
        shuffle: bool | None = None,
        seed: int = 0,
        stream: bool = False,
        num_parallel_workers: int | None = None,
        **reading: Any,
    ) -> None:
        refuse_unknown(reading)
        if path is not None and paths is not None:
            raise ArgumentError("Both paths and path were given, and they mean the same.\nFix: give one.")
        if num_parallel_workers is not None:
            check_count("num_parallel_workers", num_parallel_workers)
        super().__init__(path if paths is None else paths, lang=lang, **reading)
        self._batching = from_keywords(Batching, locals())
        self._settings = from_keywords(
            TokenizingSettings, {**locals(), "family": self.family, "own_model": True, "few_shot": False}
        )
        self._splits: Splits | None = None
        self._lang_given = lang is not None

    def __call__(self) -> Splits:
        """Prepare the data, unless the cache has it already, and return each split's batches."""
        self._splits = Splits(self._prepare(), self._batching)
        return self._splits

    def __getitem__(self, split: str) -> BatchedSplit:
        return self.datasets[split]

    @property
    def datasets(self) -> Splits:
        """What the latest call returned; the data is prepared now if there was none."""
        return self._splits or self()

    @property
    def vocab(self) -> "Vocabulary | None":
        """The plain tokenizer's vocabulary; None with a pretrained tokenizer."""
        return getattr(self.datasets._prepared.preprocessor.tokenizer, "vocabulary", None)

    @property
    def label_nums(self) -> int:
        """The number of labels or tags; 0 in a family that has none."""
        return len(self.datasets.labels)

    @cached_property
    def _is_own_chinese(self) -> bool:
        """Plain files declare no language, so their text decides the defaults."""
        if self.name != self.family:
            return False
        return self.lang == "zh" if self._lang_given else is_chinese(next(iter(self._sources().values())))

    @cached_property
    def _needs_other_writer(self) -> bool:
        """Whether these are plain files in a language that generation's usual model does not have."""
        if self.name != self.family or not self._options.rules.writes_text or self._is_sample:
            return False
        if self._settings.allow_unknown_targets:  # which asks for that model all the same
            return False
        return self._is_own_chinese or is_beyond_t5(next(iter(self._sources().values())))

    def _task_info(self) -> TaskInfo:
        task = super()._task_info()
        if self._needs_other_writer:
            task = replace(task, defaults=replace(task.defaults, model=MULTILINGUAL_WRITER))
        if not self._is_own_chinese:
            return task
        from wenxin_x.architectures.base import preset_named

        any_language = self._options.rules.writes_text or preset_named(task.defaults.model)
        model = task.defaults.model if any_language else self._options.rules.chinese_model or CHINESE_MODEL
        return replace(task, lang="zh", defaults=replace(task.defaults, model=model))

    def _prepare(self) -> PreparedData:
        # Imported here, so that `from_cache` does not pay for the building code.
        from wenxin_x.data.preparation import prepare

        sources = self._corrected(self._sources())
        task = self._task_info()
        spec = self._spec(task)
        if spec.chat:
            sources = {name: cast(Any, source).keyed_by_turns() for name, source in sources.items()}
        return prepare(sources, spec, task, origin=self._origin(), official_sizes=self._official_sizes())

    def _spec(self, task: TaskInfo) -> "DataSpec":
        plain = "cn-char" if self._is_own_chinese else self.default_tokenizer
        return replace(self._settings.to_spec(task, self._declared_labels(), plain), earlier=self._earlier)


def refuse_unknown(keywords: Mapping[str, Any], *callers: Callable[..., Any]) -> None:
    """`callers` pass their spare keywords on to a data set, so one of their own may have been meant."""
    if keywords:
        valid = {
            name: None
            for owner in (*callers, Dataset, Declaration)
            for name, parameter in inspect.signature(owner).parameters.items()
            if parameter.kind is not parameter.VAR_KEYWORD
        }
        for name in keywords:
            if name not in valid:
                raise ArgumentError(str(unknown_name("argument", name, valid)))


class _OfFamily:
    """Looked up late, so that `from_cache` loads no family."""

    is_constant = True  # so a hook that reads it is keyed by its value

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, _: object, owner: type[Dataset]) -> Any:
        return getattr(FAMILIES[owner.family], self._name)


class FamilyDataset(Dataset):
    """A set that takes its metrics and its recipe from its family, unless it states its own."""

    name = Declaration.name
    metrics = cast(Any, _OfFamily("metrics"))
    defaults = cast(Any, _OfFamily("defaults"))


class CLSBaseDataset(FamilyDataset):
    """One text, one label."""

    name = family = "classification"


class MultiLabelBaseDataset(FamilyDataset):
    """One text, any number of labels."""

    name = family = "multilabel"


class PairCLSBaseDataset(FamilyDataset):
    """Two texts, one label."""

    name = family = "pair"


class RegressionBaseDataset(FamilyDataset):
    """One or two texts, and a number."""

    name = family = "regression"


class TaggingBaseDataset(FamilyDataset):
    """A tag for each word."""

    name = family = "tagging"


class SpansBaseDataset(FamilyDataset):
    """Entities that may nest or overlap."""

    name = family = "spans"


class RelationsBaseDataset(FamilyDataset):
    """Entities, and directed relations between them."""

    name = family = "relations"


class EmbeddingBaseDataset(FamilyDataset):
    """Texts that belong together, to learn sentence vectors from."""

    name = family = "embedding"


class ReadingBaseDataset(FamilyDataset):
    """A question, and its answer's place in a passage."""

    name = family = "reading"


class GenerateBaseDataset(FamilyDataset):
    """A source text, and the text to write from it."""

    name = family = "generation"
