"""`wenxin_x.augment`: writes variants of each row of a file, or of a folder's files."""

import os
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from wenxin_x._support.checks import check_whole_numbers
from wenxin_x._support.files import check_output, new_output
from wenxin_x.data.formats.files import find_format
from wenxin_x.data.formats.options import ReadOptions, column_number
from wenxin_x.data.formats.spreadsheets import SPREADSHEET_SUFFIXES
from wenxin_x.data.formats.text import plain_name
from wenxin_x.dataset.registry import family_class
from wenxin_x.errors import ConfigError, DataError
from wenxin_x.improve.text_tables import TextTable, open_table
from wenxin_x.improve.variants import UNK_TOKEN, Augmenter, Recipe

_TELLING_ENDINGS = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx", ".xls", ".ods", ".gz")


def augment(
    input: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    times: int = 4,
    keep_rows: bool | None = None,
    seed: int = 42,
    unk: float = 1.0,
    truncate: float = 1.0,
    pos_replace: float = 0.0,
    w2v_replace: float | None = None,
    vectors: str | os.PathLike[str] | None = None,
    unk_token: str = UNK_TOKEN,
    text: str | int | Sequence[str | int] | None = None,
    text_pair: str | int | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    sheet: str | int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write `times` variants of each row in the input's layout. Only the texts change.

    With `keep_rows`, each row stands before its variants. As in Wenxin, that is the default for a folder.
    Returns `files`, and the counts `rows` (read), `kept` and `variants` (written), and `unchanged` (variants
    equal to their row).
    """
    check_whole_numbers(SimpleNamespace(times=times), "times")
    weights: dict[str, Any] = {"unk": unk, "truncate": truncate, "pos_replace": pos_replace}
    recipe = Recipe(**weights, w2v_replace=w2v_replace, vectors=vectors, unk_token=unk_token, seed=seed)
    reading: dict[str, Any] = {"encoding": encoding, "header": header, "delimiter": delimiter, "sheet": sheet}
    options = family_class("classification")(**reading)._options_for("predict")
    source, target = Path(input).expanduser(), Path(output).expanduser()
    tables = _tables(source, target, options, _columns(text, text_pair))
    keep = source.is_dir() if keep_rows is None else keep_rows
    for place, table in tables.items():
        check_output(table.path, place, overwrite=overwrite)
        _check_ending(table, place)

    def corpus() -> Iterator[str]:
        return (
            each for table in tables.values() for row in table.rows() for each in table.texts_of(row).values()
        )

    if not sum(1 for _ in corpus()):  # which also finds every bad row before a file is written
        raise DataError(f"{source}: it holds no text.\nFix: name a column of texts with --text.")
    augmenter, counts = Augmenter(recipe, corpus), dict.fromkeys(("rows", "variants", "unchanged"), 0)

    def varied(table: TextTable) -> Iterator[Any]:
        for row in table.rows():
            texts = table.texts_of(row)
            made = {key: augmenter.variants(each, times, row=counts["rows"]) for key, each in texts.items()}
            counts["rows"] += 1
            if keep:
                yield copy(row)
            for number in range(times):
                variant = copy(row)
                for key, each in made.items():
                    variant[key] = each[number]
                counts["variants"] += 1
                counts["unchanged"] += table.texts_of(variant) == texts
                yield variant

    for place, table in tables.items():
        with new_output(place, overwrite=overwrite) as partial:
            table.write(partial, varied(table))
    return {**counts, "kept": counts["rows"] if keep else 0, "files": list(map(str, tables))}


def _columns(text: str | int | Sequence[str | int] | None, text_pair: str | int | None) -> list[str | int]:
    if text is None:
        if text_pair is not None:
            raise ConfigError("text_pair is given without text.\nFix: name both columns.")
        return []
    if isinstance(text, str) and all(map(column_number, text.split(","))):
        text = text.split(",")
    return [*([text] if isinstance(text, str | int) else text), *([] if text_pair is None else [text_pair])]


def _tables(
    source: Path, target: Path, options: ReadOptions, columns: list[str | int]
) -> dict[Path, TextTable]:
    """Return the inputs, each under the path of its output."""
    if source.is_file():
        return {target: open_table(source, options, columns)}
    if not source.is_dir():
        raise DataError(f"{source}: there is no such file or folder.\nFix: check --input.")
    if target.is_file() or target.resolve().is_relative_to(source.resolve()):
        raise ConfigError(
            f"{target} is a file, or lies in {source}.\nFix: for a folder, give another folder as --output."
        )
    tables: dict[Path, TextTable] = {}
    for file in sorted(each for each in source.iterdir() if each.name[0] != "."):
        name = Path(plain_name(file))
        ending = ".xlsx" if name.suffix.lower() in SPREADSHEET_SUFFIXES else name.suffix
        place = target / f"{name.stem}_aug{ending}"
        if file.is_dir() or place in tables:
            raise DataError(
                f"{file} is a folder, or a packed copy of another file.\n"
                f"Fix: keep only data files in {source}."
            )
        # Wenxin's own files have tabs and no header, and their first column is a text.
        if find_format(file, options) in ("tsv", "lines") and all(map(column_number, columns)):
            own = replace(
                options, format="tsv", delimiter=options.delimiter or "\t", header=bool(options.header)
            )
            tables[place] = open_table(file, own, columns or [1])
        else:
            tables[place] = open_table(file, options, columns)
    return tables


def _check_ending(table: TextTable, output: Path) -> None:
    """Readers go by the ending, so it must not name another format."""
    ending = output.suffix.lower()
    if (ending if ending in _TELLING_ENDINGS else "") not in table.endings:
        raise ConfigError(
            f"{output} gets the layout of {table.path}, which its ending does not suit.\n"
            f"Fix: end its name in {table.endings[0] or '.txt'}."
        )
