"""Things that packages offer through entry points. Ours are offered the same way, in pyproject.toml."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from wenxin_x._support.suggest import unknown_name
from wenxin_x.errors import ConfigError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

Item = TypeVar("Item")


def offered(group: str) -> "EntryPoints":
    """Return a group's entry points. Installing a package changes its folder's time, and so is noticed."""
    folders = []
    for folder in sys.path:
        with suppress(OSError):
            folders.append((folder, Path(folder).stat().st_mtime_ns))
    return _scan(group, tuple(folders))


@lru_cache(maxsize=8)
def _scan(group: str, _folders: tuple[tuple[str, int], ...]) -> "EntryPoints":
    """This reads a file of every installed package."""
    from importlib.metadata import entry_points

    return entry_points(group=group)


class Registry(Generic[Item]):
    """Each entry point names a class. Its one instance is made on first use, and gets the entry's name."""

    def __init__(self, noun: str, group: str) -> None:
        self._noun, self._group = noun, group
        self._made: dict[str, Item] = {}

    def _entries(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        # Ours come first, and no plug-in takes one of their names.
        for entry in sorted(offered(self._group), key=lambda e: not e.value.startswith("wenxin_x.")):
            found.setdefault(entry.name, entry)
        return found

    def names(self) -> list[str]:
        """A name with a dot is for stored models alone, and is not offered to users."""
        return [name for name in self._entries() if "." not in name]

    def __contains__(self, name: object) -> bool:
        return name in self._made or name in self._entries()

    def __iter__(self) -> Iterator[Item]:
        return map(self.__getitem__, self.names())

    def __getitem__(self, name: str) -> Item:
        if name not in self._made:
            self._made[name] = self._make(name)
        return self._made[name]

    def _make(self, name: str) -> Any:
        if (entry := self._entries().get(name)) is None:
            known = unknown_name(self._noun, name, self.names())
            raise ConfigError(f"{known} Or install the plug-in that adds it.")
        try:
            item = entry.load()()
        except (ImportError, AttributeError, TypeError) as error:
            raise ConfigError(
                f"The {self._noun} {name!r} cannot be made from {entry.value} ({error}).\n"
                "Fix: correct or uninstall the plug-in that offers it."
            ) from error
        item.name = name
        return item
