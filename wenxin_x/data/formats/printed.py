"""Lists in a text cell, as Python, NumPy, pandas and `datasets` print them."""

import ast
import re
from typing import Any

_TOKEN = re.compile(
    r"""(?P<value>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
    |(?P<dropped>\s+|,\s*dtype=(?:'[^']*'|\w+))
    |(?P<opens>[\[{(]|(?:array|list|np\.\w+)\()
    |(?P<closes>[\]})])
    |(?P<word>np\.\w+|[A-Za-z]+|\.\.\.)
    |(?P<joins>[,:])
    |(?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_WORDS = {"true": "True", "false": "False", "null": "None", "np.True_": "True", "np.False_": "False"}
_BRACKETED = re.compile(r"""\[.*\]|array\(\[.*\)|\(['"].*\)|\{['"].*\}""", re.DOTALL)
_NOT_A_LITERAL = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


def printed_value(text: str) -> Any:
    """The list, tuple, set or dict that `text` prints; None if it is ordinary text."""
    if not _BRACKETED.fullmatch(text) or (literal := _as_literal(text)) is None:
        return None
    try:
        value = ast.literal_eval(literal)
    except _NOT_A_LITERAL:
        return None
    return value if isinstance(value, list | tuple | set | dict) else None


def is_shortened(value: Any) -> bool:
    """Past a thousand items, NumPy prints only the first and last three."""
    return isinstance(value, list) and ... in value[1:-1]


def is_pythons_list(text: str) -> bool:
    return text.startswith("[") and "".join((_as_literal(text) or "").split()) == "".join(text.split())


def _as_literal(text: str) -> str | None:
    """NumPy leaves out the commas, so that Python would join 'a' 'b' into one string."""
    pieces, after_value = [], False
    for match in _TOKEN.finditer(text):
        kind, token = match.lastgroup, match.group()
        if kind == "other":
            return None
        if kind == "dropped":
            continue
        if after_value and kind in ("value", "word", "opens"):
            pieces.append(",")
        pieces.append(token[-1] if kind == "opens" else _WORDS.get(token, token))
        after_value = kind in ("value", "word", "closes")
    return "".join(pieces)
