"""Tells Chinese text, which has no spaces to split on, from the rest."""

import re

# The ideograph blocks that BERT and DuReader-robust treat as one token a character.
HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002ceaf\U0002f800-\U0002fa1f"
_CHARACTER = re.compile(f"[{HAN}]")
_OTHER_WORD = re.compile(rf"[^\W\d_{HAN}]+")


def chinese_lead(text: str) -> int:
    """Count Chinese characters less words of other scripts: above 0, the text is mostly Chinese.

    A name quoted in an English sentence, or a brand in a Chinese one, does not tip the balance.
    """
    return len(_CHARACTER.findall(text)) - len(_OTHER_WORD.findall(text))
