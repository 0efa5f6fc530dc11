"""From pieces to words, and Wenxin's BLEU."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from wenxin_x.families.chinese import HAN
from wenxin_x.families.generation.scoring import CorpusBleu

_BESIDE_HAN = re.compile(f"(?<=[{HAN}]) | (?=[{HAN}])")
_WORD_START = "\u2581"  # SentencePiece's mark


def join_pieces(pieces: Iterable[str]) -> str:
    """Return words with a space between them. WordPiece marks later pieces, and SentencePiece first ones."""
    pieces = list(pieces)
    if any(piece.startswith(_WORD_START) for piece in pieces):
        return " ".join("".join(pieces).replace(_WORD_START, " ").split())
    return "".join(piece[2:] if piece.startswith("##") else f" {piece}" for piece in pieces).strip()


def spaced_words(names: Sequence[str], ids: Iterable[int]) -> str:
    return join_pieces(names[index] for index in ids)


def readable_text(names: Sequence[str], ids: Iterable[int]) -> str:
    """The same words, with no space beside a Chinese character."""
    return _BESIDE_HAN.sub("", spaced_words(names, ids))


@cache
def _basic_tokenizer() -> tuple[Any, Any]:
    from tokenizers import normalizers, pre_tokenizers

    return normalizers.BertNormalizer(lowercase=True), pre_tokenizers.BertPreTokenizer()


def basic_tokens(text: str) -> str:
    """Return BERT's lower-cased words, punctuation marks and Chinese characters, separated by spaces."""
    normalizer, splitter = _basic_tokenizer()
    return " ".join(word for word, _ in splitter.pre_tokenize_str(normalizer.normalize_str(text)))


def bleu(references: Sequence[str], outputs: Sequence[str]) -> float:
    """The best score is 1. With no smoothing, outputs that share no four tokens in a row score 0."""
    corpus = CorpusBleu("none", smoothing="none")
    for reference, output in zip(references, outputs, strict=True):
        corpus.add(basic_tokens(output), [basic_tokens(reference)])
    return corpus.score() / 100
