"""English sentences from a small grammar, each with a twin that breaks one rule."""

from random import Random

from wenxin_x.data.examples import Example

_PEOPLE = (
    "teacher",
    "doctor",
    "farmer",
    "student",
    "pilot",
    "singer",
    "lawyer",
    "painter",
    "driver",
    "nurse",
)
_THINGS = ("letter", "window", "bridge", "garden", "picture", "boat", "table", "door", "map", "clock")
_ADJECTIVES = ("young", "tall", "quiet", "clever", "tired", "famous", "careful", "friendly")
_VERBS = ("paint", "clean", "open", "want", "need", "visit", "repair", "inspect")
_PLACES = ("near the river", "in the morning", "after lunch", "at the station", "before dawn", "on Monday")
# Errors of order and form are learnt quickly; those of agreement keep the score from being perfect.
_ERRORS = ("article", "modal", "pronoun", "doubled", "preposition", "auxiliary", "agreement")


def twins(random: Random) -> list[Example]:
    """The two differ in one place, and every word of a bad sentence also occurs in good ones."""
    error = random.choice(_ERRORS)
    plural = random.random() < 0.5
    person, thing, verb = random.choice(_PEOPLE) + "s" * plural, random.choice(_THINGS), random.choice(_VERBS)
    adjective = random.choice(_ADJECTIVES) + " " if random.random() < 0.5 else ""
    modal = random.choice(("will", "can", "must", "should"))
    be, wrong_be = random.choice((("is", "are"), ("was", "were")))[:: -1 if plural else 1]
    pronoun, wrong_pronoun = ("they", "them") if plural else random.choice((("she", "her"), ("he", "him")))

    subject = pronoun if error == "pronoun" else f"the {adjective}{person}"
    forms = {"modal": f"{modal} {verb}", "auxiliary": f"{be} {verb}ing", "agreement": f"{be} {verb}ing"}
    action = forms.get(error) or random.choice((*forms.values(), f"{verb}ed"))
    target = random.choice((f"the {thing}", f"the {thing}s", f"a {thing}"))
    if error not in ("article", "doubled") and random.random() < 0.25:
        target = random.choice(("them", "her", "him"))
    place = random.choice(_PLACES) if error == "preposition" or random.random() < 0.5 else ""

    good = [subject, action, target, place]
    position, mistake = {
        "article": (2, " ".join(reversed(target.split()))),
        "modal": (1, f"{modal} {verb}{random.choice(('ing', 'ed'))}"),
        "pronoun": (0, wrong_pronoun),
        "doubled": (2, f"the a {thing}"),
        "preposition": (3, " ".join(place.split()[1:] + place.split()[:1])),
        "auxiliary": (1, f"{verb}ing {be}"),
        "agreement": (1, f"{wrong_be} {verb}ing"),
    }[error]
    bad = [*good[:position], mistake, *good[position + 1 :]]
    pair = [Example(_sentence(good), "1"), Example(_sentence(bad), "0")]
    return pair if random.random() < 0.5 else pair[::-1]


def _sentence(phrases: list[str]) -> str:
    text = " ".join(filter(None, phrases))
    return f"{text[0].upper()}{text[1:]}."
