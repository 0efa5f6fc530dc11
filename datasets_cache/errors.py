"""Faults of the cache. Each message gives the place, the cause and a line starting "Fix:"."""

from pathlib import Path


class CacheError(Exception):
    """The cache, or one of its entries, cannot be read or written."""


class DamagedEntryError(CacheError):
    """An entry's files are not the ones that were published."""

    def __init__(self, path: Path, damage: str) -> None:
        super().__init__(path, damage)
        self.path = path
        self.damage = damage

    def __str__(self) -> str:
        return (
            f"{self.path}: this cache entry is damaged ({self.damage}).\n"
            "Fix: run `wenxin-x cache prune --damaged`, then prepare the data again."
        )


class NewerFormatError(CacheError):
    """An entry was written by a later release."""
