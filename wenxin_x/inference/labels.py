"""Matches a model's labels to a data set's."""

from collections.abc import Collection, Mapping, Sequence

from wenxin_x._support.suggest import unknown_name
from wenxin_x.errors import ConfigError


def rename_labels(
    model_labels: Sequence[str],
    used: Mapping[str, str],
    *,
    meanings: Mapping[str, str],
    label_map: Mapping[str, str],
) -> tuple[str, ...]:
    """Return the data's name for each of the model's labels; `used` says where each data label first occurs.

    Labels match by name or by declared meaning, in any case, and never by position.
    """
    for label in label_map:
        if label not in model_labels:
            raise unknown_name("model label", label, model_labels)
    names = tuple(
        label_map.get(label) or _namesake(label, [*used, *meanings], meanings) for label in model_labels
    )
    if len(set(names)) < len(names):
        pairs = ", ".join(f"{ours}={theirs}" for ours, theirs in zip(model_labels, names, strict=True))
        raise ConfigError(
            f"Two of the model's labels would stand for one of the data's: {pairs}.\n"
            "Fix: give each its own with --label-map."
        )
    for label, place in used.items():
        if label not in names:
            spare = next((name for name in model_labels if name not in used), model_labels[0])
            raise ConfigError(
                f"{place}: the label {label!r} matches none of the model's ({', '.join(model_labels)}).\n"
                f"Fix: correct the label, or say which is which, as in --label-map {spare}={label}."
            )
    return names


def _namesake(label: str, data_labels: Collection[str], meanings: Mapping[str, str]) -> str:
    if label in data_labels:
        return label
    alike = {
        each
        for each in data_labels
        if label.casefold() in (each.casefold(), meanings.get(each, each).casefold())
    }
    return alike.pop() if len(alike) == 1 else label
