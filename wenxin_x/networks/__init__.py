"""Layers, encoders and heads, each written once against Ops. Internal."""

__all__: list[str] = []
