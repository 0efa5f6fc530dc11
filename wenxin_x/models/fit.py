"""Whether a network can take a preprocessor's rows."""

from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.errors import ConfigError
from wenxin_x.networks.config import BodyConfig, TransformerConfig


def longest_row(body: BodyConfig) -> int | None:
    """Return the most tokens that the network has positions for, if it has a limit."""
    return body.positions - body.first_position if isinstance(body, TransformerConfig) else None


def check_fit(model: str, body: BodyConfig, preprocessor: Preprocessor, length: int) -> None:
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
