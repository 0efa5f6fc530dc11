"""The words that several families' generated samples share. A tiny model learns each in a few epochs."""

from random import Random

_SUBJECTS = ("film", "meal", "room", "book", "service", "concert", "journey", "phone", "coffee", "show")
_DEGREES = ("really", "quite", "very", "rather", "simply", "truly")
OPINIONS = {
    "positive": ("good", "great", "lovely", "excellent", "wonderful", "pleasant"),
    "negative": ("bad", "awful", "poor", "terrible", "dull", "horrible"),
}
NAMES = ("Anna", "David", "Maria", "Peter", "Laura", "James", "Sarah", "Thomas")
_SURNAMES = ("Smith", "Chen", "Brown", "Miller")
CITIES = ("London", "Paris", "Beijing", "Berlin", "New York", "Hong Kong", "Madrid", "Tokyo")
DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")


def opinion(random: Random, label: str) -> str:
    return f"The {random.choice(_SUBJECTS)} was {random.choice(_DEGREES)} {random.choice(OPINIONS[label])}."


def person_name(random: Random) -> str:
    return random.choice(NAMES) + (f" {random.choice(_SURNAMES)}" if random.random() < 0.5 else "")
