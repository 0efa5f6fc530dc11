"""fastText's lines: words, among which those that start with __label__ are labels."""

import re
from pathlib import Path

from wenxin_x.data.corrections import mark_corrected
from wenxin_x.data.formats.options import Items, Notes, ReadOptions, Rows
from wenxin_x.data.formats.text import BLANK, first_lines, read_lines
from wenxin_x.data.layouts.base import FileLayout

_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
_BETWEEN_LABELS = re.compile(r"[,;|\uff0c\uff1b\u3001]?(?:__label__|$)")
# Labels, and then a word. With a delimiter after the labels, the line is a table's row.
_OPENING = re.compile(r"(?:__label__[^\s,;|]++(?:[,;|]\s*(?=__label__)|\s+))++(?!__label__)[^\s,;|]")


def _recognises(path: Path, kind: str, options: ReadOptions) -> bool:
    if "labels" not in options.rules.reads or options.needs_pair or kind not in ("tsv", "csv", "lines"):
        return False
    if options.format or options.columns or options.delimiter or options.header:  # the user sees a table
        return False
    lines = first_lines(path, options.encoding)
    if kind == "csv":
        opened = [bool(_OPENING.match(line)) for line in lines]
        return 2 * sum(opened) > len(lines) and opened[0]
    labelled = [bool(_LABEL.search(line)) for line in lines]
    # A first line with tabs and no label is a table's header.
    return 2 * sum(labelled) > len(lines) and (labelled[0] or "\t" not in lines[0])


def _names(word: str) -> list[str]:
    """People also join labels with commas, as in __label__a,__label__b."""
    return [name for name in _BETWEEN_LABELS.split(word) if name] or [word]


def _rows(path: Path, options: ReadOptions) -> Rows:
    for line, text in enumerate(read_lines(path, options.encoding), 1):
        if text.strip(BLANK) or options.purpose == "predict":
            text = text.removeprefix("\ufeff")  # joined files keep their marks
            names = (name for word in _LABEL.findall(text) for name in _names(word))
            labels = list(dict.fromkeys(names))
            target = labels if options.rules.many_labels or len(labels) > 1 else "".join(labels)
            yield line, (_LABEL.sub("", text).strip(BLANK), None, None, target, None, None)


def _read(path: Path, options: ReadOptions, notes: Notes) -> Items:
    mark_corrected()
    return options.rules.read_rows(_rows(path, options), options, str(path), notes)


FASTTEXT = FileLayout(name="fastText", recognises=_recognises, read=_read)
