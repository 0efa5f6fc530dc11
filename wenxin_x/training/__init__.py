"""The one training loop and the run folder. Internal."""

__all__: list[str] = []
