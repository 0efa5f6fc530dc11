"""The two fields that `InfillingGenReader` makes: all of a row's sources joined, and its target."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from wenxin_x.wenxin.constants import EmbeddingType, InstanceName
from wenxin_x.wenxin.fields import IDS, SEGMENTS, FieldReader
from wenxin_x.wenxin.infilling.keys import ROLES, ReaderKeys
from wenxin_x.wenxin.schema import FieldConfig, TokenizerConfig
from wenxin_x.wenxin.vocabulary import WenxinVocabulary

SOURCE, OTHER_SOURCES, TARGET = "src", "other_src", "tgt"
BETWEEN_SOURCES = "\x1f"  # not a tab, which a text that is given in Python may hold

_BETWEEN_TURNS = " __eou__ "
_KNOWLEDGE = ROLES - 1  # as a segment id, that role in turn 0


class _Pieces(FieldReader):
    field_name: ClassVar[str]

    def __init__(self, keys: ReaderKeys, *, own_vocabulary: bool = False) -> None:
        """With `own_vocabulary` it is a translation's source. Its special ids are still the target's."""
        specials = WenxinVocabulary(keys.vocab_path)
        self.keys = keys
        self.pad_id, self.start_id, self.end_id, self.mask_id = map(
            specials.require, ("[PAD]", "[CLS]", "[SEP]", "[MASK]")
        )
        kind, path, lower, model = (
            (keys.src_tokenizer, keys.src_vocab_path, keys.src_do_lower_case, keys.src_spm_model_path)
            if own_vocabulary
            else (keys.tokenizer, keys.vocab_path, keys.do_lower_case, keys.spm_model_path)
        )
        params = {"do_lower_case": lower, "spm_model_file": model}
        config = FieldConfig.model_construct(
            name=self.field_name,
            tokenizer=TokenizerConfig(type=kind or keys.tokenizer, params=params),
            vocab_path=path,
            max_seq_len=max(keys.max_src_len, self.specials + 1) if self.role == "text" else keys.max_tgt_len,
            padding_id=self.pad_id,
        )
        super().__init__(config)

    def to_ids(self, cell: str) -> list[int]:
        assert self.tokenizer is not None
        if self.keys.tokenized_input:
            return self.tokenizer.convert_tokens_to_ids(filter(None, cell.split(" ")))
        return super().to_ids(cell)


class TargetField(_Pieces):
    """The text and [SEP]. A long one loses its [SEP], so that the model does not learn to stop there."""

    field_name, role, specials = TARGET, "target", 1
    array_names = (IDS, InstanceName.SEQ_LENS)

    def encode(self, cell: str) -> Sequence[float]:
        return [*self.to_ids(cell), self.end_id][: self.keys.max_tgt_len - 1]


class SourcesField(_Pieces):
    """[CLS], then each source with a [SEP], in a segment of its own."""

    field_name, specials = SOURCE, 3  # it counts as a joined pair
    embedding_type = EmbeddingType.ERNIE_EMBEDDING
    array_names = (IDS, SEGMENTS, InstanceName.MASK_IDS, InstanceName.SEQ_LENS)

    def _parts(self, cell: str) -> tuple[int, list[tuple[int, str]]]:
        """Return the segment id of [CLS], and each text with its own."""
        return 0, list(enumerate(cell.split(BETWEEN_SOURCES)))

    def columns(self, cell: str) -> Mapping[str, Sequence[float]]:
        first, parts = self._parts(cell)
        ids, segments = [self.start_id], [first]
        for segment, text in parts:
            ids += [*self.to_ids(text)[: self.keys.max_src_len - 2], self.end_id]
            segments += [segment] * (len(ids) - len(segments))
        return {IDS: ids, SEGMENTS: segments}

    def uncut_length(self, texts: Sequence[str]) -> int:
        return 1 + sum(len(self.to_ids(text)) + 1 for _, text in self._parts(BETWEEN_SOURCES.join(texts))[1])


class DialogueField(SourcesField):
    """[CLS], any knowledge, then the latest turns. A segment id is `turn * ROLES + role`.

    Turns count back from the answer, which is turn 0, and the roles alternate with them.
    """

    def _parts(self, cell: str) -> tuple[int, list[tuple[int, str]]]:
        dialogue, _, knowledge = cell.partition(BETWEEN_SOURCES)
        texts = dialogue.split(_BETWEEN_TURNS)[1 - self.keys.turn_type_size :]
        segments = [turn * ROLES + turn % 2 for turn in range(len(texts), 0, -1)]
        known = [(_KNOWLEDGE, knowledge)] if knowledge else []
        return segments[0], [*known, *zip(segments, texts, strict=True)]

    def columns(self, cell: str) -> Mapping[str, Sequence[float]]:
        first = -self.keys.max_src_len if self.keys.continuous_position else 0
        return {name: values[first:] for name, values in super().columns(cell).items()}
