"""Sends a batch's arrays to a device in one transfer for each number type.

A network asks for its indices one by one, as it goes, and needs no code for this. An array that was not
there is sent alone, and is then looked for among those that can be made from the batch: its columns, and the
`recipes` of their layouts. If it is one of them, the next batch's is packed in advance. An array that recurs
from batch to batch stays on the device. Arrays are known by their content, so a wrong guess costs only bytes.
"""

import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from datasets_cache import Ragged
from wenxin_x.networks import Batch, Indices, Layout, Ops

T = TypeVar("T")  # the framework's tensor
Number: TypeAlias = type[np.generic]
Recipe: TypeAlias = Callable[[Layout], NDArray[Any]]
_Key: TypeAlias = tuple[Number, bytes]

_ALIGNMENT = 16  # bytes, which the widest loads of a GPU need
_LARGEST_KEPT = 2**16  # values; hashing more would cost more than a transfer of their own
_LEAST_COST = 2**12  # bytes that a small array counts for, with its objects
_MOST_KEPT = 2**23  # bytes; a search takes many steps within one batch


def _zeros(layout: Layout) -> NDArray[Any]:
    return np.zeros_like(layout.cell_rows)


_USUAL: list[Recipe] = [*map(attrgetter, ("positions", "starts", "grid", "real", "cell_rows")), _zeros]


class _Source(NamedTuple):
    column: str
    recipe: Recipe | None  # None for the column's own values


class _Sent(NamedTuple, Generic[T]):
    pack: T
    start: int
    views: dict[tuple[int, ...], T]


def _key(array: NDArray[Any], number: Number) -> _Key:
    return number, array.astype(number, copy=False).tobytes()


class Uploads(Generic[T]):
    """Its tensors are shared, so nothing may write to one."""

    def __init__(self, send: Callable[[NDArray[Any]], T], view: Callable[[T, int, Sequence[int]], T]) -> None:
        """`send` copies a contiguous array to the device. `view` shapes a flat tensor from a start on."""
        self._send, self._view, self._turn = send, view, threading.Lock()  # threads may share a model
        self._recipes = dict.fromkeys(_USUAL)
        self._wanted: dict[tuple[_Source, Number], None] = {}
        self._kept: dict[_Key, _Sent[T]] = {}
        self._earlier: dict[_Key, _Sent[T]] = {}
        self._bytes_kept = 0
        self._batch: Batch | None = None
        self._layouts: dict[str, Layout] = {}
        self._catalogue: dict[Number, dict[_Key, _Source]] = {}

    def expect(self, batch: Batch) -> None:
        """Send what earlier batches turned out to need."""
        with self._turn:
            self._batch, self._layouts, self._catalogue = batch, {}, {}
            self._forget_unused()
            made = ((self._make(source), number) for source, number in self._wanted)
            self._pack(_key(array, number) for array, number in made if array is not None)

    def together(self, arrays: Iterable[NDArray[Any]], number: Number) -> None:
        """Send arrays in one transfer, ahead of the calls to `tensor` that ask for them."""
        with self._turn:
            self._pack(_key(array, number) for array in arrays if 0 < array.size <= _LARGEST_KEPT)

    def add_recipe(self, recipe: Recipe) -> None:
        with self._turn:
            if recipe not in self._recipes:
                self._recipes[recipe], self._catalogue = None, {}

    def of(self, layout: Layout, recipe: Recipe, number: Number) -> T:
        """Return `recipe(layout)` on the device. `recipe` must be the same function for every batch."""
        self.add_recipe(recipe)
        return layout.derived((recipe, number.__name__), lambda: self.tensor(recipe(layout), number))

    def tensor(self, array: NDArray[Any], number: Number) -> T:
        if not 0 < array.size <= _LARGEST_KEPT:
            return self._send(np.ascontiguousarray(array, number))
        key = _key(array, number)
        with self._turn:
            if key not in self._kept:
                if key not in self._earlier:
                    self._learn(key)
                self._pack([key])
            sent, shape = self._kept[key], array.shape or (1,)
        if shape not in sent.views:
            sent.views[shape] = self._view(sent.pack, sent.start, shape)
        return sent.views[shape]

    def _forget_unused(self) -> None:
        """Drop what nothing has asked for since this was last called."""
        self._earlier, self._kept, self._bytes_kept = self._kept, {}, 0

    def _pack(self, keys: Iterable[_Key]) -> None:
        if self._bytes_kept >= _MOST_KEPT:
            self._forget_unused()
        missing: dict[Number, list[bytes]] = {}
        for key in dict.fromkeys(key for key in keys if key not in self._kept):
            self._bytes_kept += max(len(key[1]), _LEAST_COST)
            if key in self._earlier:
                self._kept[key] = self._earlier[key]
            else:
                missing.setdefault(key[0], []).append(key[1])
        for number, contents in missing.items():
            buffer, starts = bytearray(), []
            for content in contents:
                buffer += bytes(-len(buffer) % _ALIGNMENT)
                starts.append(len(buffer) // np.dtype(number).itemsize)
                buffer += content
            pack = self._send(np.frombuffer(buffer, number))
            for content, start in zip(contents, starts, strict=True):
                self._kept[number, content] = _Sent(pack, start, {})

    def _make(self, source: _Source) -> NDArray[Any] | None:
        if self._batch is None or (column := self._batch.rows.get(source.column)) is None:
            return None
        array = column if source.recipe is None else None
        if isinstance(column, Ragged) and len(column.values):
            if source.column not in self._layouts:
                inputs = source.column == "input_ids"
                layout = self._batch.inputs.layout if inputs else Layout(column.lengths, self._batch.padded)
                self._layouts[source.column] = layout
            layout = self._layouts[source.column]
            array = source.recipe(layout) if source.recipe else layout.lay_out(column)
        if isinstance(array, np.ndarray) and array.dtype.kind in "biuf" and 0 < array.size <= _LARGEST_KEPT:
            return array
        return None

    def _learn(self, key: _Key) -> None:
        number = key[0]
        if number not in self._catalogue:
            self._catalogue[number] = {}
            for source in self._sources():
                array = self._make(source)
                # A float may have no value as an integer, and is never asked for as one.
                if array is not None and (array.dtype.kind != "f" or issubclass(number, np.floating)):
                    self._catalogue[number].setdefault(_key(array, number), source)
        if found := self._catalogue[number].get(key):
            self._wanted[found, number] = None

    def _sources(self) -> list[_Source]:
        rows = self._batch.rows if self._batch is not None else {}
        # Recipes are written for texts, whose rows are never empty. Columns by token share their text's.
        texts: dict[bytes, str] = {}
        for name, column in rows.items():
            if isinstance(column, Ragged) and column.lengths.all():
                texts.setdefault(column.offsets.tobytes(), name)
        return [
            *(_Source(name, None) for name in rows),
            *(_Source(name, recipe) for name in texts.values() for recipe in self._recipes),
        ]


@cache
def _recipe(make: Callable[..., NDArray[Any]], *options: Hashable) -> Recipe:
    return lambda layout: make(layout, *options)


class UploadingOps(Ops):
    """For an adapter that gets every tensor of host values from its `uploads`, and indices as int64."""

    uploads: Uploads[Any]

    def expect(self, batch: Batch) -> None:
        self.uploads.expect(batch)

    def send_ahead(self, *arrays: Indices) -> None:
        self.uploads.together(arrays, np.int64)

    def derive(self, layout: Layout, recipe: Callable[..., NDArray[Any]], *options: Hashable) -> NDArray[Any]:
        self.uploads.add_recipe(_recipe(recipe, *options))
        return recipe(layout, *options)
