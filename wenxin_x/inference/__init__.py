"""Prediction and evaluation. Internal."""

__all__: list[str] = []
