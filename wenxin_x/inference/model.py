"""A trained model, live on one back end."""

import os
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from wenxin_x._support.files import check_output, new_output
from wenxin_x.data.examples import Example
from wenxin_x.data.preprocessor import truncated_examples
from wenxin_x.data.rows import Rows
from wenxin_x.data.task import TaskInfo
from wenxin_x.dataset.habits import named_columns
from wenxin_x.dataset.inputs import is_laid_out, read_inputs, read_object_inputs
from wenxin_x.errors import ConfigError, DataError
from wenxin_x.families.base import Prediction
from wenxin_x.families.cells import with_best_scores
from wenxin_x.inference.embedding import MakingVectors, vector_predictor, with_prompt
from wenxin_x.inference.evaluating import Evaluating
from wenxin_x.inference.finite import require_finite
from wenxin_x.inference.given import column_names, listed_examples
from wenxin_x.inference.predictor import Predictor, in_chunks
from wenxin_x.inference.search.api import Searching
from wenxin_x.inference.table_output import TableOutput
from wenxin_x.inference.writers import choose_format, write_json_lines
from wenxin_x.model_io.folder import SavedModel
from wenxin_x.runtime.workers.joining import by_leader

_MANY_LABELS = 100  # from here on, picking a row's best scores is quicker than listing them all


