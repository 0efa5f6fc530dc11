"""Refuses reading options that cannot work, before any file is read."""

import codecs
import os
from collections.abc import Collection, Iterable
from pathlib import Path

from wenxin_x._support.suggest import unknown_name
from wenxin_x.data.formats.files import FORMATS
from wenxin_x.data.formats.options import Column, ReadOptions
from wenxin_x.data.rules import DataRules, refuse_option
from wenxin_x.data.task import FAMILIES
from wenxin_x.errors import ConfigError, DataError


def check_options(name: str, options: ReadOptions, *, given: Collection[str], cleans: bool) -> None:
    """`given` are the roles whose columns the user named."""

    def refuse(cause: str, fix: str) -> ConfigError:
        return ConfigError(f"{name}: {cause}.\nFix: {fix}.")

    family, rules = options.family, options.rules
    if options.format not in (None, *FORMATS, *rules.formats):
        if readers := [each.name for each in FAMILIES if options.format in each.formats]:
            raise refuse(f"{family} does not read {options.format} files", f"use --task {readers[0]}")
        raise unknown_name("format", options.format, (*FORMATS, *rules.formats))
    if options.delimiter is not None and (options.delimiter in '"' or {*options.delimiter} & {*"\r\n"}):
        raise refuse(f"{options.delimiter!r} cannot be a delimiter", "pass one such as ';' or '_!_'")
    if options.label_columns and (not rules.has_labels or rules.has_words or rules.labels_parts):
        raise refuse(f"{family} reads its {rules.target_noun} from one column", "give --label once")
    if not options.label_separator:
        raise refuse("label_separator is empty", "pass one such as '|'")
    if "text_pair" in given and 2 not in rules.texts:
        raise refuse(f"{family} reads one text, not two", "use --task pair, or leave --text-pair out")
    asked = {
        "text_negative": "text_negative" in options.columns,
        "group_references": options.group_references,
    }
    for option in asked.keys() - set(rules.options):
        if asked[option]:
            raise refuse_option(option, family)
    if cleans and rules.windowed:
        raise refuse("clean would move the text from under its offsets", "override adjust(), and move both")
    named = [*options.columns.values(), *options.label_columns[1:]]
    if len(set(named)) < len(named):
        raise refuse("one column is named twice", "give the text and the label a column each")


def first_and_all(given: Column | list[str | int] | None) -> tuple[Column | None, tuple[str | int, ...]]:
    """The column, and all of them where a list names several."""
    if not isinstance(given, list):
        return given, ()
    return next(iter(given), None), tuple(given) if len(given) > 1 else ()


def checked_encoding(name: str) -> str:
    """One spelling for each encoding, so that "UTF8" and "utf-8" share a cache entry."""
    try:
        b"a".decode(name, "ignore")  # refuses codecs that are not for text, such as hex
        return codecs.lookup(name).name.removesuffix("-sig")
    except LookupError:
        raise unknown_name(
            "encoding", name, ("utf-8", "gbk", "gb18030", "big5", "utf-16", "cp1252")
        ) from None


def checked_labels(labels: Iterable[object] | None) -> tuple[str, ...] | None:
    if labels is None:
        return None
    names = tuple(labels.split(",")) if isinstance(labels, str) else tuple(map(str, labels))
    if len(set(names)) != len(names) or not names:
        raise ConfigError(
            f"The label list {list(names)} is empty or repeats a label.\nFix: name each label once."
        )
    return names


def checked_corrections(given: object, rules: DataRules) -> Path:
    require_plain_labels("--corrections", rules)
    if not isinstance(given, str | os.PathLike):
        raise ConfigError(f"corrections is {given!r:.60}.\nFix: give the path of a table from `suspects`.")
    return Path(given).expanduser()


def require_plain_labels(who: str, rules: DataRules) -> None:
    """Labels of whole texts or of words, which a cell of a table can hold."""
    able = [each.name for each in FAMILIES if each.has_labels and not each.labels_parts]
    if rules.name not in able:
        raise ConfigError(f"{who} is for {', '.join(able)}, and not {rules.name}.\nFix: give such a --task.")


def existing_path(given: str | os.PathLike[str]) -> Path:
    path = Path(given).expanduser()
    if not path.exists() or given == "":
        raise DataError(
            f"{given}: there is no such file or folder.\n"
            "Fix: check the path. --data also takes 'sample', or 'hf:ID' for a data set on the hub."
        )
    if not (path.is_file() or path.is_dir()):
        raise DataError(
            f"{given}: a pipe or device can be read only once.\nFix: save the data to a file first."
        )
    return path
