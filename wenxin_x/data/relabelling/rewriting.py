"""What a spreadsheet makes of a label that it takes for a number, a date or a time."""

import re
from collections import Counter

_CURRENCIES = "$€£¥￥"
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(%?)")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_FRACTION = re.compile(r"(\d{1,9}) (\d{1,9})/([1-9]\d{0,8})")
_TIME = re.compile(r"(\d\d?):(\d\d?)(?::(\d\d?))? ?([ap]m)?")
_DATE_LIKE = re.compile(r"\d{1,4}([-/.]\d{1,4}){1,2}|[a-z]{3,9}[- ]?\d{1,4}|\d{1,2}[- ]?[a-z]{3,9}")
_SHOWN_DATE = re.compile(
    r"\d\d?[-. ]+[a-z]{3}(-\d\d)?|[a-z]{3}[- ]\d\d|(\d{4}年)?\d\d?月(\d\d?日)?"
    r"|\d{4}([-/.]\d\d?){2}( 00:00:00)?|(\d\d?[-/.]){2}(\d\d){1,2}"
)
_MONTH_NAMES = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTHS = {name: number for number, name in enumerate(_MONTH_NAMES.split(), 1)}


def may_become(label: str, cell: str) -> bool:
    """Whether a spreadsheet may save `label` as `cell`: 01 as 1, 1-2 as 2-Jan, or an emoji as ?."""
    label, cell = label.casefold(), cell.casefold()
    if label == cell:  # true becomes TRUE
        return label in ("true", "false")
    if "?" in cell and not label.isascii():
        letters = (re.escape(each) if each.isascii() else rf"(?:{each}|\?\??)" for each in label)
        return bool(re.fullmatch("".join(letters), cell))
    return _as_number(label, cell) or _as_time(label, cell) or _as_date(label, cell)


def _as_number(label: str, cell: str) -> bool:
    if (value := _number(label)) is None:
        return False
    if any(mark in label and mark in cell for mark in f"%{_CURRENCIES}"):  # 5% is shown as 5.00%
        return value in (_number(cell), _number(cell.replace(",", ".")))
    shown = re.sub(r"e([-+])0(?=\d\d)", r"e\1", cell.replace(",", "."))
    return shown in (f"{value:.15g}", f"{value:.2e}", f"{value:.5e}")


def _number(text: str) -> float | None:
    if parts := _FRACTION.fullmatch(text):
        return int(parts[1]) + int(parts[2]) / int(parts[3])
    if text.startswith("(") and text.endswith(")"):  # as accountants write a loss
        text = f"-{text[1:-1]}"
    found = _NUMBER.fullmatch(_THOUSANDS.sub("", text.strip(f"{_CURRENCIES} ")))
    return float(found[1]) / (100 if found[2] else 1) if found else None


def _as_time(label: str, cell: str) -> bool:
    def clock(text: str) -> tuple[int, ...] | None:
        if not (parts := _TIME.fullmatch(text)):
            return None
        hour = int(parts[1]) % 12 + 12 * (parts[4] == "pm") if parts[4] else int(parts[1])
        return hour, int(parts[2]), int(parts[3] or 0)

    return clock(label) is not None and clock(label) == clock(cell)


def _as_date(label: str, cell: str) -> bool:
    parts = _date_parts(label) if _DATE_LIKE.fullmatch(label) and _SHOWN_DATE.fullmatch(cell) else []
    return len(parts) > 1 and not Counter(parts) - Counter(_date_parts(cell))


def _date_parts(text: str) -> list[int]:
    """Day, month and year, in whatever order. There are none if it holds a word that is no month."""
    parts = re.findall(r"\d+|[a-z]+", text)
    if any(part.isalpha() and part[:3] not in _MONTHS for part in parts):
        return []
    return [_MONTHS[part[:3]] if part.isalpha() else int(part[-2:]) for part in parts]
