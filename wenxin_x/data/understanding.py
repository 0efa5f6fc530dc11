"""Shows how data was understood: each split's layout, and its first examples.

The layout is asked of the files and not stored, so an entry from any release can be shown.
"""

import logging
import warnings
from collections.abc import Mapping
from typing import Any

from wenxin_x.data.examples import Example, Source
from wenxin_x.data.prepared import PreparedData, PreparedSplit
from wenxin_x.data.rules import DataRules
from wenxin_x.data.spec import DataSpec
from wenxin_x.data.task import FAMILIES
from wenxin_x.errors import WenxinXWarning

logger = logging.getLogger("wenxin_x")

EXAMPLES_SHOWN = 3
_LOGGED = 2
_CHARACTERS = 80
_TURNS = 5


def find_layouts(sources: Mapping[str, Source]) -> dict[str, dict[str, Any]]:
    """Describe each source, and log it. This comes before reading, so that it also explains an error."""
    described: dict[str, dict[str, Any]] = {
        name: getattr(source, "describe", dict)() for name, source in sources.items()
    }
    for name, found in described.items():
        if found:
            logger.info("%s: the layout is %s.", name, found["layout"])
    for note in dict.fromkeys(note for found in described.values() for note in found.get("ignored", ())):
        logger.info("%s", note)
    return described


def report_examples(prepared: PreparedData, spec: DataSpec) -> None:
    if logger.isEnabledFor(logging.INFO):
        for split in prepared.splits.values():
            if split.name == split.info.source:
                lines = "".join(
                    f"\n  {example_line(each)}" for each in first_examples(split, spec.rules)[:_LOGGED]
                )
                logger.info("%s: the first examples were read as:%s", split.name, lines)
    tags = prepared.labels
    reads_tags = spec.rules.has_words or {"entities", "relations"} & {*spec.rules.reads} == {"entities"}
    if reads_tags and spec.labels is None and tags and all(map(str.isdecimal, tags)):
        warnings.warn(
            f"The tags are the numbers {tags[0]} to {tags[-1]}, so each is scored as a kind of entity, even "
            "one that stands for O. Name them, from 0 up, as in --labels O,B-LOC,I-LOC.",
            WenxinXWarning,
            stacklevel=2,
        )


def understanding(prepared: PreparedData, split: PreparedSplit) -> dict[str, Any]:
    """For `check`: the layout, the columns that were ignored, and the first examples."""
    found = prepared.layouts.get(split.info.source, {})
    first = first_examples(split, FAMILIES[prepared.task.family])
    return {"layout": None, "ignored": [], "columns": [], **found, "first_examples": first}


def first_examples(split: PreparedSplit, rules: DataRules) -> list[dict[str, Any]]:
    return [_as_json(example, rules) for example in split.examples(0, EXAMPLES_SHOWN)]


def _plain(target: Any) -> Any:
    if hasattr(target, "_asdict"):
        return {name: _plain(value) for name, value in target._asdict().items()}
    return list(map(_plain, target)) if isinstance(target, tuple) else target


def _as_json(example: Example, rules: DataRules) -> dict[str, Any]:
    turns = [{"role": role, "content": text} for role, text in example.turns or ()]
    fields = {
        "id": example.id,
        "text": example.text,
        "turns": turns if turns[1:] else None,
        "text_pair": example.text_pair,
        "text_negative": example.text_negative,
        "words": example.words and [example.text[start:end] for start, end in example.words],
        "target": _plain(example.target),
        "described": None if example.target is None else rules.describe_target(example.target),
    }
    given = {name: value for name, value in fields.items() if value is not None}
    return {"place": f"{example.file}:{example.line}", **given}


def example_line(example: Mapping[str, Any]) -> str:
    """One of `first_examples`, short, and quoted so that spaces and control characters show."""
    target = example.get("target")
    if "described" in example:
        return f"{_short(example['text'])} -> {_short(example['described'], 2 * _CHARACTERS)}"
    if "words" in example and target is not None:
        pairs = " ".join(map("/".join, zip(example["words"], target, strict=False)))
        return _short(pairs, 2 * _CHARACTERS)
    texts = " + ".join(
        _short(example[key]) for key in ("text", "text_pair", "text_negative") if key in example
    )
    if "turns" in example:
        turns = [f"{turn['role']}: {_short(turn['content'], _CHARACTERS // 2)}" for turn in example["turns"]]
        texts = ", ".join(turns if len(turns) <= _TURNS else [*turns[: _TURNS - 2], "...", *turns[-2:]])
    return texts if target is None else f"{texts} -> {_short(target)}"


def _short(value: Any, limit: int = _CHARACTERS) -> str:
    if isinstance(value, str):
        return repr(value[:limit]) + "..." * (len(value) > limit)
    text = repr(value)
    return text[:limit] + "..." * (len(text) > limit)
