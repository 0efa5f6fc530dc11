"""Networks traced into static graphs, and run from them. Tracing needs no framework."""

__all__: list[str] = []
