"""A trained model, live on one back end."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TextIO

from datasets_cache.publishing import published
from wenxin_x._support.checks import check_whole_numbers
from wenxin_x.data.arguments import from_keywords
from wenxin_x.data.encoders.labels import labels_of
from wenxin_x.data.examples import Example
from wenxin_x.data.formats.objects import is_instance
from wenxin_x.data.formats.options import usual_names
from wenxin_x.data.formats.values import RowFault
from wenxin_x.data.preprocessor import truncated_examples
from wenxin_x.dataset.inputs import read_inputs
from wenxin_x.errors import ConfigError, DataError
from wenxin_x.families.base import Decoding, Family, family_named
from wenxin_x.inference.evaluation import Evaluation, evaluate_chunks
from wenxin_x.inference.labels import rename_labels
from wenxin_x.inference.predictor import Predictor, in_chunks
from wenxin_x.inference.splits import LabelledSplit, find_split
from wenxin_x.model_io.fit import check_fit
from wenxin_x.model_io.folder import SavedModel
from wenxin_x.model_io.load import open_trained, start_trained
from wenxin_x.runtime.backend import open_backend
from wenxin_x.runtime.team import ALONE
from wenxin_x.runtime.workers.joining import by_leader, join_team, workers_to_launch


class Model:
    """Made by `wenxin_x.load`."""

    def __init__(self, saved: SavedModel, predictor: Predictor) -> None:
        self._saved, self._predictor, self._team = saved, predictor, predictor.team

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels or tags; none in a family that has none."""
        return self._saved.preprocessor.labels

    def predict(self, inputs: Iterable[str | tuple[str, str] | Mapping[str, Any]]) -> list[dict[str, Any]]:
        """Return one prediction for each input, in order.

        An input is a text, a pair of texts, or a mapping with `text` and `text_pair` (for reading:
        `context` and `question`) and, if wanted, an `id`. For reading, a pair is (context, question).
        """
        if isinstance(inputs, str | Mapping):
            raise DataError("predict takes a list of inputs.\nFix: put a single input in a list.")
        if is_instance(inputs, "pandas", "DataFrame"):  # iterating one gives its column names
            raise DataError(
                "predict takes a list of inputs, not a DataFrame.\n"
                'Fix: pass its column of texts, or frame.to_dict("records").'
            )
        return list(
            self._stream(_example(item, number, self._saved.family) for number, item in enumerate(inputs, 1))
        )

    def predict_file(
        self,
        input: str | os.PathLike[str],
        output: str | os.PathLike[str],
        *,
        text: str | None = None,
        text_pair: str | None = None,
        encoding: str | None = None,
        overwrite: bool = False,
    ) -> dict[str, int]:
        """Write one JSON line for each input, and return the counts `examples`, `empty` and `truncated`.

        Memory stays flat, and `output` appears only once it is complete.
        """
        source, target = Path(input).expanduser(), Path(output).expanduser()
        by_leader(self._team, lambda: _check_output(source, target, overwrite=overwrite))
        task = self._saved.task
        if text_pair and self._saved.paired is None and (paired := self._saved.family.with_second_text):
            task = replace(task, name=paired, family=paired)
        examples = read_inputs(source, task, text=text, text_pair=text_pair, encoding=encoding)
        counts = dict.fromkeys(("examples", "empty", "truncated"), 0)
        with _new_text_file(target) if self._team.leads else nullcontext() as lines:
            for prediction in self._stream(examples):
                if lines:
                    lines.write(json.dumps(prediction, ensure_ascii=False).translate(_LINE_BREAKS) + "\n")
                counts["examples"] += 1
                counts["empty"] += "empty" in prediction
                counts["truncated"] += "truncated" in prediction
        return counts

    def evaluate(
        self,
        data: Any = None,
        *,
        task: str | None = None,
        split: str | None = None,
        label_map: Mapping[str, str] | None = None,
        **data_options: Any,
    ) -> Evaluation:
        """Score the model. `data`, `task` and `data_options` are as in `train`.

        With none of them, the run's own data is used. `split` defaults to dev, and a lone file is scored
        whole. `label_map` gives the data's label for any of the model's whose name differs.
        """
        found = find_split(self._saved, data, task, split, data_options)
        ours, theirs = self._saved.family, family_named(found.task.family)
        if (ours.head_name or ours.name) != (theirs.head_name or theirs.name):
            raise ConfigError(
                f"This model does {self._saved.task.family}, but {found.task.name} is {found.task.family}.\n"
                "Fix: choose data of the model's family."
            )
        return self._score(found, self._labels_in(found, label_map or {}))

    def _score(self, split: LabelledSplit, labels: tuple[str, ...]) -> Evaluation:
        preprocessor = replace(self._saved.preprocessor, labels=labels)
        chunks = map(preprocessor.encode, in_chunks(map(self._checked, split.read()), labels))
        predictor = replace(self._predictor, preprocessor=preprocessor)
        return evaluate_chunks(predictor, split.task, chunks, data=split.description, dropped=split.dropped)

    def _labels_in(self, split: LabelledSplit, label_map: Mapping[str, str]) -> tuple[str, ...]:
        used: dict[str, str] = {}
        for example in split.read() if self._saved.family.has_labels else ():
            for label in labels_of(example):
                used.setdefault(label, f"{example.file}:{example.line}")
        return rename_labels(self.labels, used, meanings=split.task.label_meanings, label_map=label_map)

    def _checked(self, example: Example) -> Example:
        needs_pair = self._saved.paired
        if needs_pair is not None and needs_pair != (example.text_pair is not None):
            wanted, found = ("two texts", "one") if needs_pair else ("one text", "two")
            raise DataError(
                f"{example.file}:{example.line}: this model reads {wanted}, but the input has {found}.\n"
                "Fix: give inputs like those it was trained on."
            )
        return example

    def _stream(self, examples: Iterable[Example]) -> Iterator[dict[str, Any]]:
        for chunk in in_chunks(map(self._checked, examples), self.labels):
            encoded = self._saved.preprocessor.encode(chunk, targets=False)
            cut = set(truncated_examples(encoded.rows).tolist())
            predictions = self._predictor.run(encoded).predictions
            for number, (example, prediction) in enumerate(zip(chunk, predictions, strict=True)):
                if not example.text.strip() or (
                    example.text_pair is not None and not example.text_pair.strip()
                ):
                    prediction["empty"] = True
                if number in cut:
                    prediction["truncated"] = True
                yield prediction if example.id is None else {"id": example.id, **prediction}


