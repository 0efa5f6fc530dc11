"""Limits on input, each far above real use. docs/own-data.md states them."""

from itertools import accumulate

from wenxin_x.errors import DataError

MAX_COLUMNS = 20_000
MAX_NESTING = 200
MAX_SHEET_CELLS = 25_000_000
MAX_WORKBOOK_BYTES = 1 << 30
# Text packs to between a third and a twentieth of its size. Below the floor, any ratio is harmless.
MAX_UNPACKING_RATIO = 200
UNPACKING_FLOOR_BYTES = 256 << 20

TOO_DEEP = f"its lists and objects are nested deeper than the limit of {MAX_NESTING} levels"

_STEPS = {**dict.fromkeys(b"[{", 1), **dict.fromkeys(b"]}", -1)}
_NOT_BRACKETS = bytes(code for code in range(256) if code not in _STEPS)


def check_columns(count: int, place: str) -> None:
    if count > MAX_COLUMNS:
        raise DataError(
            f"{place}: this table has more columns than the limit of {MAX_COLUMNS:,}.\n"
            "Fix: check that each example has a row of its own, and remove the columns that are not needed."
        )


def check_unpacking(unpacked: int, packed: int, file: object) -> None:
    if unpacked > max(UNPACKING_FLOOR_BYTES, MAX_UNPACKING_RATIO * packed):
        raise DataError(
            f"{file}: it unpacks past the limit, which is {UNPACKING_FLOOR_BYTES >> 20} MB or "
            f"{MAX_UNPACKING_RATIO} times its packed size, whichever is more.\n"
            "Fix: if you trust the file, unpack it yourself and give the files that it holds."
        )


class Nesting:
    """Follows the depth of JSON that comes in pieces, before a parser spends memory on it."""

    def __init__(self) -> None:
        self._depth, self._in_string, self._escape = 0, False, b""

    def too_deep(self, piece: bytes) -> bool:
        piece = (self._escape + piece).replace(b"\\\\", b"").replace(b'\\"', b"")
        self._escape = b"\\" if piece.endswith(b"\\") else b""
        parts = piece.split(b'"')
        brackets = b"".join(parts[self._in_string :: 2]).translate(None, _NOT_BRACKETS)
        self._in_string ^= len(parts) % 2 == 0
        depths = list(accumulate(map(_STEPS.__getitem__, brackets), initial=self._depth))
        self._depth = depths[-1]
        return max(depths) > MAX_NESTING
