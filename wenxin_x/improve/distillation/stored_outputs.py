"""A teacher's outputs in the cache, found by teacher and input. docs/cache.md describes the format.

Each call that lacks some adds one entry, so a killed process loses only that call's work.
"""

import json
import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from datasets_cache import CacheError, Entry, EntryWriter, Ragged, Store
from datasets_cache.errors import DamagedEntryError
from wenxin_x.data.examples import Example
from wenxin_x.data.split_info import TEACHER_ENTRY
from wenxin_x.inference.search.entries import discard, entries_with
from wenxin_x.inference.search.vector_cache import Keys, keys_digest, text_keys
from wenxin_x.networks import Weights

logger = logging.getLogger("wenxin_x")

FORMAT_VERSION = 1
_TABLE = "outputs"


def question_keys(questions: Iterable[Example]) -> Keys:
    return text_keys(json.dumps([each.text, each.text_pair, each.words, each.target]) for each in questions)


class StoredOutputs:
    """`compute` gives the outputs for inputs that the cache lacks. No entry stays open between calls."""

    def __init__(self, digest: str, name: str, compute: Callable[[list[Example]], list[Weights]]) -> None:
        self._recipe = {"version": FORMAT_VERSION, "teacher": digest}
        self._name, self._compute, self._store = name, compute, Store()
        self._keys: dict[Path, Keys] = {}  # each entry's, which rise
        self.computed = 0  # how many inputs the teacher had to be run on

    def of(self, questions: Sequence[Example]) -> list[Weights]:
        wanted, firsts, places = np.unique(question_keys(questions), return_index=True, return_inverse=True)
        found: dict[int, Weights] = {}
        damaged = []
        for listed in entries_with(self._store, TEACHER_ENTRY, self._recipe):
            with suppress(CacheError):  # it was pruned just now, or cannot be read
                try:
                    found |= self._held(listed.path, wanted)
                except DamagedEntryError as error:
                    logger.info("%s is damaged (%s), so the teacher runs again.", listed.path, error.damage)
                    damaged.append(listed.key)
        discard(self._store, damaged)  # only now, because an error's traceback keeps its entry in use
        if missing := [number for number in range(len(wanted)) if number not in found]:
            entry = self._add(wanted[missing], [questions[at] for at in firsts[missing].tolist()])
            found |= self._held(entry.path, wanted)
        return [found[place] for place in places.tolist()]

    def _held(self, path: Path, wanted: Keys) -> dict[int, Weights]:
        """Return the outputs that one entry has, by their place in `wanted`."""
        if path not in self._keys:
            entry = Entry(path)
            entry.verify()
            table = entry.table(_TABLE)
            self._keys[path] = np.asarray(table.take(np.arange(len(table)), ["key"])["key"])
        keys = self._keys[path]
        rows = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        if not len(here := np.flatnonzero(keys[rows] == wanted)):
            return {}
        values: Any = Entry(path).table(_TABLE).take(rows[here], ["values"])["values"]
        return dict(zip(here.tolist(), map(values.row, range(len(here))), strict=True))

    def _add(self, keys: Keys, questions: list[Example]) -> Entry:
        def build(writer: EntryWriter) -> None:
            outputs = self._compute(questions)
            values = Ragged.from_lengths(np.concatenate(outputs), np.array(list(map(len, outputs))))
            writer.append(_TABLE, {"key": keys, "values": values})
            self.computed += len(questions)

        recipe = {**self._recipe, "inputs": keys_digest(keys)}
        return self._store.get_or_build(TEACHER_ENTRY, recipe, build, origin=self._name, quiet=True)[0]
