"""A content-keyed columnar store. It knows no task and no framework."""

from datasets_cache.entry import Entry
from datasets_cache.errors import CacheError
from datasets_cache.manifest import JSON
from datasets_cache.ragged import Ragged
from datasets_cache.store import Store
from datasets_cache.table import Table
from datasets_cache.writer import EntryWriter, ragged_to_arrow

__all__ = ["JSON", "CacheError", "Entry", "EntryWriter", "Ragged", "Store", "Table", "ragged_to_arrow"]
