"""The scores that entities and relations need to be predicted, and how they are chosen on dev."""

from collections.abc import Callable, Mapping, Sequence

from wenxin_x.data.examples import Example
from wenxin_x.families.base import Prediction
from wenxin_x.families.scoring import Scorer

ENTITY, OVERLAP, RELATION = "entity_threshold", "overlap_threshold", "relation_threshold"

_USUAL = 0.5  # without a dev split
# Of those that score alike, the first is taken.
_CHOICES = sorted((number / 20 for number in range(1, 20)), key=lambda each: round(abs(each - _USUAL), 2))
_MOST_EXAMPLES = 2000  # each choice is scored on them all
# The F1 of entities is nearly flat over most thresholds, so on a small split its peak lies anywhere.
# A loss of this share, over the root of the number of examples, counts as scoring alike.
_CHANCE = {ENTITY: 0.1}


def _without_rivals(entities: Sequence[Prediction], threshold: float) -> list[Prediction]:
    """An entity that overlaps a better one is often another guess at it, so it has a threshold of its own."""
    taken: set[int] = set()
    rivals = set()
    for entity in sorted(entities, key=lambda each: -each["score"]):
        characters = range(entity["start"], entity["end"])
        if entity["score"] < threshold and not taken.isdisjoint(characters):
            rivals.add(_place(entity))
        else:
            taken.update(characters)
    return [entity for entity in entities if _place(entity) not in rivals]


def above_thresholds(draft: Prediction, thresholds: Mapping[str, float]) -> Prediction:
    """The two ends of a relation are always among the entities. A NaN passes, to be reported."""

    def passes(found: Prediction, name: str) -> bool:
        return not found["score"] < thresholds.get(name, _USUAL)

    entities = _without_rivals(draft["entities"], thresholds.get(OVERLAP, _USUAL))
    if "relations" not in draft:
        return {"entities": [each for each in entities if passes(each, ENTITY)]}
    left = set(map(_place, entities))
    relations = [
        {**each, "subject": dict(each["subject"]), "object": dict(each["object"])}
        for each in draft["relations"]
        if passes(each, RELATION) and {_place(each["subject"]), _place(each["object"])} <= left
    ]
    ends = {_place(each[role]) for each in relations for role in ("subject", "object")}
    return {
        "entities": [each for each in entities if passes(each, ENTITY) or _place(each) in ends],
        "relations": relations,
    }


def _place(entity: Prediction) -> tuple[int, int, str]:
    return entity["start"], entity["end"], entity["label"]


def choose_thresholds(
    drafts: Sequence[tuple[Example, Prediction]], metrics: Mapping[str, str], new_scorer: Callable[[], Scorer]
) -> dict[str, float]:
    """Choose each threshold in turn, for the best value of the metric that `metrics` gives it."""
    drafts, chosen = drafts[:: -(-len(drafts) // _MOST_EXAMPLES) or 1], dict.fromkeys(metrics, _USUAL)

    def merit(name: str, threshold: float) -> float:
        scorer, thresholds = new_scorer(), chosen | {name: threshold}
        for example, draft in drafts:
            scorer.add(example, above_thresholds(draft, thresholds))
        return scorer.result()[metrics[name]]

    for name in metrics:
        merits = [merit(name, threshold) for threshold in _CHOICES]
        enough = max(merits) * (1 - _CHANCE.get(name, 0) / max(len(drafts), 1) ** 0.5)
        chosen[name] = _CHOICES[[each >= enough for each in merits].index(True)]
    return chosen
