"""Texts' vectors in the cache, found by model and text. docs/cache.md describes the format.

An entry of the cache never changes, so a model's vectors lie in several, here called shelves. Each is
published whole: a killed process loses only the shelf that it was filling.
"""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from datasets_cache import CacheError, Entry, EntryWriter, Store
from datasets_cache.errors import DamagedEntryError
from datasets_cache.inventory import Found
from datasets_cache.maintenance import prune
from datasets_cache.manifest import write_stamp
from wenxin_x._support.nearest import BLOCK_ROWS, Block, Vectors, inverse_lengths, unit
from wenxin_x.data.split_info import VECTORS_ENTRY
from wenxin_x.inference.search.embedder import Embedder
from wenxin_x.inference.search.entries import check_digests, discard, entries_with, record_digests
from wenxin_x.networks import Indices

logger = logging.getLogger("wenxin_x")

Keys: TypeAlias = NDArray[np.uint64]

FORMAT_VERSION = 1
_ENCODED_AT_ONCE = 4096
_SHELVES_A_CORPUS, _LEAST_ON_A_SHELF, _MOST_ON_A_SHELF = 16, 1024, 65_536
# Each edit of a corpus adds a small shelf, and each open shelf holds files open. So small ones are merged.
_SMALL_SHELF, _MOST_SMALL_SHELVES = 8192, 24


def text_keys(texts: Iterable[str]) -> Keys:
    digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


def keys_digest(keys: Keys) -> str:
    return hashlib.sha256(np.ascontiguousarray(keys).data).hexdigest()


class Shelf:
    """While it lives, its entry is not pruned."""

    def __init__(self, entry: Entry) -> None:
        check_digests(entry)
        self.entry = entry
        self.keys: Keys = np.load(entry.files / "keys.npy")
        self.vectors: Vectors = np.asarray(np.load(entry.files / "vectors.npy", mmap_mode="r"))
        self.scales: Vectors = np.load(entry.files / "scales.npy")


class StoredVectors:
    """The vectors of a list of texts, mapped from the shelves on which they lie."""

    def __init__(self, shelves: Sequence[Shelf], homes: Indices, rows: Indices, *, measure: str) -> None:
        """`homes` has the shelf of each text, and `rows` its row there."""
        self._shelves, self._homes, self._rows, self.measure = shelves, homes, rows, measure
        self.width = shelves[0].vectors.shape[1] if shelves else 0

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, numbers: Indices) -> Vectors:
        """Copy out these texts' vectors, as the model gave them."""
        taken, homes = np.empty((len(numbers), self.width), np.float32), self._homes[numbers]
        for home in np.unique(homes):
            here = homes == home
            taken[here] = self._shelves[home].vectors[self._rows[numbers[here]]]
        return taken

    def comparable(self, vectors: Vectors) -> Vectors:
        """Return vectors as a `Block` needs its queries."""
        return unit(vectors) if self.measure == "cosine" else vectors

    def blocks(self) -> Iterator[Block]:
        """Yield each text once. Only vectors that lie far apart are copied, a block at a time."""
        for block, scattered in self._plan:
            yield block if scattered is None else block._replace(vectors=block.vectors[scattered])

    @cached_property
    def _plan(self) -> list[tuple[Block, Indices | None]]:
        plan: list[tuple[Block, Indices | None]] = []
        for home, shelf in enumerate(self._shelves):
            here = np.flatnonzero(self._homes == home)
            here = here[np.argsort(self._rows[here], kind="stable")]
            for start in range(0, len(here), BLOCK_ROWS):
                numbers = np.sort(here[start : start + BLOCK_ROWS])
                rows = self._rows[numbers]
                first, end = rows.min(), rows.max() + 1
                scales = shelf.scales[rows] if self.measure == "cosine" else None
                if end - first > 2 * len(rows):
                    plan.append((Block(numbers, shelf.vectors, None, scales, self.measure), rows))
                else:
                    picked = None if np.array_equal(rows, np.arange(first, end)) else rows - first
                    plan.append(
                        (Block(numbers, shelf.vectors[first:end], picked, scales, self.measure), None)
                    )
        return plan


