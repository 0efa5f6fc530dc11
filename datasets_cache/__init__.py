"""A content-keyed columnar store. It knows no task and no framework."""

from datasets_cache.ragged import Ragged

__all__ = ["Ragged"]
