"""`from_cache`: batches straight from an entry, with no source file, tokenizer, network or framework."""

import warnings
from collections.abc import Sequence
from dataclasses import fields, replace
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

from datasets_cache import Entry, Store
from wenxin_x._support.suggest import unknown_name
from wenxin_x.data.arguments import ArgumentError, NotCachedError
from wenxin_x.data.batching import Batching, Splits
from wenxin_x.data.prepared import PreparedData
from wenxin_x.data.split_info import SERVED_COMMANDS, WENXIN_ENTRY
from wenxin_x.dataset.declaration import Declaration
from wenxin_x.errors import WenxinXWarning

if TYPE_CHECKING:
    from wenxin_x.dataset.base import Dataset

MINDTEXT_ORDER = ("columns_list", "test_columns_list", "repeat_dataset", "batch_size", "num_parallel_workers")


class FromCache:
    """Makes `from_cache` a method of the class and of its instances, whose batching options it inherits."""

    def __init__(self, name: str | None = None, batching: Batching | None = None) -> None:
        self._name = name
        self._batching = batching or Batching()

    def __get__(self, instance: "Dataset | None", owner: "type[Dataset]") -> "FromCache":
        name = None if owner.name == Declaration.name else owner.name
        return FromCache(name, instance._batching if instance is not None else None)

    def __call__(
        self,
        *arguments: str | PathLike[str] | Sequence[str] | int | None,
        entry: str | PathLike[str] | None = None,
        **options: Any,
    ) -> Splits:
        """Open the entry with this task name, key or path; by default the class's most recently prepared.

        The options are `columns_list`, `test_columns_list`, `repeat_dataset` and `batch_size`, in that order,
        and by keyword `buckets`, `pad_to_batch`, `shuffle` and `seed`.
        """
        if arguments and isinstance(arguments[0], str | PathLike) and entry is None:
            entry, arguments = arguments[0], arguments[1:]
        positional = dict(zip(MINDTEXT_ORDER, arguments, strict=False))
        if len(arguments) > len(MINDTEXT_ORDER) or positional.keys() & options.keys():
            raise ArgumentError(
                "from_cache got too many positional arguments, or one of them twice.\nFix: pass them by name."
            )
        options = {**positional, **options}
        options.pop("num_parallel_workers", None)
        valid = [field.name for field in fields(Batching)]
        for name in options:
            if name not in valid:
                raise ArgumentError(str(unknown_name("argument of from_cache", name, ["entry", *valid])))
        batching = replace(self._batching, **options)
        return Splits(PreparedData(self._find(entry)), batching)

    def _find(self, wanted: str | PathLike[str] | None) -> Entry:
        store = Store()
        selector = self._name if wanted is None else fspath(wanted)
        no_data_sets = () if selector else (WENXIN_ENTRY, *SERVED_COMMANDS)
        entries = [entry for entry in store.find(selector) if entry.name not in no_data_sets]
        if not entries:
            raise NotCachedError(
                f"The cache in {store.root} has no entry{f' for {selector!r}' if selector else ''}.\n"
                "Fix: prepare the data first, by calling the data set or with `wenxin-x prepare`. "
                "`wenxin-x cache list` shows what is there, and WENXIN_X_CACHE names another cache."
            )
        chosen = entries[0]
        if len(entries) > 1:
            warnings.warn(
                f"{len(entries)} cache entries match. Using the one most recently prepared: {chosen.name} "
                f"{chosen.key}, from {chosen.origin}. To pick another, pass its key, as in "
                f"Dataset.from_cache({entries[1].key!r}); `wenxin-x cache list` shows them all.",
                WenxinXWarning,
                stacklevel=3,
            )
        return chosen
