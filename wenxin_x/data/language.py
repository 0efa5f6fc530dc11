"""Tells Chinese files from others, so that a user's own data gets a fitting model and tokenizer."""

import re
from itertools import islice

from wenxin_x.data.examples import Example, Source

CHINESE_MODEL = "nghuyong/ernie-3.0-base-zh"
ROWS_READ = 200

_HAN = re.compile("[\u3400-\u9fff]")
_OTHER_WORD = re.compile("[^\\W\\d\u3400-\u9fff]+")


def is_chinese(source: Source) -> bool:
    """Tell whether the opening rows hold more Han characters than words in other scripts."""
    text = " ".join(row.text[:500] for row in islice(source, ROWS_READ) if isinstance(row, Example))
    return len(_HAN.findall(text)) > len(_OTHER_WORD.findall(text))
