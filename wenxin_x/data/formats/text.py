"""Opens a file as text: gzip, one stated encoding, line ends, and the limit on a row's size."""

import codecs
import gzip
import hashlib
import re
import zlib
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

from wenxin_x.data.corrections import mark_corrected
from wenxin_x.data.formats.limits import check_unpacking
from wenxin_x.errors import DataError

MAX_ROW_CHARACTERS = 5_000_000
BLOCK_BYTES = 1 << 16
# Not str.strip()'s default: an ideographic space is something the user typed.
BLANK = " \t"

_HEAD_CHARACTERS = 4 * MAX_ROW_CHARACTERS
_MARK = "\ufeff"
_WIDER_ENCODINGS = {
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "big5": "cp950 or big5hkscs",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}
_WINDOWS_LINE_END = re.compile(r"\r{1,2}\n")  # Python's csv module writes \r\r\n unless told otherwise


def plain_name(path: Path) -> str:
    """The file's name without ".gz"."""
    return path.name[:-3] if path.suffix.lower() == ".gz" else path.name


def format_suffix(path: Path) -> str:
    suffix = Path(plain_name(path)).suffix.lower()
    return ".mindrecord" if suffix.startswith(".mindrecord") else suffix  # shards end in a number


def file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise _unreadable(path, error) from error


def too_large(file: object, line: int) -> DataError:
    return DataError(
        f"{file}:{line}: this row is longer than the limit of {MAX_ROW_CHARACTERS:,} characters.\n"
        "Fix: check that the file has one example a row, and cut the text into shorter ones."
    )


def read_blocks(path: Path, encoding: str) -> Iterator[str]:
    """Yield the decoded text in pieces, without a byte-order mark."""
    decoder = codecs.getincrementaldecoder(encoding)()
    line, mark, packed = 1, _MARK, path.suffix.lower() == ".gz"
    try:
        if packed:
            _check_gzip(path, path.stat().st_size, path.stat().st_mtime_ns)
        with gzip.open(path) if packed else path.open("rb") as file:
            while block := file.read(BLOCK_BYTES):
                text = decoder.decode(block).removeprefix(mark)
                line, mark = line + text.count("\n"), ""
                if text:
                    yield text
            if text := decoder.decode(b"", final=True):
                yield text
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object.count(b"\n", 0, error.start)
        fix = (
            "name the file's encoding with --encoding (gbk for Chinese Windows, cp1252 for Western "
            "Windows, utf-16 for Excel's Unicode text), or save it as UTF-8."
        )
        if wider := _WIDER_ENCODINGS.get(encoding):
            fix = f"try --encoding {wider}, which adds rarer characters; for UTF-8, leave --encoding out."
        raise DataError(
            f"{path}:{line}: this line is not valid {encoding.upper()} text.\nFix: {fix}"
        ) from error
    except (OSError, EOFError, zlib.error) as error:
        raise _unreadable(path, error) from error


@lru_cache(maxsize=64)  # a file is read several times while it is prepared
def _check_gzip(path: Path, _size: int, _changed: int) -> None:
    """Unpacking alone is quick, so the refusal comes before any row is parsed."""
    with path.open("rb") as packed, gzip.open(packed) as file:
        while file.read(1 << 20):
            check_unpacking(file.tell(), packed.tell(), path)


def read_lines(path: Path, encoding: str, *, keep_marks: bool = False) -> Iterator[str]:
    """Yield the lines without their ends. Unicode separators and form feeds end no line.

    Where files were joined, each one's byte-order mark starts a line. It goes, unless `keep_marks` is set.
    """
    return chain.from_iterable(_line_batches(path, encoding, keep_marks))


def first_lines(path: Path, encoding: str, count: int = 200) -> list[str]:
    """The first lines that are not blank, for telling layouts apart."""
    lines, size = [], 0
    unmarked = (line.lstrip(_MARK) for line in read_lines(path, encoding, keep_marks=True))
    for line in islice((line for line in unmarked if line.strip(BLANK)), count):
        lines.append(line)
        if (size := size + len(line)) > _HEAD_CHARACTERS:
            break
    return lines


def _unmarked(lines: list[str]) -> list[str]:
    plain = [line.lstrip(_MARK) for line in lines]
    if plain != lines:
        mark_corrected()
    return plain


def _line_batches(path: Path, encoding: str, keep_marks: bool) -> Iterator[list[str]]:
    rest, done, end = "", 0, ""
    for block in read_blocks(path, encoding):
        # A lone carriage return ends lines only in a file with no other ending, as Excel for Mac saves.
        end = end or ("\r" if "\n" not in block and "\r" in block.rstrip("\r") else "\n")
        text = rest + block
        lines = (_WINDOWS_LINE_END.sub("\n", text) if "\r" in text else text).split(end)
        if len(lines[0]) > MAX_ROW_CHARACTERS:  # no other line is longer than a block
            raise too_large(path, done + 1)
        if not keep_marks and _MARK in text:
            lines = _unmarked(lines)
        rest = lines.pop()
        done += len(lines)
        yield lines
    if rest:
        yield [rest.removesuffix("\r")]


def _unreadable(path: Path, error: Exception) -> DataError:
    cause = getattr(error, "strerror", None) or error
    return DataError(
        f"{path}: cannot be read ({cause}).\n"
        "Fix: check the path and its permissions, and that the file is whole."
    )
