"""Small generated data sets, one a family, for trying the toolkit with no download.

They show that a model learns. A score on one says nothing about a real task.
"""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

from wenxin_x.data.examples import Example, Source
from wenxin_x.data.formats.options import Items, ReadOptions
from wenxin_x.data.formats.readings import Reading
from wenxin_x.data.formats.sources import SplitSource
from wenxin_x.dataset.samples import grammar
from wenxin_x.errors import ConfigError
from wenxin_x.families.base import family_named

__all__: list[str] = []

_VERSION = 1  # raise it with any change to a generator: it stands for the rows in the cache key


_MOST_REPEATS = 100_000
_OWN = {"acceptability": (grammar.twins, 2000, 400)}  # a generator, and the sizes of train and dev


@dataclass(frozen=True, slots=True)
class _SamplePart:
    kind: str
    split: str

    def fingerprint(self, options: ReadOptions) -> Any:
        return ["generated sample", self.kind, self.split, _VERSION]

    def open(self, options: ReadOptions) -> Reading:
        return Reading("a generated sample", lambda _: self._examples())

    def _examples(self) -> Items:
        generate, train_size, dev_size = _OWN.get(self.kind) or (family_named(self.kind).sample, 400, 100)
        random, repeats = Random(self.kind), 0
        examples: dict[tuple[str, str | None], Example] = {}  # no input twice, so dev is disjoint
        while len(examples) < train_size + dev_size:
            group = {(example.text, example.text_pair): example for example in generate(random)}
            if not any(key in examples for key in group):
                examples.update(group)
            elif (repeats := repeats + 1) > _MOST_REPEATS:
                raise ConfigError(
                    f"The {self.kind} sample has only {len(examples)} different inputs.\n"
                    f"Fix: make its generator give at least {train_size + dev_size}, or use your own files."
                )
        rows = list(examples.values())
        for line, example in enumerate(rows[:train_size] if self.split == "train" else rows[train_size:], 1):
            yield example._replace(file=f"<generated {self.split} sample>", line=line)


def sample_sources(kind: str, options: ReadOptions, clean: Callable[[str], str] | None) -> dict[str, Source]:
    # Options for reading files change nothing here, so they stay out of the cache key.
    plain = ReadOptions(family=options.family)
    return {split: SplitSource([_SamplePart(kind, split)], plain, clean=clean) for split in ("train", "dev")}