class VectorCache:
    """The vectors that one model gives with one prompt."""

    def __init__(self, embedder: Embedder, prompt: str | None) -> None:
        self._embedder, self._prompt, self._store = embedder, prompt, Store()
        self.recipe = {
            "version": FORMAT_VERSION,
            "model": embedder.digest,
            "prompt": embedder.prompt_text(prompt),
        }
        self.encoded = 0  # how many texts this object had to encode

    def of_texts(self, texts: Sequence[str], origin: str) -> StoredVectors:
        return self.of_keys(text_keys(texts), lambda numbers: [texts[at] for at in numbers.tolist()], origin)

    def of_keys(self, keys: Keys, read: Callable[[Indices], list[str]], origin: str) -> StoredVectors:
        """Encode and store what is missing. `read` gives the texts at some places of `keys`."""
        self._merge_small_shelves()
        wanted, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        homes, rows = np.full(len(wanted), -1), np.zeros(len(wanted), np.int64)
        shelves: list[Shelf] = []

        def use(entry: Entry) -> None:
            held = _keys_in(entry)
            at = np.searchsorted(wanted, held).clip(max=len(wanted) - 1)
            useful = np.flatnonzero((wanted[at] == held) & (homes[at] < 0))
            if len(useful):
                shelves.append(Shelf(entry))
                homes[at[useful]], rows[at[useful]] = len(shelves) - 1, useful
                write_stamp(entry.path, "used")

        for found in self._listed():
            if (homes < 0).any():
                self._if_sound(found, use)
        missing = np.sort(firsts[homes < 0])
        # The size does not depend on how much is missing. So a process that starts later on the same texts
        # asks for the same entries, and the store lets one of the two build each.
        size = min(max(len(wanted) // _SHELVES_A_CORPUS, _LEAST_ON_A_SHELF), _MOST_ON_A_SHELF)
        for start in range(0, len(missing), size):
            numbers = missing[start : start + size]
            span = f"{start + 1:,} to {start + len(numbers):,} of {len(missing):,}"
            logger.info("%s: encoding the texts that are not in the cache, %s.", origin, span)
            entry = self._shelve(keys[numbers], self._encode(numbers, read), origin)
            check_digests(entry)  # it may be a damaged one that could not be deleted
            use(entry)
        return StoredVectors(shelves, homes[places], rows[places], measure=self._embedder.measure)

    def _encode(self, numbers: Indices, read: Callable[[Indices], list[str]]) -> Iterator[Vectors]:
        for start in range(0, len(numbers), _ENCODED_AT_ONCE):
            texts = read(numbers[start : start + _ENCODED_AT_ONCE])
            yield self._embedder.embed(texts, self._prompt)
            self.encoded += len(texts)

    def _listed(self) -> list[Found]:
        """The largest come first, so that a text which lies on several shelves is taken from a large one."""
        entries = entries_with(self._store, VECTORS_ENTRY, self.recipe)
        return sorted(entries, key=lambda found: (-_size(found), found.key))

    def _if_sound(self, found: Found, use: Callable[[Entry], None]) -> None:
        """A damaged entry is deleted, so that its texts can be stored again."""
        try:
            return use(Entry(found.path))
        except DamagedEntryError as error:
            if not found.path.exists():  # it was pruned just now
                return None
            logger.info("%s is damaged (%s), so its texts are encoded again.", found.path, error.damage)
        return discard(self._store, [found.key])

    def _shelve(self, keys: Keys, chunks: Iterable[Vectors], origin: str) -> Entry:
        """`chunks` is read only if no other process has stored the same texts meanwhile."""
        recipe = {**self.recipe, "texts": keys_digest(keys)}
        build, origin = partial(_write_shelf, keys, chunks), f"{origin}, by {self._embedder.origin.name}"
        return self._store.get_or_build(VECTORS_ENTRY, recipe, build, origin=origin, quiet=True)[0]

    def _merge_small_shelves(self) -> None:
        small = [found for found in self._listed() if _size(found) < _SMALL_SHELF]
        if len(small) <= _MOST_SMALL_SHELVES:
            return
        with suppress(CacheError):  # another process got there first, or the cache has no room
            idle = prune(self._store, [found.key for found in small], dry_run=True).removed
            keys = {info.key for info in idle if info.status == "ok"}
            if len(keys) > _MOST_SMALL_SHELVES:
                discard(self._store, self._merge([found for found in small if found.key in keys]))

    def _merge(self, entries: list[Found]) -> list[str]:
        """Return the keys of the entries that are no longer needed."""
        parts: list[Shelf] = []
        for found in entries:
            self._if_sound(found, lambda entry: parts.append(Shelf(entry)))
        if len(parts) < 2:
            return []
        keys = np.concatenate([part.keys for part in parts])
        is_first = np.zeros(len(keys), bool)
        is_first[np.unique(keys, return_index=True)[1]] = True
        shares = np.split(is_first, np.cumsum([len(part.keys) for part in parts])[:-1])
        chunks = (part.vectors[share] for part, share in zip(parts, shares, strict=True))
        merged = self._shelve(keys[is_first], chunks, "several sources")
        return [part.entry.key for part in parts if part.entry.key != merged.key]


def _size(found: Found) -> int:
    return int(found.manifest["metadata"]["texts"]) if found.manifest else 0


def _keys_in(entry: Entry) -> Keys:
    """Most entries hold none of the wanted texts, so this much is read before any is checked whole."""
    try:
        keys: Keys = np.load(entry.files / "keys.npy")
    except Exception:  # NumPy's parser of headers raises several kinds
        check_digests(entry)
        raise
    return keys


def _write_shelf(keys: Keys, chunks: Iterable[Vectors], writer: EntryWriter) -> None:
    scales: list[Vectors] = []
    with (writer.files / "vectors.npy").open("wb") as file:
        for chunk in chunks:
            if not scales:
                header = {"descr": "<f4", "fortran_order": False, "shape": (len(keys), chunk.shape[1])}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(np.ascontiguousarray(chunk, "<f4").data)
            scales.append(inverse_lengths(chunk))
    np.save(writer.files / "keys.npy", keys)
    np.save(writer.files / "scales.npy", np.concatenate(scales))
    writer.metadata["texts"] = len(keys)
    record_digests(writer)
