"""Whether a network can take a preprocessor's rows."""

from itertools import chain
from typing import Any

from wenxin_x.architectures.base import ARCHITECTURES
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.errors import ConfigError


def check_fit(
    model: str, body: Any, preprocessor: Preprocessor, length: int, *, paired: bool = False
) -> None:
    """`paired` says that rows have two texts, where the family alone does not."""
    _check_segments(model, body, preprocessor, paired=paired or 1 not in preprocessor.rules.texts)
    if preprocessor.tokenizer.vocab_size > body.vocab_size + ARCHITECTURES[body.kind].spare_tokens:
        raise ConfigError(
            f"{model}: its tokenizer has {preprocessor.tokenizer.vocab_size:,} tokens, but its embedding "
            f"only {body.vocab_size:,} rows.\nFix: use the vocabulary that was saved with these weights."
        )
    limit = ARCHITECTURES[body.kind].longest_row(body)
    if limit is not None and length > limit:
        raise ConfigError(
            f"{model} reads at most {limit} tokens, but rows may have {length}.\n"
            f"Fix: use --max-length {limit} or less."
        )


def check_target_fit(model: str, body: Any, length: int | None, option: str) -> None:
    """A decoder that has an encoder beside it may have positions of its own to run out of."""
    architecture = ARCHITECTURES[body.kind]
    if not architecture.continues and (limit := architecture.longest_row(body)) and (length or 0) > limit:
        raise ConfigError(
            f"{model} writes at most {limit} tokens, but {length} are asked for.\n"
            f"Fix: use {option} {limit} or less."
        )


def _check_segments(model: str, body: Any, preprocessor: Preprocessor, *, paired: bool) -> None:
    tokenizer, segments = preprocessor.tokenizer, ARCHITECTURES[body.kind].segments(body)
    if not (segments and tokenizer.gives_type_ids):
        return
    template = tokenizer.pair if paired and not preprocessor.separate_pair else tokenizer.single
    highest = max(chain(template.text_types, *template.special_types))
    if highest >= segments:
        raise ConfigError(
            f"{model}: its tokenizer gives the segment id {highest}, but its type_vocab_size is only "
            f"{segments}.\nFix: use a model with more segment types, or train on a pair's texts apart "
            "with --separate-pair."
        )
