"""How one split is to be read, and which of a table's columns plays which part."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from wenxin_x.data.examples import Example, Rejected
from wenxin_x.data.task import FAMILIES
from wenxin_x.errors import DataError

if TYPE_CHECKING:
    from wenxin_x.data.rules import DataRules

Column: TypeAlias = str | int | tuple[str, ...]  # a name, a number from 1, or names to try in turn
Purpose: TypeAlias = Literal["train", "evaluate", "test", "predict"]
Fault: TypeAlias = Literal["empty", "columns", "answers", "overlaps"]
Notes: TypeAlias = Counter[str]
Items: TypeAlias = Iterator[Example | Rejected]
# A line number, and one value for each of ROLES: None where the table has no such column.
Rows: TypeAlias = Iterator[tuple[int, tuple[Any, ...]] | Rejected]

ROLES = ("text", "text_pair", "text_negative", "label", "id", "answer_start")

TEXT_NAMES = "text sentence text_a content review comment tweet message document 文本 内容 句子 评论"
LABEL_NAMES = "label labels gold_label category class sentiment target intent is_duplicate 标签 类别 分类"
_ID_NAMES = ("id", "idx", "index", "qid", "guid", "question_id", "query_id")
_IGNORED_IN_NAMES = re.compile(r"[\s_\-\ufeff]+")


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadOptions:
    family: str
    purpose: Purpose = "train"
    columns: Mapping[str, Column] = field(default_factory=dict)  # by role; these must be found
    preferred: Mapping[str, Column] = field(default_factory=dict)  # by role; tried before the usual names
    column_names: tuple[tuple[str, ...], ...] = ()  # for files with no header: one tuple a possible width
    format: str | None = None
    encoding: str = "utf-8"
    header: bool | None = None
    delimiter: str | None = None
    quoted_tsv: bool = False
    label_separator: str = ","
    label_aliases: Mapping[str, str] = field(default_factory=dict)
    chinese: bool = False
    repair_answers: bool = False
    group_references: bool = False
    known_faults: tuple[Fault, ...] = ()
    sheet: str | int | None = None  # a name, or a number from 1
    label_columns: tuple[str | int, ...] = ()  # where there are several; `columns` has the first
    # These stay out of the key: they follow from the declared labels, the set, or the training file.
    label_names: tuple[str, ...] = ()
    hub_labels: Mapping[str, str] = field(default_factory=dict)  # more aliases
    known_header: tuple[str, ...] = ()
    known_delimiter: str | None = None
    keyed_by_turns: bool = False  # the model tells roles apart, so they count in a fingerprint of rows
    logged: set[str] = field(default_factory=set, compare=False)  # a file is read often, but described once

    def key(self) -> str:
        """Part of every cache key, so its text is a stored format. Add an option only when it is set."""
        stored = {
            "family": self.family,
            "purpose": self.purpose,
            "columns": dict(self.columns),
            "preferred": dict(self.preferred),
            "column_names": self.column_names,
            "format": self.format,
            "encoding": self.encoding,
            "header": self.header,
            "delimiter": self.delimiter,
            "quoted_tsv": self.quoted_tsv,
            "label_separator": self.label_separator,
            "label_aliases": dict(self.label_aliases),
            "chinese": self.chinese,
            "repair_answers": self.repair_answers,
            "group_references": self.group_references,
            "known_faults": self.known_faults,
        }
        later = {"sheet": self.sheet, "label_columns": self.label_columns}
        return repr(stored | {name: value for name, value in later.items() if value})

    @property
    def needs_labels(self) -> bool:
        return self.purpose in ("train", "evaluate")

    @property
    def rules(self) -> "DataRules":
        return FAMILIES[self.family]

    @property
    def needs_pair(self) -> bool:
        return 1 not in self.rules.texts

    def names_for(self, role: str) -> tuple[str | int, ...]:
        """The columns that could play `role`, best first."""
        if role in self.columns:
            return _alternatives(self.columns[role])
        names = (*_alternatives(self.preferred.get(role, ())), *usual_names(self.family, role))
        # A number remembered from a file with no header says less than a name in this one.
        return tuple(sorted(names, key=lambda name: column_number(name) is not None))


def usual_names(family: str, role: str) -> tuple[str, ...]:
    return _ID_NAMES if role == "id" else tuple(FAMILIES[family].columns.get(role, "").split())


def name_key(name: object) -> str:
    """Header case and spacing do not matter: "Text A" is text_a."""
    return _IGNORED_IN_NAMES.sub("", str(name)).casefold()


def column_number(column: object) -> int | None:
    return int(str(column)) if str(column).isdecimal() else None


def find_columns(
    names: Sequence[str], options: ReadOptions, place: str, nested: Sequence[tuple[str, ...]] = ()
) -> dict[str, int]:
    """Return the position among `names` of each role's column, or raise if a needed one is missing.

    `nested` are the paths of the fields inside columns. Their positions follow those of `names`.
    """
    found: dict[str, int] = {}
    # Columns that were asked for are taken first, so that no other role claims them by a usual name.
    for role in sorted(ROLES, key=lambda role: role not in options.columns):
        for wanted in options.names_for(role):
            position = position_of(wanted, names, place)
            if position is not None and position not in found.values():
                found[role] = position
                break
    _add_nested(found, names, nested, options, place)
    options.rules.settle_columns(found, names, options)

    needed = {"text", *options.columns} - {"label", "id"}
    if options.purpose != "train":
        needed.discard("text_negative")  # a ranking model is also scored on labelled pairs
    if options.needs_pair:
        needed.add("text_pair")
    if (
        options.needs_labels
        and ("text_pair" if options.rules.pairs_need_no_label else "text_negative") not in found
    ):
        needed.add("label")
    for role in ROLES:
        if role in needed and role not in found:
            raise missing_column(role, [*names, *map(".".join, nested)], options, place)
    return found


def _add_nested(
    found: dict[str, int],
    names: Sequence[str],
    nested: Sequence[tuple[str, ...]],
    options: ReadOptions,
    place: str,
) -> None:
    """A column that was asked for may be "translation.en", or just "en"."""
    for role, column in {**options.preferred, **options.columns}.items():
        for wanted in _alternatives(column):
            for spelt in ([".".join(path) for path in nested], [path[-1] for path in nested]):
                is_open = role not in found and column_number(wanted) is None
                if is_open and (position := position_of(wanted, spelt, place)) is not None:
                    found[role] = len(names) + position
    if options.rules.writes_text and "label" not in options.columns and found.get("text", -1) >= len(names):
        source = nested[found["text"] - len(names)]
        beside = [at for at, path in enumerate(nested) if path[:-1] == source[:-1] and path != source]
        if len(beside) == 1:  # of two languages, naming one is enough
            found.setdefault("label", len(names) + beside[0])


def missing_column(
    role: str, names: Sequence[str], options: ReadOptions, place: str, tried: Sequence[str | int] = ()
) -> DataError:
    wanted = ", ".join(repr(name) for name in tried or options.names_for(role)[:4])
    option = f"--{role.replace('_', '-')}"
    return DataError(
        f"{place}: found no column for the {role.replace('_', ' ')} (looked for {wanted}). "
        f"The columns are {', '.join(shown(name) for name in names[:30])}.\n"
        f"Fix: name it with {option}; in a file with no header, give its number, counting from 1."
        + " If the rows are pairs, name the second text with --text-pair."
        * (role == "label" and options.rules.pairs_need_no_label)
    )


def shown(value: object) -> str:
    """A user's value for a message: quoted, so that spaces show, and short."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


@lru_cache(maxsize=4)  # a wide table's names are searched for each usual name in turn
def _keys(names: tuple[str, ...]) -> list[str]:
    return list(map(name_key, names))


def _alternatives(column: Column) -> tuple[str | int, ...]:
    return column if isinstance(column, tuple) else (column,)


def position_of(wanted: str | int, names: Sequence[str], place: str) -> int | None:
    matches = [position for position, name in enumerate(names) if name == wanted]
    if not matches and isinstance(wanted, str):
        key = name_key(wanted)
        matches = [position for position, name in enumerate(_keys(tuple(names))) if name == key]
    if len(matches) > 1:
        raise DataError(
            f"{place}: columns {matches[0] + 1} and {matches[1] + 1} are both called {wanted!r}.\n"
            "Fix: rename one of them, or choose the column by its number."
        )
    if matches:
        return matches[0]
    number = column_number(wanted)
    return number - 1 if number and number <= len(names) else None
