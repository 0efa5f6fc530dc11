"""Wenxin's tokenizers."""

import re
import unicodedata
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

from wenxin_x.errors import ConfigError
from wenxin_x.model_io.weights._pickles import AllowListUnpickler
from wenxin_x.wenxin.registry import Component, register
from wenxin_x.wenxin.vocabulary import WenxinVocabulary

_WORD_START = "\u2581"  # SentencePiece's mark
_STRAIGHT = str.maketrans("“”‘’—", "\"\"''-")
_LONGEST_WORD = 5
_PLAIN_CONTAINERS: dict[str, object] = {
    f"{module}.{kind.__name__}": kind
    for module in ("builtins", "__builtin__", "collections")
    for kind in (set, frozenset, int, float, OrderedDict, Counter, defaultdict)
}


class Tokenizer(Component):
    """Cuts text into tokens. A subclass overrides `tokenize`, and declares its `params` in `defaults`."""

    kind = "tokenizer"
    defaults: ClassVar[Mapping[str, Any]] = {}
    unused: ClassVar[tuple[str, ...]] = ()  # keys of the tokenizer's section

    def __init__(
        self,
        vocab_file: str | PathLike[str],
        split_char: str = " ",
        unk_token: str = "[UNK]",
        params: Mapping[str, Any] | None = None,
    ) -> None:
        self.split_char, self.unk_token = split_char, unk_token
        self.params = {**self.defaults, **(params or {})}
        self.vocabulary = WenxinVocabulary(vocab_file, unk_token)
        self._set_up()

    def _set_up(self) -> None:
        """Check the params, and open the files that they name."""

    def tokenize(self, text: str) -> Sequence[str]:
        return text.split(self.split_char)

    def convert_tokens_to_ids(self, tokens: Iterable[str]) -> list[int]:
        return self.vocabulary.convert_tokens_to_ids(tokens)

    def convert_ids_to_tokens(self, ids: Iterable[int]) -> list[str]:
        return [self.vocabulary.tokens.get(index, self.unk_token) for index in ids]

    def _file(self, key: str) -> Path:
        name = self.params[key]
        if not (name and isinstance(name, str) and Path(name).is_file()):
            raise ConfigError(f"params.{key} is {name!r}, which is not a file.\nFix: give the file's path.")
        return Path(name)

    def _sentencepiece(self, key: str) -> Any:
        import sentencepiece

        path = self._file(key)
        try:
            return sentencepiece.SentencePieceProcessor(model_file=str(path))
        except (OSError, RuntimeError, ValueError) as error:
            raise ConfigError(f"{path} is not a SentencePiece model.\nFix: check params.{key}.") from error


@register
class CustomTokenizer(Tokenizer):
    """Splits at each `split_char`. Two in a row give an empty piece, which is unknown."""


@register
class FullTokenizer(Tokenizer):
    """BERT's WordPiece. Special tokens typed in a text are cut up like any other word."""

    defaults: ClassVar[Mapping[str, Any]] = {
        "do_lower_case": True,
        "max_input_chars_per_word": 100,
        "use_sentence_piece_vocab": False,
    }
    unused = ("split_char", "unk_token")

    def _set_up(self) -> None:
        self.unk_token = "[UNK]"
        self.vocabulary.unk_id = self.vocabulary.require(self.unk_token)
        longest = self.params["max_input_chars_per_word"]
        if not isinstance(longest, int) or longest < 1:
            raise ConfigError(f"params.max_input_chars_per_word is {longest!r}.\nFix: use a whole number.")
        self._pieces = list(self.vocabulary.ids)

    @cached_property
    def _backend(self) -> Any:
        from tokenizers import Tokenizer as Backend
        from tokenizers import models, normalizers, pre_tokenizers

        pieces = self._pieces
        if self.params["use_sentence_piece_vocab"]:  # it marks a word's first piece, not the later ones
            pieces = [
                piece.removeprefix(_WORD_START)
                if piece[0] == _WORD_START or piece == "[UNK]"
                else f"##{piece}"
                for piece in pieces
            ]
        places = {piece: place for place, piece in enumerate(pieces)}
        longest = self.params["max_input_chars_per_word"]
        backend = Backend(models.WordPiece(places, unk_token="[UNK]", max_input_chars_per_word=longest))
        backend.normalizer = normalizers.BertNormalizer(lowercase=bool(self.params["do_lower_case"]))
        backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        return backend

    def tokenize(self, text: str) -> Sequence[str]:
        return [self._pieces[place] for place in self._backend.encode(text).ids]


@register
class FullTokenizerErnieM(Tokenizer):
    """SentencePiece cuts the text, but the ids come from the vocabulary file."""

    defaults: ClassVar[Mapping[str, Any]] = {"spm_model_file": ""}
    unused = ("split_char", "unk_token")

    def _set_up(self) -> None:
        self.vocabulary.unk_id = 3
        self._model = self._sentencepiece("spm_model_file")

    def tokenize(self, text: str) -> Sequence[str]:
        pieces: list[str] = []
        for piece in self._model.encode(_cleaned(text.translate(_STRAIGHT)), out_type=str):
            if re.search(r"\d,$", piece):  # ERNIE-M was pretrained with such commas apart
                pieces += [*self._model.encode(piece[:-1].replace(_WORD_START, ""), out_type=str), ","]
            else:
                pieces.append(piece)
        return pieces


@register
class WSSPTokenizer(Tokenizer):
    """Takes the longest dictionary word at each place, then lower-cases and applies SentencePiece."""

    defaults: ClassVar[Mapping[str, Any]] = {"wordseg_dict": "", "sp_model_dir": "", "need_sp": 1}
    unused = ("split_char",)

    def _set_up(self) -> None:
        self._dictionary = _read_dictionary(self._file("wordseg_dict"))
        self._model = self._sentencepiece("sp_model_dir") if self.params["need_sp"] else None

    def _words(self, text: str) -> Iterator[str]:
        start = 0
        while start < len(text):
            candidates = (text[start : start + size] for size in range(_LONGEST_WORD, 1, -1))
            word = next((each for each in candidates if each in self._dictionary), text[start])
            start += len(word)
            yield word

    def tokenize(self, text: str) -> Sequence[str]:
        words = [word.lower() for word in self._words(_cleaned(text)) if word != " "]
        return words if self._model is None else list(self._model.encode(" ".join(words), out_type=str))


def _cleaned(text: str) -> str:
    """Make every kind of space a plain one, and drop control characters."""
    kinds = ((each, "Zs" if each in "\t\n\r" else unicodedata.category(each)) for each in text)
    return "".join(" " if kind == "Zs" else each for each, kind in kinds if kind not in ("Cc", "Cf"))


def _read_dictionary(path: Path) -> Collection[str]:
    try:
        with path.open("rb") as file:
            words = AllowListUnpickler(file, path, _PLAIN_CONTAINERS, encoding="utf-8").load()
        if not isinstance(words, dict | set | frozenset | list | tuple):
            raise TypeError
        return frozenset(words)
    except Exception as error:  # a malformed pickle can raise almost anything
        raise ConfigError(
            f"{path} is not a pickled set, list or dict of words. Nothing else is loaded from a pickle, "
            "because it could run code.\nFix: if you trust the file, load it yourself and pickle set(words)."
        ) from error
