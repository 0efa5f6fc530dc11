"""The same run on several back ends, and the first place where they part."""

__all__: list[str] = []