# JSON allows these raw, but many readers would break the line at them.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def _keys(family: Family, role: str) -> list[str]:
    """The keys under which a mapping may hold a text, best first."""
    keys = [role, *usual_names(family.name, role)[:1], "context" if role == "text" else "question"]
    return (
        keys if role == "text" else [key for key in keys if key not in usual_names(family.name, "text")[:1]]
    )


def _example(item: Any, number: int, family: Family) -> Example:
    text, pair, identifier = item, None, None
    if isinstance(item, Mapping):
        text, pair = (
            next((item[key] for key in _keys(family, role) if key in item), None)
            for role in ("text", "text_pair")
        )
        identifier = item.get("id")
    elif isinstance(item, tuple | list) and len(item) == 2:
        text, pair = item
    try:
        pair = None if pair is None else family.read_second_text(pair)
    except RowFault as fault:
        raise DataError(f"Input {number}: {fault.reason}.\nFix: {fault.fix}") from None
    if not isinstance(text, str) or not isinstance(pair, str | None):
        raise DataError(
            f"Input {number} is {item!r:.80}, which holds no text.\n"
            "Fix: give a string, a pair of strings, or a mapping with text (or context and question)."
        )
    return Example(text, text_pair=pair, file="<inputs>", line=number, id=identifier)


@contextmanager
def _new_text_file(path: Path) -> Iterator[TextIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with published(path.resolve()) as partial, partial.open("w", encoding="utf-8", newline="\n") as lines:
        yield lines


def _check_output(source: Path, target: Path, *, overwrite: bool) -> None:
    if not target.exists():
        return
    if source.exists() and source.samefile(target):
        raise ConfigError(
            f"{target} is the input file; writing to it would lose it.\nFix: choose another --output."
        )
    if not target.is_file():
        raise ConfigError(f"{target} is a folder or a device.\nFix: give --output the name of a new file.")
    if not overwrite:
        raise ConfigError(f"{target} already exists.\nFix: choose another --output, or add --overwrite.")


def load(
    model: str | os.PathLike[str],
    *,
    backend: str = "paddle",
    device: str = "auto",
    batch_size: int = 128,
    max_length: int | None = None,
    doc_stride: int | None = None,
    prefix: str | None = None,
    beams: int = 1,
    max_new_tokens: int | None = None,
    max_answer_tokens: int = 30,
    no_answer: bool | None = None,
    workers: int | None = None,
) -> Model:
    """Load a run folder, its model folder, an export, or a fine-tuned Hugging Face folder or id.

    Options left as None keep the values that the model was trained with. With `workers`, each call
    starts that many processes; under a launcher, it joins those that the launcher started.
    """
    name = os.fspath(model)
    saved = open_trained(name)
    given: dict[str, Any] = {"max_length": max_length, "doc_stride": doc_stride, "prefix": prefix}
    check_whole_numbers(SimpleNamespace(**given), "max_length")
    changed = replace(saved.preprocessor, **{key: value for key, value in given.items() if value is not None})
    described = replace(saved, preprocessor=changed, weights={}).with_length_limit()
    preprocessor = described.preprocessor
    check_fit(name, saved.network.body, preprocessor, preprocessor.max_length or 0)
    no_answer = saved.no_answer if no_answer is None else no_answer
    decoding = from_keywords(Decoding, locals())
    shared = workers not in (None, 1)
    if shared and saved.open_graphs:
        raise ConfigError(
            f"{name} is an exported graph, which runs in one process.\n"
            "Fix: leave out --workers, or use the run folder."
        )
    if shared and workers_to_launch(workers, open_backend(backend, device)):
        from wenxin_x.inference.launched import LaunchedModel

        where = {"model": name, "workers": workers, "backend": backend, "device": device}
        return LaunchedModel(described, where | given | asdict(decoding))
    team = join_team(open_backend(backend, device)) if shared else ALONE
    network, session = start_trained(saved, backend, device)
    predictor = Predictor(
        network=network, session=session, preprocessor=preprocessor, decoding=decoding, team=team
    )
    return Model(described, predictor)
