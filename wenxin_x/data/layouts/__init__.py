"""Layouts: the ways in which tools and corpora arrange examples. `choice` lists them; each has a module."""

__all__: list[str] = []
