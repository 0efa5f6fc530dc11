"""One generator for each family. The rules are simple enough for a tiny model to learn in a few epochs."""

from random import Random

from wenxin_x.data.examples import Answer, Example
from wenxin_x.data.formats.tagged import joined

_SUBJECTS = ("film", "meal", "room", "book", "service", "concert", "journey", "phone", "coffee", "show")
_DEGREES = ("really", "quite", "very", "rather", "simply", "truly")
_OPINIONS = {
    "positive": ("good", "great", "lovely", "excellent", "wonderful", "pleasant"),
    "negative": ("bad", "awful", "poor", "terrible", "dull", "horrible"),
}
_TOPICS = {
    "food": ("bread", "soup", "rice", "cheese"),
    "sport": ("tennis", "football", "swimming", "golf"),
    "music": ("piano", "jazz", "opera", "guitar"),
    "weather": ("rain", "snow", "wind", "fog"),
}
_NAMES = ("Anna", "David", "Maria", "Peter", "Laura", "James", "Sarah", "Thomas")
_SURNAMES = ("Smith", "Chen", "Brown", "Miller")
_CITIES = ("London", "Paris", "Beijing", "Berlin", "New York", "Hong Kong", "Madrid", "Tokyo")
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")
_NUMBERS = {"two": "zwei", "three": "drei", "four": "vier", "five": "fünf", "six": "sechs"}
_COLOURS = {"red": "rote", "green": "grüne", "black": "schwarze", "white": "weiße", "small": "kleine"}
_ANIMALS = {"dogs": "Hunde", "cats": "Katzen", "birds": "Vögel", "horses": "Pferde", "goats": "Ziegen"}
_ACTIONS = {"sleep": "schlafen", "play": "spielen", "eat": "fressen", "wait": "warten"}
_TIMES = {"here": "hier", "today": "heute", "outside": "draußen"}


def _opinion(random: Random, label: str) -> str:
    return f"The {random.choice(_SUBJECTS)} was {random.choice(_DEGREES)} {random.choice(_OPINIONS[label])}."


def review(random: Random) -> list[Example]:
    label = random.choice(tuple(_OPINIONS))
    opening = random.choice(("", "", "I have to say it. ", "We went on Friday. ", "Here is my view. "))
    return [Example(opening + _opinion(random, label), label)]


def topics(random: Random) -> list[Example]:
    labels = random.sample(tuple(_TOPICS), random.randint(1, 3))
    words = " and ".join(random.choice(_TOPICS[label]) for label in labels)
    verb = random.choice(("talked", "wrote", "asked"))
    return [Example(f"{random.choice(_NAMES)} {verb} about {words}.", tuple(sorted(labels)))]


def matched_pair(random: Random) -> list[Example]:
    """Two opinions match when both are praise or both are complaints."""
    # Most first texts praise, so that a model has a slope to start on; pure agreement is a parity problem.
    first = "positive" if random.random() < 0.8 else "negative"
    second = random.choice(tuple(_OPINIONS))
    return [Example(_opinion(random, first), "1" if first == second else "0", _opinion(random, second))]


def rated_pair(random: Random) -> list[Example]:
    """The score is how favourable two opinions are together, from 0 to 5."""
    first, second = random.choices(tuple(_OPINIONS), k=2)
    score = 3.0 * (first == "positive") + 2.0 * (second == "positive")
    return [Example(_opinion(random, first), score, _opinion(random, second))]


def _person(random: Random) -> str:
    return random.choice(_NAMES) + (f" {random.choice(_SURNAMES)}" if random.random() < 0.5 else "")


def trip(random: Random) -> list[Example]:
    person, city = (_person(random), "PER"), (random.choice(_CITIES), "LOC")
    day = (f"on {random.choice(_DAYS)}", "")
    phrases = random.choice(
        (
            (person, (random.choice(("flew to", "arrived in", "left")), ""), city, day),
            (("In", ""), city, ("we met", ""), person, day),
            (("A letter from", ""), person, ("reached", ""), city),
        )
    )
    words, tags = [], []
    for phrase, kind in (*phrases, (".", "")):
        for position, word in enumerate(phrase.split()):
            words.append(word)
            tags.append(f"{'I' if position else 'B'}-{kind}" if kind else "O")
    text, places = joined(words)
    return [Example(text, tuple(tags), words=places)]


def question(random: Random) -> list[Example]:
    """Two questions on one passage, so that the question decides the answer."""
    person, city, day = _person(random), random.choice(_CITIES), random.choice(_DAYS)
    sentences = [f"{person} gave a talk.", f"It was held in {city}.", f"The day was {day}."]
    sentences.append(_opinion(random, random.choice(tuple(_OPINIONS))))
    random.shuffle(sentences)
    passage = " ".join(sentences)
    asked = random.sample((("Who spoke?", person), ("Where was the talk?", city), ("When was it?", day)), 2)
    return [Example(passage, (Answer(answer, passage.index(answer)),), text) for text, answer in asked]


def translation(random: Random) -> list[Example]:
    """English to German, word for word."""
    pairs = [
        random.choice(tuple(words.items())) for words in (_NUMBERS, _COLOURS, _ANIMALS, _ACTIONS, _TIMES)
    ]
    english, german = (" ".join(words) for words in zip(*pairs, strict=True))
    return [Example(english, (german,))]
