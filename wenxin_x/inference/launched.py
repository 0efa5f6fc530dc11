"""A model that starts workers for each call. This process reads the inputs and hands them over in a file."""

import json
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from wenxin_x.data.examples import Example
from wenxin_x.data.records import restore_turns
from wenxin_x.data.task import TaskInfo
from wenxin_x.families.base import Family, Prediction
from wenxin_x.inference.embedding import with_prompt
from wenxin_x.inference.evaluation import Evaluation, Watch
from wenxin_x.inference.loading import load
from wenxin_x.inference.model import Model
from wenxin_x.inference.splits import LabelledSplit
from wenxin_x.model_io.folder import SavedModel
from wenxin_x.runtime.team import ALONE
from wenxin_x.runtime.workers.launching import launch, scratch_folder

_EXAMPLES, _PREDICTIONS = "examples.jsonl", "predictions.jsonl"


class LaunchedModel(Model):
    def __init__(
        self, saved: SavedModel, options: Mapping[str, Any], embedding: Mapping[str, Any] | None = None
    ) -> None:
        """Each worker calls `load(**options)`. With `embedding`, which names a prompt, it embeds."""
        self._embedding = embedding
        self._saved, self._options, self._team = saved, options, ALONE
        self._top_k, self._turn = options["top_k"], threading.RLock()

    def _for_vectors(self, prompt: str | None) -> Model:
        model = LaunchedModel(with_prompt(self._saved, prompt), self._options, {"prompt": prompt})
        model._turn = self._turn
        return model

    def _stream(self, examples: Iterable[Example], top_k: int | None) -> Iterator[tuple[Example, Prediction]]:
        with scratch_folder() as folder:
            with self._turn:  # two launches at once would compete for ports and devices
                self._launch(folder, examples, None, top_k)
            yield from self._answers(folder)

    def _answers(self, folder: Path) -> Iterator[tuple[Example, Prediction]]:
        with (folder / _PREDICTIONS).open("rb") as lines:
            handed_over = _read_examples(folder / _EXAMPLES, self._saved.family)
            yield from zip(handed_over, map(json.loads, lines), strict=True)

    def _score(
        self,
        split: LabelledSplit,
        labels: tuple[str, ...],
        prompts: Mapping[str, str | None],
        watchers: Sequence[Watch] = (),
        *,
        with_loss: bool = True,
    ) -> Evaluation:
        scoring = [split.task.to_json(), split.description, split.dropped, labels, prompts]
        scoring += [bool(watchers), with_loss]
        with scratch_folder() as folder:
            result = Evaluation(**self._launch(folder, split.read(), scoring))
            for answer in self._answers(folder) if watchers else ():
                for watcher in watchers:
                    watcher(*answer)
            return result

    def _launch(
        self, folder: Path, examples: Iterable[Example], scoring: list[Any] | None, top_k: int | None = None
    ) -> Any:
        _write_lines(folder / _EXAMPLES, map(self._checked, examples))
        where = {name: self._options[name] for name in ("workers", "backend", "device")}
        return launch(
            _work,
            {
                "options": {**self._options, "top_k": top_k},
                "folder": str(folder),
                "scoring": scoring,
                "embedding": self._embedding,
            },
            folder=folder,
            **where,
        )


def _work(
    options: dict[str, Any], folder: str, scoring: list[Any] | None, embedding: dict[str, Any] | None
) -> dict[str, Any] | None:
    model, source = load(**options), Path(folder, _EXAMPLES)
    if embedding:
        model = model._for_vectors(**embedding)
    if scoring:
        task, description, dropped, labels, prompts, watched, with_loss = scoring
        split = LabelledSplit(
            task=TaskInfo.from_json(task),
            description=description,
            read=lambda: _read_examples(source, model._saved.family),
            dropped=dropped,
        )
        writes = watched and model._team.leads
        with Path(folder, _PREDICTIONS).open("w", encoding="ascii") if writes else nullcontext() as lines:
            watchers = [lambda _, prediction: print(json.dumps(prediction), file=lines)] if writes else []
            return model._score(split, tuple(labels), prompts, watchers, with_loss=with_loss).to_json()
    answers = model._stream(_read_examples(source, model._saved.family), options["top_k"])
    predictions = (prediction for _, prediction in answers)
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
            turns = example.turns and restore_turns(example.turns)
            yield example._replace(target=target, words=words, turns=turns)
