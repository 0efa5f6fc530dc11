"""What the built-in sets' declarations share."""

GENERATION_MODEL = "google-t5/t5-small"


def numbered(words: str, start: int = 0) -> dict[str, str]:
    """The meanings of labels that count up from `start`."""
    return {str(number): word for number, word in enumerate(words.split(), start)}
