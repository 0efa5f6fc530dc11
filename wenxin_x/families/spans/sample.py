"""Generated sentences with nested entities, and with an entity and a pair that have several relations."""

from random import Random

from wenxin_x.data.annotations import Annotation, Entity, Relation
from wenxin_x.data.examples import Example
from wenxin_x.families.sample_words import CITIES, DAYS, person_name

_FIRMS = ("Bank", "Museum", "University")
_TYPES = {"person": "PER", "other": "PER", "city": "LOC", "firm": "ORG", "seat": "LOC"}
# A sentence in parts, and its relations beside that of a firm to its seat.
_SENTENCES = (
    ("person|joined the|firm|on|day", ("person works_for firm",)),
    ("On|day|the|firm|hired|person|from|city", ("person works_for firm", "person lives_in city")),
    ("person|founded and runs the|firm", ("person founded firm", "person works_for firm")),
    ("person|of|city|met|other|on|day", ("person lives_in city",)),
    ("other|wrote to|person|of|city", ("person lives_in city",)),
)


def sample_sentence(random: Random) -> Example:
    parts, triples = random.choice(_SENTENCES)
    city, seat = random.sample(CITIES, 2)
    words = {"person": person_name(random), "other": person_name(random), "city": city}
    words |= {"firm": f"{random.choice(_FIRMS)} of {seat}", "day": random.choice(DAYS)}
    text, entities = "", {}
    for part in parts.split("|"):
        phrase = words.get(part, part)
        if part in _TYPES:
            entities[part] = Entity(len(text), len(text) + len(phrase), _TYPES[part], phrase)
        text += f"{phrase} "
    links = [triple.split() for triple in triples]
    if firm := entities.get("firm"):
        entities["seat"] = Entity(firm.end - len(seat), firm.end, _TYPES["seat"], seat)
        links.append(["firm", "based_in", "seat"])
    relations = (Relation(entities[subject], label, entities[other]) for subject, label, other in links)
    return Example(f"{text.rstrip()}.", Annotation.of(entities.values(), relations))
