"""Files, tokenizers, encoders and batches. Internal."""

__all__: list[str] = []
