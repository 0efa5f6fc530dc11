"""Where networks and their weights come from: checkpoints, presets and our own folders. Internal."""

__all__: list[str] = []
