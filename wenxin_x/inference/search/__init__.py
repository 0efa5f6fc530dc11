"""Semantic search: a corpus's cached vectors, exact and approximate neighbours, and reranking. Internal."""

__all__: list[str] = []
