"""`check --near-duplicates`: dev examples that say nearly what one in train says, and so flatter a score."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from wenxin_x._support.nearest import BLOCK_ROWS, QUERIES_AT_ONCE, Block, Vectors, nearest, unit
from wenxin_x.data.language import MULTILINGUAL_SENTENCE_MODEL, SMALL_ENGLISH_SENTENCE_MODEL, is_english
from wenxin_x.data.splits import Split, TaskData
from wenxin_x.errors import ConfigError
from wenxin_x.inference.loading import load
from wenxin_x.inference.search.embedder import Embedder
from wenxin_x.inference.search.vector_cache import VectorCache, text_keys
from wenxin_x.networks import Indices

_KIND = "near_duplicates"
_PLACES_SHOWN = 10


class _SplitVectors:
    """An example with two texts has their vectors side by side, so a product is the mean of two cosines."""

    def __init__(self, split: Split, embedder: Embedder, fields: tuple[str, ...]) -> None:
        cache = VectorCache(embedder, None)
        self._parts, keys = [], []
        for field in fields:
            texts = [getattr(example, field) or "" for example in split.all_examples()]
            self._parts.append(cache.of_texts(texts, split.name))
            keys.append(text_keys(texts).tolist())
        self.inputs = list(zip(*keys, strict=True))

    def take(self, numbers: Indices) -> Vectors:
        return unit(np.hstack([unit(part.take(numbers)) for part in self._parts]))

    def blocks(self) -> Iterator[Block]:
        if len(self._parts) == 1 and self._parts[0].measure == "cosine":
            yield from self._parts[0].blocks()
            return
        for start in range(0, len(self.inputs), BLOCK_ROWS):
            numbers = np.arange(start, min(start + BLOCK_ROWS, len(self.inputs)))
            yield Block(numbers, self.take(numbers))


def add_near_duplicates(
    report: dict[str, Any],
    data: TaskData,
    *,
    sentence_model: str | None = None,
    similarity: float = 0.95,
    **loading: Any,
) -> None:
    """Add to an audit a count for each dev split, its finding, and every pair, the most alike first."""
    if not 0 < similarity <= 1:
        raise ConfigError(f"similarity is {similarity}.\nFix: use a cosine above 0 and up to 1, such as 0.9.")
    devs = [split for name, split in data.splits.items() if name.startswith("dev")]
    if "train" not in data.splits or not devs:
        raise ConfigError(
            "--near-duplicates compares dev with train, and this data lacks one of them.\n"
            "Fix: give a dev file with --dev, or hold one out with --dev-fraction."
        )
    train = data.splits["train"]
    usual = SMALL_ENGLISH_SENTENCE_MODEL if is_english(train.all_examples()) else MULTILINGUAL_SENTENCE_MODEL
    embedder = Embedder(load(sentence_model or usual, **loading))
    fields = ("text",) if train.examples(0, 1)[0].text_pair is None else ("text", "text_pair")
    known = _SplitVectors(train, embedder, fields)
    report[_KIND] = []
    for dev in devs:
        alike = _alike(_SplitVectors(dev, embedder, fields), known, similarity)
        pairs = [
            {"split": dev.name, **_shown(dev, own), "train": _shown(train, other), "similarity": score}
            for own, other, score in sorted(alike, key=lambda pair: -pair[2])
        ]
        report[_KIND] += pairs
        report["splits"][dev.name][_KIND] = len(pairs)
        if pairs:
            what = f"other examples that are nearly the same as one in train (cosine {similarity:g} or more)"
            places = [
                f"{pair['place']} is like {pair['train']['place']} ({pair['similarity']:.3f})"
                for pair in pairs[:_PLACES_SHOWN]
            ]
            report["findings"].append(
                {"split": dev.name, "kind": _KIND, "what": what, "count": len(pairs), "places": places}
            )


def _alike(dev: _SplitVectors, train: _SplitVectors, least: float) -> Iterator[tuple[int, int, float]]:
    """Exact copies are left out: the audit counts them already."""
    in_train, documents = set(train.inputs), np.arange(len(train.inputs))
    others = np.flatnonzero([key not in in_train for key in dev.inputs])
    for start in range(0, len(others), QUERIES_AT_ONCE):
        numbers = others[start : start + QUERIES_AT_ONCE]
        matches = nearest(dev.take(numbers), train.blocks(), documents, 1)
        close = matches.take(matches.scores >= least - 1e-6)  # equal vectors may come to just under 1
        scores = close.scores.clip(max=1).tolist()
        yield from zip(numbers[close.queries].tolist(), close.passages.tolist(), scores, strict=True)


def _shown(split: Split, number: int) -> dict[str, Any]:
    [example] = split.examples(number, 1)
    second = {} if example.text_pair is None else {"text_pair": example.text_pair}
    return {"place": f"{example.file}:{example.line}", "text": example.text, **second}
