"""Small generated data sets, one a family, for trying the toolkit with no download.

They show that a model learns. A score on one says nothing about a real task.
"""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

from wenxin_x.data.examples import Example, Source
from wenxin_x.data.formats.options import Notes, ReadOptions
from wenxin_x.data.formats.sources import Items, SplitSource
from wenxin_x.dataset.samples import families, grammar

__all__: list[str] = []

_VERSION = 1  # raise it with any change to a generator: it stands for the rows in the cache key

# A generator returns examples that must stay in one split, such as a sentence and its twin.
_GENERATORS: dict[str, tuple[Callable[[Random], list[Example]], int, int]] = {
    "acceptability": (grammar.twins, 2000, 400),
    "classification": (families.review, 400, 100),
    "multilabel": (families.topics, 400, 100),
    "pair": (families.matched_pair, 400, 100),
    "regression": (families.rated_pair, 400, 100),
    "tagging": (families.trip, 400, 100),
    "reading": (families.question, 400, 100),
    "generation": (families.translation, 400, 100),
}


@dataclass(frozen=True, slots=True)
class _SamplePart:
    kind: str
    split: str

    def fingerprint(self, options: ReadOptions) -> Any:
        return ["generated sample", self.kind, self.split, _VERSION]

    def read(self, options: ReadOptions, notes: Notes) -> Items:
        generate, train_size, dev_size = _GENERATORS[self.kind]
        random = Random(self.kind)
        examples: dict[tuple[str, str | None], Example] = {}  # no input twice, so dev is disjoint
        while len(examples) < train_size + dev_size:
            group = {(example.text, example.text_pair): example for example in generate(random)}
            if not any(key in examples for key in group):
                examples.update(group)
        rows = list(examples.values())
        for line, example in enumerate(rows[:train_size] if self.split == "train" else rows[train_size:], 1):
            yield example._replace(file=f"<generated {self.split} sample>", line=line)


def sample_sources(kind: str, options: ReadOptions, clean: Callable[[str], str] | None) -> dict[str, Source]:
    # Options for reading files change nothing here, so they stay out of the cache key.
    plain = ReadOptions(family=options.family)
    return {split: SplitSource([_SamplePart(kind, split)], plain, clean=clean) for split in ("train", "dev")}
