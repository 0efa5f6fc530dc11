"""The half of a family that the data layer asks: how its examples are read, stored and encoded."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from wenxin_x.data.arguments import ArgumentError
from wenxin_x.data.encoders.labels import label_ids, labels_of
from wenxin_x.data.examples import Example, Target
from wenxin_x.data.formats.label_cells import label_levels
from wenxin_x.data.formats.options import LABEL_NAMES, TEXT_NAMES, Items, Notes, ReadOptions, Rows
from wenxin_x.data.formats.values import as_label, table_examples
from wenxin_x.data.holdout import Holdout
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.data.rows import Column, Encoded
from wenxin_x.data.task import FAMILIES, TaskInfo
from wenxin_x.data.tokenizers.base import Tokenizer
from wenxin_x.data.tokenizers.loading import load_saved
from wenxin_x.data.tokenizers.plain import Splitter


class DataRules:
    """docs/extending.md lists the public ones."""

    name: str
    version = 1  # raise it when the same files would give other rows: it is part of the cache key
    texts: tuple[int, ...] = (1,)  # how many an example may have
    columns: Mapping[str, str] = {"text": TEXT_NAMES, "label": LABEL_NAMES}  # usual names, by role
    options: tuple[str, ...] = ()  # those of the settings that only some families take
    formats: tuple[str, ...] = ()  # its own, beside the tables that all read
    # The kinds of annotation that layouts hand it: "labels", "spans", "texts", "numbers", "answers" or
    # "passages", which answer a query;
    # beside "spans", also "entities", which may be given as strings, and "relations".
    reads: tuple[str, ...] = ("labels",)
    has_labels = False  # the names in the targets are gathered from train, and numbered
    many_labels = False  # a target is a tuple of them
    # The labels are those of a target's parts, such as entities. A part with a label that train lacks is no
    # error: it is reported, and scored as missed.
    labels_parts = False
    has_words = False
    numeric_target = False  # so a decimal comma may stand in it
    pairs_need_no_label = False  # two texts on a row are an example by themselves
    chinese_model: str | None = None  # its default for Chinese files, if not the usual one
    target_noun = "label"
    cut_note = "were truncated"
    steps_per_window = 2
    audited: Mapping[str, str] = {}  # what `audit` can find, by kind
    # For files with no header.
    targets_repeat = True  # so their column can be told from a text's
    needs_header = False

    @property
    def one_label(self) -> bool:
        return self.has_labels and not (self.many_labels or self.labels_parts)

    @property
    def windowed(self) -> bool:
        """Whether long texts become several rows, whose offsets point into the text."""
        return "doc_stride" in self.options

    @property
    def writes_text(self) -> bool:
        return "max_target_length" in self.options

    def find_format(self, path: Path, options: ReadOptions) -> str | None:
        """Return one of `formats`, if the file looks like it."""
        return None

    def settle_columns(self, found: dict[str, int], names: Sequence[str], options: ReadOptions) -> None:
        """`found` has each role's place among the columns' `names`. Remove those that do not belong."""
        if "label" in found and "text_negative" not in options.columns:
            found.pop("text_negative", None)

    def read_rows(
        self, rows: Rows, options: ReadOptions, file: str, notes: Notes, *, decoded: bool = False
    ) -> Items:
        if options.label_columns and self.one_label and options.purpose == "train":
            rows = label_levels(rows, file)
        return table_examples(rows, options, file, decoded=decoded)

    def read_examples(self, items: Items, options: ReadOptions) -> Items:
        """Pass on what a layout such as CoNLL read, which is examples already, and not rows."""
        return items

    def read_target(self, cell: Any, options: ReadOptions) -> Target:
        """Return None for an empty cell. Raise `RowFault` for a bad one."""
        return as_label(cell, options)

    def read_second_text(self, cell: Any) -> Any:
        """Return the text that a cell stands for, where that is not the cell itself."""
        return cell

    def restore_target(self, stored: Any) -> Any:
        """Undo what JSON did to a target."""
        return tuple(map(self.restore_target, stored)) if isinstance(stored, list) else stored

    def describe_target(self, target: Any) -> str | None:
        """Return a line for the log and for `check`, where the target's own form would be hard to read."""
        return None

    def target_key(self, example: Example) -> Hashable:
        """Equal for targets that mean the same."""
        return example.target

    def holdout(self) -> Holdout:
        if self.one_label:
            return Holdout(self.target_key, keep_first=True)
        return Holdout((lambda example: frozenset(labels_of(example))) if self.has_labels else None)

    def vocabulary_tokens(self, examples: list[Example], splitter: Splitter, prefix: str) -> Iterable[str]:
        """Return the tokens from which a plain tokenizer's vocabulary is counted."""
        texts = ((prefix + each.text, each.text_pair, each.text_negative) for each in examples)
        return chain.from_iterable(map(splitter.split, filter(None, chain.from_iterable(texts))))

    def load_tokenizer(self, folder: Path) -> Tokenizer:
        return load_saved(folder)

    def longest_step(self, tokenizer: Tokenizer, max_length: int) -> int:
        """Return the largest step between windows that leaves no token out."""
        return max_length - tokenizer.single.size

    def encode(self, preprocessor: Preprocessor, examples: list[Example], targets: bool) -> Encoded:
        """Return the rows, with target columns if `targets` is set."""
        columns = preprocessor.encode_texts(examples)
        return Encoded(
            examples, columns | self.encode_targets(preprocessor, examples) if targets else columns
        )

    def encode_targets(self, preprocessor: Preprocessor, examples: list[Example]) -> dict[str, Column]:
        return {"label": label_ids(examples, preprocessor.label_ids, many=self.many_labels)}

    def build_notes(self, encoded: Encoded) -> Mapping[str, int]:
        """Count what the user should hear of whenever these rows are prepared."""
        return {}

    def findings_in(self, task: TaskInfo, split: str) -> Mapping[str, str]:
        """Return those of `audited` that would be news in this split. The others are only counted."""
        return self.audited

    def audit(self, encoded: Encoded) -> Iterable[tuple[str, list[Example], int]]:
        """For `check`: yield each kind of count, the examples concerned, and how many to add."""
        return ()


def refuse_option(option: str, family: str) -> ArgumentError:
    others = " and ".join(each.name for each in FAMILIES if option in each.options)
    return ArgumentError(f"{option} is for {others} tasks, not {family}.\nFix: leave it out.")
