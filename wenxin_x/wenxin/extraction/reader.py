"""`IEReader`: JSON lines of texts and their triples."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from wenxin_x.data.examples import Rejected
from wenxin_x.data.formats.records import json_lines
from wenxin_x.errors import ConfigError, DataError
from wenxin_x.wenxin.extraction.fields import ROLES, OffsetTextReader, TripleTagReader, fits
from wenxin_x.wenxin.extraction.tags import read_label_map
from wenxin_x.wenxin.fields import FieldReader
from wenxin_x.wenxin.readers import BasicDataSetReader, Row
from wenxin_x.wenxin.registry import register
from wenxin_x.wenxin.schema import (
    Count,
    FieldConfig,
    Flag,
    RequiredPath,
    Section,
    TokenizerConfig,
    TokenizerName,
)
from wenxin_x.wenxin.vocabulary import WenxinVocabulary

_TEXT, _LABEL = "text_a", "label"
_SHAPE = (
    'write each line as {"text": "...", "spo_list": [{"predicate": "...", "subject": [0, 2], '
    '"object": [4, 6]}]}. The numbers count characters from 0, and the end is excluded.'
)
_NO_LIST = "row(s) have no spo_list, and count as having no triple"
_OUTSIDE = "triple(s) have offsets that are no part of their text, and are left out"
_CUT_OFF = "triple(s) have a subject or object past max_seq_len, so they cannot be learnt"
_IN_A_WORD = "triple(s) have a subject or object that starts at a space or inside a word, so it gets no B tag"


class ExtractionParams(Section):
    vocab_path: RequiredPath
    label_map_config: RequiredPath
    num_labels: Count | None = None
    max_seq_len: Annotated[int, Field(ge=3)] = 512
    tokenizer: TokenizerName = "FullTokenizer"
    do_lower_case: Flag = False
    in_tokens: Flag = False
    need_generate_examples: Flag = False


@register
class IEReader(BasicDataSetReader):
    """It makes its own two fields, `text_a` and `label`, from `extra_params`."""

    params_type, _layout_fix = ExtractionParams, _SHAPE

    @classmethod
    def own_fields(cls, params: ExtractionParams) -> dict[str, FieldReader]:
        names = read_label_map(params.label_map_config)
        count = params.num_labels or max(names) + 1
        if count <= max(names):
            raise ConfigError(
                f"num_labels is {count}, but {params.label_map_config} has ids up to {max(names)}.\n"
                f"Fix: set num_labels to {max(names) + 1}, here and in the model."
            )
        text = OffsetTextReader(
            FieldConfig.model_construct(
                name=_TEXT,
                tokenizer=TokenizerConfig(
                    type=params.tokenizer, params={"do_lower_case": params.do_lower_case}
                ),
                vocab_path=params.vocab_path,
                max_seq_len=params.max_seq_len,
                padding_id=WenxinVocabulary(params.vocab_path).require("[PAD]"),
            )
        )
        label = FieldConfig.model_construct(name=_LABEL, need_convert=False, num_labels=count)
        return {_TEXT: text, _LABEL: TripleTagReader(label, text, names)}

    def read_file(self, path: Path) -> Iterator[tuple[int, Sequence[str]]]:
        for record in json_lines(path, self.encoding):
            if isinstance(record, Rejected):
                raise DataError(f"{path}:{record.line}: {record.reason}.\nFix: {_SHAPE}")
            line, row = record
            triples = row.get("spo_list") if isinstance(row, dict) and not self.predicting else None
            if cause := _text_fault(row) or _triples_fault(triples):
                raise DataError(f"{path}:{line}: {cause}.\nFix: {_SHAPE}")
            yield line, (row["text"], json.dumps(triples))

    def _cell(self, name: str, row: Row) -> str:
        return json.dumps([row[_TEXT], json.loads(row[_LABEL]) or []]) if name == _LABEL else row[name]

    def remarks(self, row: Row) -> Iterator[str]:
        text, triples, field = row[_TEXT], json.loads(row[_LABEL]), self.fields[_TEXT]
        assert isinstance(field, OffsetTextReader)
        if not triples:
            yield from [_NO_LIST] if triples is None and not self.predicting else []
            return
        pieces = field.pieces(text)
        seen = pieces[-2].end if len(pieces) == field.config.max_seq_len else len(text)
        for triple in triples:
            starts = {triple[role][0] for role in ROLES}
            if not fits(triple, text):
                yield _OUTSIDE
            elif max(triple[role][1] for role in ROLES) > seen:
                yield _CUT_OFF
            elif not starts <= {piece.start for piece in pieces}:
                yield _IN_A_WORD

    def _layout(self) -> str:
        return "JSON"

    def _with_examples(self, rows: list[Row], arrays: list[Any]) -> Any:
        """Unlike other readers, Wenxin's puts the arrays first."""
        return arrays, [row[_TEXT] for row in rows]


def _text_fault(row: Any) -> str | None:
    if not (isinstance(row, dict) and isinstance(row.get("text"), str)):
        return 'this line is not an object with a string under "text"'
    try:
        row["text"].encode()
    except UnicodeEncodeError:
        return "the text holds half of a surrogate pair"
    return None


def _triples_fault(triples: Any) -> str | None:
    if not isinstance(triples, list | None):
        return "spo_list is not a list"
    for number, triple in enumerate(triples or ()):
        if not (isinstance(triple, Mapping) and isinstance(triple.get("predicate"), str)):
            return f"spo_list[{number}] names no predicate"
        for role in ROLES:
            span = triple.get(role)
            if not (isinstance(span, list) and [type(each) for each in span] == [int, int]):
                return f"spo_list[{number}].{role} is {span!r:.40}, and not a start and an end"
    return None
