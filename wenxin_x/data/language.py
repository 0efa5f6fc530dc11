"""Tells what language files are in, so that a user's own data gets a fitting model and tokenizer."""

import re
from collections.abc import Iterable
from itertools import islice

from wenxin_x.data.examples import Example, Source

CHINESE_MODEL = "nghuyong/ernie-3.0-base-zh"
MULTILINGUAL_WRITER = "Qwen/Qwen3-0.6B"
ENGLISH_SENTENCE_MODEL = "sentence-transformers/all-mpnet-base-v2"
SMALL_ENGLISH_SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"  # where many texts are encoded
MULTILINGUAL_SENTENCE_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ROWS_READ = 200
MOST_UNWRITABLE = 0.2  # the share of train's targets that a model may lack tokens for

_HAN = re.compile("[\u3400-\u9fff]")
_OTHER_WORD = re.compile("[^\\W\\d\u3400-\u9fff]+")
# T5's vocabulary was made from English, German, French and Romanian, and has no other letters.
_BEYOND_T5 = re.compile(r"[^\W\d_a-záàâăäçéèêîóôöșşßțţùûü]", re.IGNORECASE)

# They fill English sentences, and few of them are also common in another language.
_ENGLISH_WORDS = """
about an and are at be been but by can did do does for from had has have he his how i is it its my not of on
our she that the their there they this to was we were what when where which why will with would you your
"""
_LEAST_ENGLISH, _MOST_FOREIGN = 0.1, 0.05  # shares of the words


def _opening_text(source: Iterable[object]) -> str:
    return " ".join(row.text[:500] for row in islice(source, ROWS_READ) if isinstance(row, Example))


def is_english(source: Iterable[object]) -> bool:
    """Tell whether the opening rows are surely English. Bare keywords are not, nor is a mix of languages."""
    words = re.findall(f"{_HAN.pattern}|{_OTHER_WORD.pattern}", _opening_text(source).lower())
    usual = set(_ENGLISH_WORDS.split())
    english, foreign = sum(word in usual for word in words), sum(not word.isascii() for word in words)
    return english > _LEAST_ENGLISH * len(words) and foreign < _MOST_FOREIGN * len(words)


def is_chinese(source: Source) -> bool:
    """Tell whether the opening rows hold more Han characters than words in other scripts."""
    text = _opening_text(source)
    return len(_HAN.findall(text)) > len(_OTHER_WORD.findall(text))


def is_beyond_t5(source: Source) -> bool:
    """Tell whether T5 could not write many of the opening targets, or could not read their sources."""
    rows = [row for row in islice(source, ROWS_READ) if isinstance(row, Example)]
    unwritable = sum(bool(_BEYOND_T5.search(str(row.target))) for row in rows)
    sources = "".join(row.text[:500] for row in rows)
    unreadable = len(_BEYOND_T5.findall(sources))
    return unwritable > MOST_UNWRITABLE * len(rows) or unreadable > MOST_UNWRITABLE * len(sources)