class Model(Evaluating, MakingVectors, Searching):
    """Made by `wenxin_x.load`. Threads may share one; they take turns."""

    def __init__(self, saved: SavedModel, predictor: Predictor) -> None:
        self._saved, self._predictor, self._team = saved, predictor, predictor.team
        self._top_k, self._turn = predictor.decoding.top_k, threading.RLock()

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels or tags; none in a family that has none."""
        return self._saved.preprocessor.labels

    def predict(
        self,
        inputs: Iterable[str | tuple[str, str] | Mapping[str, Any]],
        *,
        text: str | None = None,
        text_pair: str | None = None,
    ) -> list[dict[str, Any]]:
        """Return one prediction for each input, in order.

        An input is a text, a pair of texts, or a mapping with `text` and `text_pair` (for reading:
        `context` and `question`) and, if wanted, an `id`. For reading, a pair is (context, question).
        A DataFrame or a `datasets.Dataset` is read as a file would be; `text` and `text_pair` name columns.
        """
        examples = self._examples(inputs, text, text_pair)
        return [prediction for _, prediction in self._stream(examples, self._top_k)]

    def _examples(self, inputs: Any, text: str | None, text_pair: str | None) -> Iterator[Example]:
        self._require_head()
        columns = column_names(inputs)
        if columns is None and not (text or text_pair or is_laid_out(inputs, self._saved.task)):
            return listed_examples(inputs, self._saved.family, named_columns(self._saved.task))
        task = self._task(paired=bool(text_pair) or "text_pair" in (columns or ()))
        return read_object_inputs(inputs, task, text=text, text_pair=text_pair)

    def predict_file(
        self,
        input: str | os.PathLike[str],
        output: str | os.PathLike[str],
        *,
        text: str | None = None,
        text_pair: str | None = None,
        encoding: str | None = None,
        header: bool | None = None,
        delimiter: str | None = None,
        sheet: str | int | None = None,
        label_separator: str | None = None,
        overwrite: bool = False,
        format: str | None = None,
    ) -> dict[str, int]:
        """Write a prediction for each input, and return the counts `examples`, `empty` and `truncated`.

        `format` is jsonl, csv, tsv, xlsx or parquet; by default the ending of `output`, or else jsonl.
        Memory stays flat, and `output` appears only once it is complete.
        """
        self._require_head()
        source, target = Path(input).expanduser(), Path(output).expanduser()
        format, top_k = choose_format(target, format), self._top_k
        by_leader(self._team, lambda: check_output(source, target, overwrite=overwrite))
        task = self._task(paired=bool(text_pair))
        reading: dict[str, Any] = {"text": text, "text_pair": text_pair, "label_separator": label_separator}
        reading |= {"encoding": encoding, "header": header, "delimiter": delimiter, "sheet": sheet}
        examples = read_inputs(source, task, **reading)
        table = None if format == "jsonl" else TableOutput(format, source, task, reading)
        if table and self._saved.family.one_label and len(self.labels) > _MANY_LABELS:
            top_k = top_k or 1  # a table shows no more
        elif table and self._saved.family.many_labels:
            top_k = None  # it shows the score of each label that was given
        counts = dict.fromkeys(("examples", "empty", "truncated"), 0)

        def answers() -> Iterator[tuple[Example, Prediction]]:
            for example, prediction in self._stream(examples, top_k):
                counts["examples"] += 1
                counts["empty"] += "empty" in prediction
                counts["truncated"] += "truncated" in prediction
                yield example, prediction

        if not self._team.leads:
            deque(answers(), 0)  # it computes its share
            return counts
        with new_output(target, overwrite=overwrite) as partial:
            if table:
                table.write(partial, answers(), ranks=top_k or 1, calibrated=bool(self._saved.calibration))
            else:
                write_json_lines(partial, (prediction for _, prediction in answers()))
        return counts

    def _require_head(self) -> None:
        if name := self._saved.headless:
            raise ConfigError(
                f"{name} is pretrained only: it has no head for a task.\nFix: fine-tune it with `wenxin-x "
                f"train --model {name}`, then use the run folder. For its vectors, use `embed`."
            )

    def _for_vectors(self, prompt: str | None) -> "Model":
        saved = with_prompt(self._saved, prompt)
        model = Model(saved, replace(self._vector_predictor, preprocessor=saved.preprocessor))
        model._turn = self._turn
        return model

    @cached_property
    def _vector_predictor(self) -> Predictor:
        return vector_predictor(self._saved, self._predictor)

    def _task(self, *, paired: bool) -> TaskInfo:
        """A foreign checkpoint does not say whether it reads pairs, so the inputs decide."""
        if paired and self._saved.paired is None and (family := self._saved.family.with_second_text):
            return replace(self._saved.task, name=family, family=family)
        return self._saved.task

    def _keeping(self, top_k: int | None) -> Predictor:
        return replace(self._predictor, decoding=replace(self._predictor.decoding, top_k=top_k))

    def _checked(self, example: Example) -> Example:
        needs_pair = self._saved.paired
        if needs_pair is not None and needs_pair != (example.text_pair is not None):
            wanted, found = ("two texts", "one") if needs_pair else ("one text", "two")
            raise DataError(
                f"{example.file}:{example.line}: this model reads {wanted}, but the input has {found}.\n"
                "Fix: give inputs like those it was trained on."
            )
        return example

    def _stream(self, examples: Iterable[Example], top_k: int | None) -> Iterator[tuple[Example, Prediction]]:
        predictor = self._keeping(top_k)
        for chunk in in_chunks(map(self._checked, examples), self.labels):
            with self._turn:  # neither a framework's session nor every tokenizer can serve two threads
                encoded = self._saved.preprocessor.encode(chunk, targets=False)
                predictions = predictor.run(encoded).predictions
            yield from self._finished(chunk, encoded.rows, predictions, top_k)

    def _finished(
        self, chunk: list[Example], rows: Rows, predictions: list[Prediction], top_k: int | None
    ) -> Iterator[tuple[Example, Prediction]]:
        """Turn what the family read out into what the user gets. The server's own search ends here too."""
        cut = set(truncated_examples(rows).tolist())
        for number, (example, whole) in enumerate(zip(chunk, predictions, strict=True)):
            require_finite(example, whole)
            prediction = with_best_scores(whole, top_k) if top_k else whole
            if not example.text.strip() or (example.text_pair is not None and not example.text_pair.strip()):
                prediction["empty"] = True
                if self._saved.calibration:  # its promise was made on rows that had a text
                    prediction["confident"] = False
                    prediction.get("confident_labels", []).clear()
            if number in cut:
                prediction["truncated"] = True
            yield example, prediction if example.id is None else {"id": example.id, **prediction}
