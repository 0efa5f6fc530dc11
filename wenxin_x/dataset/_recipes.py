"""What the built-in sets' declarations share."""

CHINESE_MODEL = "nghuyong/ernie-3.0-base-zh"
GENERATION_MODEL = "google-t5/t5-small"


def numbered(words: str, start: int = 0) -> dict[str, str]:
    """The meanings of labels that count up from `start`."""
    return {str(number): word for number, word in enumerate(words.split(), start)}
