"""Senta's tokenizers."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, ClassVar

from wenxin_x.data.formats.text import file_digest
from wenxin_x.errors import ConfigError
from wenxin_x.wenxin.registry import register
from wenxin_x.wenxin.tokenizers import FullTokenizer, Tokenizer


@lru_cache(maxsize=1)  # every text field of every reader asks for the same one
def _byte_level_bpe(pieces: str, merges: str, digests: tuple[str, ...]) -> Any:
    from tokenizers import Tokenizer as Backend
    from tokenizers import models, pre_tokenizers

    backend = Backend(models.BPE.from_file(pieces, merges))
    # The library would drop a byte that has no piece, without a word.
    if any(backend.token_to_id(byte) is None for byte in pre_tokenizers.ByteLevel.alphabet()):
        raise ValueError("some bytes have no piece")
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    return backend


@register
class GptBpeTokenizer(Tokenizer):
    """GPT-2's BPE. A token is its BPE id in decimal, which the vocabulary maps to RoBERTa's id."""

    replaceable = True
    defaults: ClassVar[Mapping[str, Any]] = {"bpe_json_file": "", "bpe_vocab_file": ""}
    unused = ("split_char",)

    def _set_up(self) -> None:
        files = self._file("bpe_json_file"), self._file("bpe_vocab_file")
        try:
            self._backend = _byte_level_bpe(str(files[0]), str(files[1]), tuple(map(file_digest, files)))
        except Exception as error:  # the library raises no narrower kind
            raise ConfigError(
                f"{files[0]} and {files[1]} are not a byte-level BPE ({error}).\n"
                "Fix: give GPT-2's encoder.json as bpe_json_file, and its vocab.bpe as bpe_vocab_file."
            ) from error

    def tokenize(self, text: str) -> Sequence[str]:
        return list(map(str, self._backend.encode(text).ids))


@register
class CharTokenizer(Tokenizer):
    """WordPiece on each lower-cased word. Despite its name, only white space separates words."""

    replaceable = True
    unused = ("split_char", "unk_token")

    def _set_up(self) -> None:
        self.unk_token = "[UNK]"
        self.vocabulary.unk_id = self.vocabulary.require(self.unk_token)

    @cached_property
    def _backend(self) -> Any:
        from tokenizers import Tokenizer as Backend
        from tokenizers import models

        longest = FullTokenizer.defaults["max_input_chars_per_word"]
        places = {piece: place for place, piece in enumerate(self.vocabulary.ids)}
        return Backend(models.WordPiece(places, unk_token=self.unk_token, max_input_chars_per_word=longest))

    def tokenize(self, text: str) -> Sequence[str]:
        return list(self._backend.encode(text.lower().split(), is_pretokenized=True).tokens)
