"""Whether a network can take a preprocessor's rows."""

from itertools import chain

from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.errors import ConfigError
from wenxin_x.networks.config import BodyConfig, TransformerConfig


def longest_row(body: BodyConfig) -> int | None:
    """Return the most tokens that the network has positions for, if it has a limit."""
    return body.positions - body.first_position if isinstance(body, TransformerConfig) else None


def check_fit(
    model: str, body: BodyConfig, preprocessor: Preprocessor, length: int, *, paired: bool = False
) -> None:
    """`paired` says that rows have two texts, where the family alone does not."""
    _check_segments(model, body, preprocessor, paired=paired or preprocessor.family in ("pair", "reading"))
    if preprocessor.tokenizer.vocab_size > body.vocab_size:
        raise ConfigError(
            f"{model}: its tokenizer has {preprocessor.tokenizer.vocab_size:,} tokens, but its embedding "
            f"only {body.vocab_size:,} rows.\nFix: use the vocabulary that was saved with these weights."
        )
    limit = longest_row(body)
    if limit is not None and length > limit:
        raise ConfigError(
            f"{model} reads at most {limit} tokens, but rows may have {length}.\n"
            f"Fix: use --max-length {limit} or less."
        )


def _check_segments(model: str, body: BodyConfig, preprocessor: Preprocessor, *, paired: bool) -> None:
    tokenizer = preprocessor.tokenizer
    if not (isinstance(body, TransformerConfig) and body.segments and tokenizer.gives_type_ids):
        return
    template = tokenizer.pair if paired and not preprocessor.separate_pair else tokenizer.single
    highest = max(chain(template.text_types, *template.special_types))
    if highest >= body.segments:
        raise ConfigError(
            f"{model}: its tokenizer gives the segment id {highest}, but its type_vocab_size is only "
            f"{body.segments}.\nFix: use a model with more segment types, or train on a pair's texts apart "
            "with --separate-pair."
        )
