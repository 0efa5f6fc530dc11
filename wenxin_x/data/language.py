"""Tells what language files are in, so that a user's own data gets a fitting model and tokenizer."""

import re
from itertools import islice

from wenxin_x.data.examples import Example, Source

CHINESE_MODEL = "nghuyong/ernie-3.0-base-zh"
MULTILINGUAL_WRITER = "Qwen/Qwen3-0.6B"
ROWS_READ = 200

_HAN = re.compile("[\u3400-\u9fff]")
_OTHER_WORD = re.compile("[^\\W\\d\u3400-\u9fff]+")
# T5's vocabulary was made from English, German, French and Romanian, and has no other letters.
_BEYOND_T5 = re.compile(r"[^\W\d_a-záàâăäçéèêîóôöșşßțţùûü]", re.IGNORECASE)
_MOST_SHARE = 0.2  # of targets that T5 cannot write; above it, preparing them for T5 is refused


def is_chinese(source: Source) -> bool:
    """Tell whether the opening rows hold more Han characters than words in other scripts."""
    text = " ".join(row.text[:500] for row in islice(source, ROWS_READ) if isinstance(row, Example))
    return len(_HAN.findall(text)) > len(_OTHER_WORD.findall(text))


def is_beyond_t5(source: Source) -> bool:
    """Tell whether T5 could not write many of the opening targets, or could not read their sources."""
    rows = [row for row in islice(source, ROWS_READ) if isinstance(row, Example)]
    unwritable = sum(bool(_BEYOND_T5.search(str(row.target))) for row in rows)
    sources = "".join(row.text[:500] for row in rows)
    return unwritable > _MOST_SHARE * len(rows) or len(_BEYOND_T5.findall(sources)) > _MOST_SHARE * len(
        sources
    )
