"""The texts that an export is checked on."""

import itertools
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from datasets_cache import CacheError
from wenxin_x.data.examples import Example
from wenxin_x.errors import WenxinXError
from wenxin_x.inference.splits import find_split
from wenxin_x.model_io.folder import SavedModel
from wenxin_x.networks import Writer

# Each text is run several times over, so these bound the check's time with a large model.
_MOST_TEXTS, _MOST_GENERATED, _MOST_CHARACTERS = 64, 12, 8_000
_AWKWARD = ("", "\u3000", "😀\u200b张三在北京", "A [PAD] or <pad> is text; so is café.")


class Probes(NamedTuple):
    inputs: list[dict[str, Any]]  # as `Model.predict` takes them
    real: int  # how many of them, at the front, are the run's own


def choose_probes(model: SavedModel) -> Probes:
    real = _own_examples(model)
    inputs = [{"text": each.text, "text_pair": each.text_pair} for each in [*real, *_generated(model)]]
    return Probes(inputs, len(real))


def _own_examples(model: SavedModel) -> list[Example]:
    """Return the first of the dev split (of train, without one), if the cache still has the run's data."""
    most = _MOST_GENERATED if isinstance(model.build_network(), Writer) else _MOST_TEXTS
    for split in ("dev", "train"):
        with suppress(WenxinXError, CacheError):
            examples = list(itertools.islice(find_split(model, None, None, split, {}).read(), most))
            sizes = np.cumsum([len(each.text) + len(each.text_pair or "") for each in examples])
            return examples[: max(1, int(np.count_nonzero(sizes <= _MOST_CHARACTERS)))]
    return []


def _generated(model: SavedModel) -> list[Example]:
    """Return awkward texts, and texts of the model's own tokens from one token to past the length limit."""
    preprocessor, random = model.preprocessor, np.random.default_rng(0)

    def words(count: int) -> str:
        return preprocessor.tokenizer.decode(random.integers(0, preprocessor.tokenizer.vocab_size, count))

    too_long = min(preprocessor.max_length or 128, 512) * 3 // 2
    examples = []
    for number, text in enumerate([*_AWKWARD, *map(words, (1, 2, 5, 9, 17, too_long))], 1):
        example = Example(text, text_pair=None if model.paired is False else words(number % 4 + 1))
        with suppress(WenxinXError):  # a rule such as "only_second" cannot fit every pair
            preprocessor.encode([example], targets=False)
            examples.append(example)
    return examples
