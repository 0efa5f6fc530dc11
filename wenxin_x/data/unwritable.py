"""Targets that a pretrained tokenizer has no tokens for, and that its model can therefore never write."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x.data.language import MOST_UNWRITABLE
from wenxin_x.data.prepared import PreparedData, PreparedSplit
from wenxin_x.data.preprocessor import first_reference
from wenxin_x.errors import DataError, WenxinXWarning

if TYPE_CHECKING:
    from wenxin_x.data.tokenizers.base import Tokenizer

_ROWS_AT_ONCE = 65_536
_EXAMPLES_SEARCHED = 50
_CHARACTERS_SHOWN = 20


def unwritable_examples(data: PreparedData, split: PreparedSplit) -> NDArray[Any] | None:
    """Return the numbers of the examples whose target holds the unknown token; None where none can."""
    if "target_ids" not in split.column_names or not data.padding["pretrained"]:
        return None
    tokenizer = data.preprocessor.target_tokenizer
    if tokenizer.unk_id == tokenizer.eos_id:  # as in byte-level tokenizers, which can write anything
        return None
    found = []
    for start in range(0, split.num_rows, _ROWS_AT_ONCE):
        rows = split.take(np.arange(start, min(start + _ROWS_AT_ONCE, split.num_rows)))
        targets = rows["target_ids"]
        places = np.flatnonzero(targets.values == tokenizer.unk_id)
        found.append(rows["example"][np.searchsorted(targets.offsets, places, side="right") - 1])
    return np.unique(np.concatenate(found))


def check_targets(data: PreparedData, *, allowed: bool) -> None:
    """Warn of such targets in each split, and stop if too many of those to train on are."""
    for split in data.splits.values():
        numbers = unwritable_examples(data, split)
        if numbers is None or not len(numbers):
            continue
        tokenizer, share = data.preprocessor.target_tokenizer, len(numbers) / split.num_examples
        examples = [split.examples(int(number), 1)[0] for number in numbers[:_EXAMPLES_SEARCHED]]
        message = (
            f"{examples[0].file}:{examples[0].line}: the tokenizer {tokenizer.name} cannot write "
            f"{len(numbers):,} of {split.num_examples:,} targets in {split.name} ({share:.1%}), and this is "
            f"the first. It has no token for: {_lacking(tokenizer, list(map(first_reference, examples)))}"
        )
        if split.name == "train" and share > MOST_UNWRITABLE and not allowed:
            raise DataError(
                f"{message}\nThe model would learn to answer with gaps, or with nothing.\n"
                "Fix: choose a --model whose tokenizer knows these, or train --model seq2seq from scratch. "
                "To go on anyway, add --allow-unknown-targets (allow_unknown_targets=True)."
            )
        warnings.warn(message, WenxinXWarning, stacklevel=2)


def _lacking(tokenizer: "Tokenizer", texts: list[str]) -> str:
    """Name the characters to blame or, where it knows each by itself, the words."""
    words = " ".join(texts).split()
    for parts in (list(dict.fromkeys("".join(words))), list(dict.fromkeys(words))):
        ids = tokenizer.ids(parts)
        if unknown := [part for row, part in enumerate(parts) if tokenizer.unk_id in ids.row(row)]:
            shown = (part[:40] if part.isprintable() else ascii(part) for part in unknown[:_CHARACTERS_SHOWN])
            return " ".join(shown) + " ..." * (len(unknown) > _CHARACTERS_SHOWN)
    return "some of their text"
