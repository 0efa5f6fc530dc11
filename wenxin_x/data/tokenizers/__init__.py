"""Plain and pretrained tokenizers behind one interface."""

from wenxin_x.data.tokenizers.base import Tokenizer
from wenxin_x.data.tokenizers.loading import load_pretrained

__all__ = ["Tokenizer", "load_pretrained"]
