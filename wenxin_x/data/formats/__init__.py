"""Readers that turn files and Python objects into examples. Data set classes are their public face."""

__all__: list[str] = []
