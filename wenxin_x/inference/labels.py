"""Matches a model's labels to a data set's."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from wenxin_x._support.suggest import listed, nearest_name, unknown_name
from wenxin_x.data.spellings import spelling_key
from wenxin_x.errors import ConfigError


def rename_labels(
    model_labels: Sequence[str],
    used: Mapping[str, str],
    *,
    meanings: Mapping[str, str],
    label_map: Mapping[str, str],
    partly: bool = False,
) -> tuple[str, ...]:
    """Return the data's name for each of the model's labels; `used` says where each data label first occurs.

    Labels match by name or by declared meaning, in any case, and never by position. With `partly`, the data
    may have others, as long as one of its labels matches.
    """
    for label in label_map:
        if label not in model_labels:
            raise unknown_name("model label", label, model_labels)
    namesakes = _namesakes(model_labels, {*used, *meanings}, meanings)
    names = tuple(label_map.get(label) or namesakes.get(label, label) for label in model_labels)
    known = set(names)
    if len(known) < len(names):
        pairs = ", ".join(f"{ours}={theirs}" for ours, theirs in zip(model_labels, names, strict=True))
        raise ConfigError(
            f"Two of the model's labels would stand for one of the data's: {pairs}.\n"
            "Fix: give each its own with --label-map."
        )
    if partly and not known.isdisjoint(used):
        return names
    for label, place in used.items():
        if label not in known:
            spare = [ours for ours, theirs in zip(model_labels, names, strict=True) if theirs not in used]
            raise ConfigError(
                f"{place}: the label {label!r} matches none of the model's ({listed(model_labels, 12)}).\n"
                f"Fix: {_advice(label, spare, all_spare=len(spare) == len(names))}."
            )
    return names


def _advice(label: str, spare: Sequence[str], *, all_spare: bool) -> str:
    """A map helps only where the model has the same class under another name. `spare` matched nothing."""
    if near := nearest_name(label, spare):
        return f"if it means {near!r}, correct it or add --label-map {near}={label}"
    unseen = "correct or remove the rows that have it, or train a model on data that has this label"
    if not all_spare:
        return unseen
    form = ",".join(f"{name}=NAME" for name in spare[:2])
    return f"if the data names the same classes otherwise, give its names as --label-map {form}. Or {unseen}"


def _namesakes(
    labels: Sequence[str], data_labels: Collection[str], meanings: Mapping[str, str]
) -> dict[str, str]:
    """For each label that the data lacks, return the only one there with its name or meaning, if any."""
    alike: defaultdict[str, set[str]] = defaultdict(set)
    for each in data_labels:
        for name in (each, meanings.get(each, each)):
            alike[spelling_key(name).casefold()].add(each)
    found = {label: alike[spelling_key(label).casefold()] for label in labels if label not in data_labels}
    return {label: min(others) for label, others in found.items() if len(others) == 1}
