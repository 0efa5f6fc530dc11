"""One row for each example: a text, a joined pair, or a text to generate."""

from collections.abc import Sequence

import numpy as np

from datasets_cache import Ragged
from wenxin_x.data.encoders.arrays import Numbers, TokenPlaces, cut, never_empty
from wenxin_x.data.examples import Example
from wenxin_x.data.rows import Column
from wenxin_x.data.tokenizers.base import Template, Tokenizer
from wenxin_x.errors import DataError


def encode_single(
    tokenizer: Tokenizer, texts: Sequence[str], limit: int | None, name: str, template: Template | None = None
) -> dict[str, Column]:
    """Return `{name}_ids`, and `{name}_length` as it was before truncation."""
    template = template or tokenizer.single
    ids = tokenizer.ids(texts)
    if not template.size:
        ids = never_empty(ids, tokenizer.unk_id)
    full = ids.lengths
    kept = full if limit is None else np.minimum(full, limit - template.size)
    places = TokenPlaces(template, [kept])
    columns: dict[str, Column] = {f"{name}_ids": places.ids(cut(ids, kept, tokenizer.truncation_side))}
    if name == "input" and tokenizer.gives_type_ids:
        columns["token_type_ids"] = places.type_ids()
    columns[f"{name}_length"] = (full + template.size).astype(np.int32)
    return columns


def target_template(tokenizer: Tokenizer) -> Template:
    """Return the tokenizer's template, made to end with the end-of-text token."""
    (before, after), (before_types, after_types), text_types = tokenizer.single
    if tokenizer.eos_id is None or list(after[-1:]) == [tokenizer.eos_id]:
        return tokenizer.single
    return Template([before, [*after, tokenizer.eos_id]], [before_types, [*after_types, 0]], text_types)


def encode_joined(
    tokenizer: Tokenizer, examples: Sequence[Example], limit: int | None, strategy: str
) -> dict[str, Column]:
    first = tokenizer.ids([example.text for example in examples])
    second = tokenizer.ids([example.text_pair or "" for example in examples])
    template = tokenizer.pair
    if not template.size:
        first = never_empty(first, tokenizer.unk_id)
    kept = [first.lengths, second.lengths]
    if limit is not None:
        kept = _share_room(first, second, limit - template.size, strategy, examples)
    places = TokenPlaces(template, kept)
    side = tokenizer.truncation_side
    columns: dict[str, Column] = {
        "input_ids": places.ids(cut(first, kept[0], side), cut(second, kept[1], side))
    }
    if tokenizer.gives_type_ids:
        columns["token_type_ids"] = places.type_ids()
    columns["input_length"] = (first.lengths + second.lengths + template.size).astype(np.int32)
    return columns


def _share_room(
    first: Ragged, second: Ragged, room: int, strategy: str, examples: Sequence[Example]
) -> list[Numbers]:
    """Return how many tokens each text keeps, by Transformers' rules."""
    a, b = first.lengths, second.lengths
    if strategy == "longest_first":
        shorter = np.minimum(np.minimum(a, b), room // 2)
        longer = np.minimum(np.maximum(a, b), room - shorter)
        return [np.where(a > b, longer, shorter), np.where(a > b, shorter, longer)]

    spared, trimmed = (b, a) if strategy == "only_first" else (a, b)
    hopeless = np.flatnonzero((a + b > room) & (spared >= room))
    if len(hopeless):
        example = examples[hopeless[0]]
        raise DataError(
            f"{example.file}:{example.line}: the text that {strategy!r} never cuts has "
            f"{spared[hopeless[0]]} tokens, which leaves no room for the other.\n"
            "Fix: raise max_length, or use truncation_strategy='longest_first'."
        )
    trimmed = np.minimum(trimmed, room - spared)
    return [trimmed, b] if strategy == "only_first" else [a, trimmed]
