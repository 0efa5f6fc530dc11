"""The half of a data set class that says where its files are and how they are read."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from wenxin_x._support.suggest import unknown_name
from wenxin_x.data.download import Download, fetch
from wenxin_x.data.examples import Example, Rejected, Source
from wenxin_x.data.formats.code import method_code
from wenxin_x.data.formats.objects import load_hub_splits, object_name
from wenxin_x.data.formats.options import Column, Fault, Purpose, ReadOptions
from wenxin_x.data.formats.sources import (
    BratPart,
    CustomPart,
    FilePart,
    ObjectPart,
    ParallelPart,
    Part,
    SplitSource,
)
from wenxin_x.data.layouts.brat import brat_pair
from wenxin_x.data.task import Defaults, TaskInfo
from wenxin_x.dataset.checks import (
    check_options,
    checked_corrections,
    checked_encoding,
    checked_labels,
    existing_path,
    first_and_all,
)
from wenxin_x.dataset.habits import habits_of, header_of
from wenxin_x.dataset.split_files import (
    find_splits,
    folder_files,
    is_brat_collection,
    parallel_files,
    split_name,
    split_purpose,
)
from wenxin_x.dataset.stored import StoredExamples
from wenxin_x.errors import ConfigError, DataError, WenxinXWarning

if TYPE_CHECKING:
    from wenxin_x.data.relabelling.source import Corrections

__all__ = ["Declaration", "Defaults", "Download", "Example", "Rejected"]

_COLUMN_ROLES = ("text", "text_pair", "text_negative", "label")


class Declaration:
    """Class attributes declare a data set; the constructor's arguments override them for one use."""

    name: str = "dataset"
    family: str = "classification"
    lang: str = "en"
    credit: str = ""
    # Each split's file names or glob patterns, tried in turn; "a + b" reads both as one split.
    files: Mapping[str, str | Sequence[str]] = {}
    downloads: Sequence[Download] = ()
    sizes: Mapping[str, int] = {}  # examples in each official split

    encoding: str = "utf-8"
    delimiter: str | None = None
    quoted_tsv: bool = False  # its TSV files follow CSV's rules for quotes, as pandas writes them
    label_separator: str = ","

    text: Column | None = None
    text_pair: Column | None = None
    text_negative: Column | None = None
    label: Column | list[str | int] | None = None  # a list is several columns
    column_names: Sequence[str] | Sequence[Sequence[str]] = ()  # of files with no header
    labels: tuple[str, ...] | None = None
    label_meanings: Mapping[str, str] = {}
    repair_answers: bool = False
    group_references: bool = False  # evaluate on one example an input, with all its references
    known_faults: tuple[Fault, ...] = ()  # kinds of bad row that are dropped and counted, not errors

    metrics: tuple[str, ...] = ("accuracy",)
    answer_scoring: Literal["auto", "squad", "cmrc2018", "dureader_robust", "dureader"] = "auto"
    defaults: Defaults = Defaults()
    default_tokenizer: str = "spacy"

    _sample: ClassVar[str | None] = None  # a generator of its own, whose labels are the declared ones
    _hub_copy: ClassVar[str | None] = None  # "hf:ID", read where there are no `downloads`
    _withheld: ClassVar[str | None] = None  # why its licence allows no download
    _hub_labels: ClassVar[Mapping[str, str]] = {}  # names on the hub that differ from `label_meanings`
    # An instance has these only if it was given a table, because a hook's key may cover all its attributes.
    _corrections_file: Path | None = None
    _corrections: "Corrections | None" = None  # what `_corrected` last made of it

    def __init__(
        self,
        paths: Any = None,
        *,
        lang: str | None = None,
        dev: Any = None,
        encoding: str | None = None,
        text: Column | None = None,
        text_pair: Column | None = None,
        text_negative: Column | None = None,
        label: Column | list[str | int] | None = None,
        labels: Iterable[object] | None = None,
        format: str | None = None,
        header: bool | None = None,
        delimiter: str | None = None,
        sheet: str | int | None = None,
        column_names: Sequence[str] | None = None,
        label_separator: str | None = None,
        repair_answers: bool | None = None,
        group_references: bool | None = None,
        clean: Callable[[str], str] | None = None,
        corrections: str | os.PathLike[str] | None = None,
    ) -> None:
        self._paths, self._dev, self._clean = paths, dev, clean
        self._given_labels = checked_labels(labels)
        self.lang = lang or self.lang
        label_columns = first_and_all(self.label if label is None else label)[1]
        given = zip(_COLUMN_ROLES, (text, text_pair, text_negative, first_and_all(label)[0]), strict=True)
        self._given_columns = {role: column for role, column in given if column is not None}
        names: Any = column_names or self.column_names
        widths = [names] if names and isinstance(names[0], str) else names
        declared = self._declared_columns()
        codes = self._given_labels or self.labels or ()
        self._options = ReadOptions(
            family=self.family,
            columns={**declared, **self._given_columns},
            column_names=tuple(map(tuple, widths)),
            format=format,
            encoding=checked_encoding(encoding or self.encoding),
            header=header,
            delimiter="\t" if delimiter == r"\t" else delimiter or self.delimiter,
            sheet=sheet,
            quoted_tsv=self.quoted_tsv,
            label_separator=self.label_separator if label_separator is None else label_separator,
            # Copies on the hub name the labels that the original files number.
            label_aliases={
                word: code
                for code, word in self.label_meanings.items()
                if code in codes and word not in codes
            },
            hub_labels={word: code for word, code in self._hub_labels.items() if word not in codes},
            label_columns=label_columns,
            label_names=tuple(map(str, codes)),
            chinese=self.lang == "zh",
            repair_answers=self.repair_answers if repair_answers is None else repair_answers,
            group_references=self.group_references if group_references is None else group_references,
            known_faults=tuple(self.known_faults),
        )
        check_options(self.name, self._options, given=self._given_columns, cleans=clean is not None)
        if corrections is not None:
            self._corrections_file = checked_corrections(corrections, self._options.rules)
        if self._is_sample and dev is not None:
            raise ConfigError(
                "The generated sample has a dev split of its own.\n"
                "Fix: give your training file with --data, or leave --dev out."
            )

    def read(self, path: Path) -> Iterable[Example | Rejected]:
        """Override this to parse a format of your own. Its code becomes part of the cache key."""
        raise NotImplementedError

    def adjust(self, example: Example) -> Example | Rejected:
        """Override this to change or drop each example once read. Its code becomes part of the cache key."""
        return example

    def _declared_columns(self) -> dict[str, Column]:
        columns = {role: first_and_all(getattr(self, role))[0] for role in _COLUMN_ROLES}
        return {role: column for role, column in columns.items() if column is not None}

    @property
    def _is_sample(self) -> bool:
        return isinstance(self._paths, str) and self._paths == "sample"

    def _sources(self, lone_split: str = "train") -> dict[str, Source]:
        """`lone_split` names the split that one file, or one Python object, stands for."""
        if isinstance(self._paths, StoredExamples):
            return self._paths.sources()
        if self._is_sample:
            from wenxin_x.dataset.samples import sample_sources  # which loads the networks

            return sample_sources(self._sample or self.family, self._options, self._clean)
        parts = self._split_parts(self._official_data() if self._paths is None else self._paths, lone_split)
        if self._dev is not None:
            parts = {split: found for split, found in parts.items() if not split.startswith("dev")}
            parts["dev"] = self._one_split(self._dev, "dev")
        if header := header_of(parts.get("train", ()), self._options_for("train")):
            self._options = replace(self._options, known_header=header)
        order = sorted(parts, key=lambda split: ("train", "evaluate", "test").index(split_purpose(split)))
        return {split: self._source(parts[split], self._options_for(split_purpose(split))) for split in order}

    def _corrected(self, sources: dict[str, Source], more_labels: Sequence[str] = ()) -> dict[str, Source]:
        """Return the sources with the corrections made, which may use `more_labels` beside the data's."""
        if self._corrections_file is None:
            return sources
        from wenxin_x.data.relabelling.source import Corrections

        known = self._declared_labels() or more_labels
        self._corrections = Corrections(self._corrections_file, sources, self._options.rules, known)
        return self._corrections.sources

    def _options_for(self, purpose: Purpose) -> ReadOptions:
        header = () if purpose == "train" else self._options.known_header  # which was learnt from train
        return replace(self._options, purpose=purpose, known_header=header)

    def _source(self, parts: Sequence[Part], options: ReadOptions) -> SplitSource:
        adjust = self.adjust if self._overrides("adjust") else None
        return SplitSource(
            parts, options, adjust=adjust, clean=self._clean, hook_code=method_code(self, "adjust")
        )

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Declaration, method)

    def _split_parts(self, data: Any, lone_split: str = "train") -> dict[str, list[Part]]:
        if isinstance(data, str) and data.startswith("hf:"):
            splits = load_hub_splits(data).items()
            return {split_name(split): [ObjectPart(rows, f"{data}[{split}]")] for split, rows in splits}
        if isinstance(data, Mapping):
            return {split_name(str(split)): self._one_split(rows, str(split)) for split, rows in data.items()}
        if isinstance(data, str | os.PathLike) and (folder := existing_path(data)).is_dir():
            if is_brat_collection(folder, self._options):
                return {lone_split: self._one_split(folder, lone_split)}
            declared = {
                split: [
                    name.replace("{lang}", self.lang)
                    for name in ([names] if isinstance(names, str) else names)
                ]
                for split, names in self.files.items()
            }
            found = find_splits(folder, declared, self._options)
            return {split: [self._file_part(path) for path in files] for split, files in found.items()}
        return {lone_split: self._one_split(data, lone_split)}

    def _one_split(self, data: Any, split: str) -> list[Part]:
        if isinstance(data, str) and data.startswith("hf:"):
            splits = self._split_parts(data)
            if split_name(split) not in splits:
                raise unknown_name(f"split of {data}", split, splits)
            return splits[split_name(split)]
        if isinstance(data, str | os.PathLike):
            path = existing_path(data)
            return [
                self._file_part(file)
                for file in (folder_files(path, self._options) if path.is_dir() else [path])
            ]
        if isinstance(data, list | tuple) and data and all(isinstance(item, os.PathLike) for item in data):
            return [part for item in data for part in self._one_split(item, split)]
        if isinstance(data, Iterator | Mapping) or not (callable(data) or isinstance(data, Iterable)):
            raise ConfigError(
                f"The {split} data is a {type(data).__name__}, which cannot be read more than once as rows.\n"
                "Fix: pass a path, a list of rows, a DataFrame, a datasets.Dataset, "
                "or the generator function itself."
            )
        return [ObjectPart(data)]

    def _file_part(self, path: Path) -> Part:
        if self._overrides("read"):
            return CustomPart([path], lambda *_: self._placed(path), method_code(self, "read"))
        if pair := brat_pair(path, self._options):
            return BratPart(*pair)
        pair = parallel_files(path, self._options)
        return ParallelPart(*pair) if pair else FilePart(path)

    def _placed(self, path: Path) -> Iterator[Example | Rejected]:
        for number, item in enumerate(self.read(path), 1):
            yield item._replace(file=item.file or str(path), line=item.line or number)

    def _mirror_folder(self) -> Path | None:
        mirror = os.environ.get("WENXIN_X_DATA")
        return Path(mirror).expanduser() / self.name if mirror else None

    def _official_data(self) -> Path | str:
        if self.name == self.family:
            raise ConfigError(
                f"The task {self.name!r} reads your own files, and none were given.\n"
                "Fix: pass --data PATH (paths= in Python), or --data sample for a generated sample."
            )
        mirror = self._mirror_folder()
        if mirror is not None and mirror.is_dir():
            return mirror
        ways_out = (
            f"pass a local copy with --data PATH, set WENXIN_X_DATA to a folder that holds {self.name}/, "
            "or try the generated sample with --data sample."
        )
        missing = "" if mirror is None else f"WENXIN_X_DATA is set, but {mirror} is not a folder. "
        if not self.downloads and not self._hub_copy:
            reason = f": {self._withheld}" if self._withheld else ""
            raise DataError(f"{missing}{self.name} has no download{reason}.\nFix: {ways_out}")
        if missing:
            warnings.warn(f"{missing}Using the official download.", WenxinXWarning, stacklevel=2)
        return fetch(self.name, self.downloads, ways_out) if self.downloads else str(self._hub_copy)

    def _task_info(self) -> TaskInfo:
        chosen = {**self._declared_columns(), **self._given_columns}
        columns = {role: str(name[0] if isinstance(name, tuple) else name) for role, name in chosen.items()}
        if len(self._options.column_names) == 1:
            columns["column_names"] = "\t".join(self._options.column_names[0])
        borrowed = self._is_sample and self._sample is None  # the family's sample, with labels of its own
        task = TaskInfo(
            name=self.name,
            family=self.family,
            metrics=tuple(self.metrics),
            lang=self.lang,
            defaults=self.defaults,
            label_meanings={} if borrowed else dict(self.label_meanings),
            answer_scoring="auto" if borrowed else self.answer_scoring,
            columns=columns,
            generated_sample=self._is_sample,
            reading=({} if self._is_sample else habits_of(self._options, self._given_labels))
            | ({"corrections": self._corrections.record} if self._corrections else {}),
        )
        return self._paths.described(task) if isinstance(self._paths, StoredExamples) else task

    def _declared_labels(self) -> tuple[str, ...] | None:
        if isinstance(self._paths, StoredExamples):
            return self._paths.data.labels or None
        if self._given_labels or (self._is_sample and self._sample is None):
            return self._given_labels
        if "label" in self._given_columns and self._options.rules.has_words:
            return None  # another column has other tags
        return checked_labels(self.labels)

    def _official_sizes(self) -> Mapping[str, int]:
        return {} if self._is_sample or isinstance(self._paths, StoredExamples) else self.sizes

    def _origin(self) -> str:
        if self._is_sample:
            return "generated sample"
        if isinstance(self._paths, StoredExamples):
            return self._paths.origin
        if self._paths is None:
            mirror = self._mirror_folder()
            return str(mirror) if mirror is not None and mirror.is_dir() else "official download"
        given = self._paths.values() if isinstance(self._paths, Mapping) else [self._paths]
        return ", ".join(
            str(data) if isinstance(data, str | os.PathLike) else object_name(data) for data in given
        )
