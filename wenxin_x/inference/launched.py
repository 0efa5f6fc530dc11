"""A model that starts workers for each call. This process reads the inputs and hands them over in a file."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from wenxin_x.data.examples import Example
from wenxin_x.data.task import TaskInfo
from wenxin_x.families.base import Family
from wenxin_x.inference.evaluation import Evaluation
from wenxin_x.inference.model import Model, load
from wenxin_x.inference.splits import LabelledSplit
from wenxin_x.model_io.folder import SavedModel
from wenxin_x.runtime.team import ALONE
from wenxin_x.runtime.workers.launching import launch, scratch_folder

_EXAMPLES, _PREDICTIONS = "examples.jsonl", "predictions.jsonl"


class LaunchedModel(Model):
    def __init__(self, saved: SavedModel, options: Mapping[str, Any]) -> None:
        """Each worker calls `load(**options)`."""
        self._saved, self._options, self._team = saved, options, ALONE

    def _stream(self, examples: Iterable[Example]) -> Iterator[dict[str, Any]]:
        with scratch_folder() as folder:
            self._launch(folder, examples, None)
            with (folder / _PREDICTIONS).open("rb") as lines:
                yield from map(json.loads, lines)

    def _score(self, split: LabelledSplit, labels: tuple[str, ...]) -> Evaluation:
        scoring = [split.task.to_json(), split.description, split.dropped, labels]
        with scratch_folder() as folder:
            return Evaluation(**self._launch(folder, split.read(), scoring))

    def _launch(self, folder: Path, examples: Iterable[Example], scoring: list[Any] | None) -> Any:
        _write_lines(folder / _EXAMPLES, map(self._checked, examples))
        where = {name: self._options[name] for name in ("workers", "backend", "device")}
        return launch(
            _work,
            {"options": self._options, "folder": str(folder), "scoring": scoring},
            folder=folder,
            **where,
        )


def _work(options: dict[str, Any], folder: str, scoring: list[Any] | None) -> dict[str, Any] | None:
    model, source = load(**options), Path(folder, _EXAMPLES)
    if scoring:
        task, description, dropped, labels = scoring
        split = LabelledSplit(
            task=TaskInfo.from_json(task),
            description=description,
            read=lambda: _read_examples(source, model._saved.family),
            dropped=dropped,
        )
        return model._score(split, tuple(labels)).to_json()
    predictions = model._stream(_read_examples(source, model._saved.family))
    if model._team.leads:
        _write_lines(Path(folder, _PREDICTIONS), predictions)
    for _ in predictions:  # the other workers compute their shares
        pass
    return None


def _write_lines(path: Path, values: Iterable[Any]) -> None:
    def plain(identifier: Any) -> Any:
        return identifier.item() if isinstance(identifier, np.generic) else str(identifier)

    with path.open("w", encoding="ascii") as lines:
        lines.writelines(json.dumps(value, default=plain) + "\n" for value in values)


def _read_examples(path: Path, family: Family) -> Iterator[Example]:
    with path.open("rb") as lines:
        for line in lines:
            example = Example(*json.loads(line))
            target = None if example.target is None else family.restore_target(example.target)
            words = None if example.words is None else tuple((start, end) for start, end in example.words)
            yield example._replace(target=target, words=words)
