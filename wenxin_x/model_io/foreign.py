"""What a Hugging Face checkpoint is, and which of its tensors is which of our parameters."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from wenxin_x.architectures.base import ARCHITECTURES, Architecture, require_supported
from wenxin_x.errors import ConfigError
from wenxin_x.families.base import Family, all_families


class ForeignName(NamedTuple):
    name: str  # without an encoder prefix
    transposed: bool


def foreign_name(name: str, layers: Mapping[str, str]) -> ForeignName | None:
    """Return None for a parameter that Hugging Face's model does not have."""
    *path, kind = name.split(".")
    layer = layers.get(".".join("#" if part.isdigit() else part for part in path))
    if layer is None:
        return None
    layer = layer.replace("#", next(filter(str.isdigit, path), ""))
    return ForeignName(f"{layer}.{'bias' if kind == 'bias' else 'weight'}", transposed=kind == "weight")


def architecture_of(foreign: Mapping[str, Any]) -> Architecture:
    known: list[str] = []
    for architecture in ARCHITECTURES:
        if foreign["model_type"] in architecture.model_types:
            return architecture
        known += architecture.model_types
    require_supported("model_type", foreign["model_type"], known)
    raise AssertionError("it is not among them")


def body_config(model: str, foreign: Mapping[str, Any], weight_names: Collection[str] = ()) -> Any:
    try:
        architecture = architecture_of(foreign)
        return replace(architecture.read_config(foreign, weight_names), kind=architecture.name)
    except ConfigError as error:
        raise ConfigError(f"{model}: {error}") from error
    except KeyError as error:
        raise ConfigError(
            f"{model}: its configuration lacks {error}.\nFix: download the model again."
        ) from error


def head_dropout(config: Mapping[str, Any]) -> float:
    rates = (
        config.get(key)
        for key in ("classifier_dropout", "seq_classif_dropout", "cls_dropout", "hidden_dropout_prob")
    )
    return next((float(rate) for rate in rates if rate is not None), 0.1)


def trained_labels(config: Mapping[str, Any]) -> tuple[str, ...]:
    names = config.get("id2label") or {n: f"LABEL_{n}" for n in range(config.get("num_labels", 2))}
    return tuple(str(names[key]) for key in sorted(names, key=int))


def trained_family(foreign: Mapping[str, Any]) -> Family | None:
    """Return what the checkpoint was fine-tuned for; None if it is only pretrained."""
    task_class, problem = architecture_of(foreign).trained_class(foreign), foreign.get("problem_type")
    if problem != "multi_label_classification":  # older configs do not say
        problem = "regression" if len(trained_labels(foreign)) == 1 else "single_label_classification"
    alike = [
        family
        for family in all_families()
        if family.transformers_class == task_class and family.problem_type in (None, problem)
    ]
    return min(alike, key=lambda family: family.texts, default=None)
