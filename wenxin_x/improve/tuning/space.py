"""The settings that a search varies: the user's own, or ranges that suit the model and the family."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from wenxin_x._support.suggest import nearest_name, unknown_name
from wenxin_x.architectures.base import preset_named
from wenxin_x.errors import ConfigError
from wenxin_x.training.job import TrainingJob
from wenxin_x.training.run_folder import FREE_SETTINGS
from wenxin_x.training.settings import TrainSettings, resolve_settings

# These change the cache entry, or how a trial is judged, or only its luck.
_FIXED = ("model", "few_shot", "vectors", "metric", "eval_every", "seed", "precision", "loss_scaling")
_TYPES = {each.name: str(each.type) for each in fields(TrainSettings)}
_SEARCHABLE = [name for name in _TYPES if name not in (*_FIXED, *FREE_SETTINGS)]
_WORDS = {"none": None, "true": True, "false": False}

_USUAL_WIDTH = 768  # of the models that the tasks' rates are meant for
_FEW_STEPS = 100
_UNEVEN = 3  # times as many rows in one class as in another


class Range(NamedTuple):
    low: float
    high: float  # both are `int` for a setting that takes whole numbers

    @property
    def log(self) -> bool:
        return self.low > 0 and self.high >= 5 * self.low


Space: TypeAlias = dict[str, Range | list[Any]]


def usual_space(job: TrainingJob, given: Mapping[str, Any]) -> Space:
    """What the user has set is not searched. Nor is the batch size, so that all trials cost the same."""
    settings, network = job.settings, job.blueprint.network
    space: Space = {"learning_rate": _rates(job), "weight_decay": Range(0.001, 0.3)}
    if preset_named(settings.model):
        space["dropout"] = Range(0.1, 0.6)
    elif job.schedule.steps < _FEW_STEPS and not settings.max_steps:
        space["epochs"] = [settings.epochs, 2 * settings.epochs]
    if network.compares_rows:  # a larger batch has more wrong answers to learn from
        space["batch_size"] = [settings.batch_size, 2 * settings.batch_size]
    if network.can_smooth and not job.additions.loss:
        space["label_smoothing"] = [0.0, 0.05, 0.1]
    with suppress(ConfigError):  # this family has no class weights
        weights = job.model.family.class_weights(job.data, "balanced")
        if max(weights) >= _UNEVEN * min(weights) and not job.additions.loss:
            space["class_weights"] = [None, "balanced"]
    return {name: values for name, values in space.items() if given.get(name) is None}


def _rates(job: TrainingJob) -> Range:
    settings, usual = job.settings, job.settings.learning_rate
    if preset_named(settings.model):
        low, high = usual / 4, usual * 5
    elif settings.freeze == "encoder":  # a head alone learns like a model from scratch
        low, high = usual, max(1e-2, 5 * usual)
    else:
        # A narrower model takes a rate that is higher in proportion. The few-shot recipe has seen to that.
        width = (
            _USUAL_WIDTH if settings.few_shot else getattr(job.blueprint.config.body, "width", _USUAL_WIDTH)
        )
        low, high = usual / 2, min(5 * usual * max(_USUAL_WIDTH / width, 1), max(1e-3, 3 * usual))
    return Range(rounded(low), rounded(high))


def rounded(value: float) -> float:
    return float(f"{value:.2g}")


def own_space(space: Mapping[str, Any] | Sequence[str] | str) -> Space:
    """Read a mapping, or texts such as "learning_rate=1e-5..1e-3" and "batch_size=16,32"."""
    found: Space = {}
    for typed, values in space.items() if isinstance(space, Mapping) else _pairs(space):
        name = str(typed).strip().lstrip("-").replace("-", "_")
        if name not in _SEARCHABLE:
            if name in _TYPES or not nearest_name(name, _SEARCHABLE):
                raise ConfigError(
                    f"{name} cannot be searched: the trials share their data, their model and their way of "
                    f"being scored.\nFix: give it one value, and search among {', '.join(_SEARCHABLE)}."
                )
            raise unknown_name("setting to search", name, _SEARCHABLE)
        if name in found:
            raise ConfigError(f"space names {name} twice.\nFix: list all its values in one place.")
        found[name] = _values(name, values)
    return found


def _pairs(space: Any) -> list[tuple[str, str]]:
    texts = list(space) if isinstance(space, list | tuple) else [space]
    for text in texts:
        if not isinstance(text, str) or text.count("=") != 1:
            raise ConfigError(
                f"space holds {text!r}.\nFix: give --space once for each setting, as in "
                "--space learning_rate=1e-5..1e-3 --space batch_size=16,32."
            )
    return [(name, values) for name, _, values in (text.partition("=") for text in texts)]


def _values(name: str, given: Any) -> Range | list[Any]:
    values = given
    if isinstance(given, str):
        values = tuple(map(_scalar, given.split(".."))) if ".." in given else map(_scalar, given.split(","))
    if isinstance(values, tuple):
        whole = "float" not in _TYPES[name]
        if len(values) == 2 and all(_is_number(end, whole) for end in values) and values[0] < values[1]:
            return Range(*map(int if whole else float, values))
    elif isinstance(values, Iterable) and not isinstance(values, Mapping):
        listed = [each.item() if isinstance(each, np.generic) else each for each in values]
        if listed and "" not in listed and all(isinstance(each, bool) for each in listed) == _is_flag(name):
            return [each for place, each in enumerate(listed) if each not in listed[:place]]
    raise ConfigError(
        f"The values to search for {name} are {given!r}.\nFix: give a range, as in LOW..HIGH, or choices, as "
        "in A,B,C or true,false. In Python a range is a tuple of two numbers, and choices are a list."
    )


def _is_flag(name: str) -> bool:
    return "bool" in _TYPES[name]


def _is_number(value: Any, whole: bool) -> bool:
    finite = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    return finite and not (whole and value % 1)


def _scalar(text: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return _WORDS.get(text.strip().lower(), text.strip())


def check_space(space: Space, job: TrainingJob, given: Mapping[str, Any]) -> None:
    """Refuse a value that no run would take, by trying each choice and each end of a range."""
    if not space:
        raise ConfigError(
            "There is nothing to search: every setting that would be varied has been given.\n"
            "Fix: leave out --learning-rate, or name what to vary with --space."
        )
    for turn in range(max(map(len, space.values()))):
        values = {name: each[turn % len(each)] for name, each in space.items()}
        resolve_settings(job.data, {**given, **values}, job.additions.metrics)


def described(space: Space) -> dict[str, Any]:
    return {
        name: {"low": each.low, "high": each.high, "log": each.log} if isinstance(each, Range) else each
        for name, each in space.items()
    }
