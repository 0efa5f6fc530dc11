"""Lists in a text cell, as Python, NumPy, pandas and `datasets` print them."""

import ast
import re
from typing import Any

from wenxin_x.data.corrections import mark_corrected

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
    if not isinstance(value, list | tuple | set | dict):
        return None
    # The first release knew only Python's own lists.
    if not isinstance(value, dict) and (text[0] != "[" or "".join(literal.split()) != "".join(text.split())):
        mark_corrected()
    return value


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
