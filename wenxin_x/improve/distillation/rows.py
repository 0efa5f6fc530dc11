"""The student's rows with their soft targets, as one table in the cache: the labelled ones, then the rest."""

import hashlib
import logging
from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from typing import Any

import numpy as np

from datasets_cache import Entry, EntryWriter, Store
from wenxin_x.data.examples import Example
from wenxin_x.data.rows import Encoded, Rows
from wenxin_x.data.split_info import STUDENT_ENTRY
from wenxin_x.data.splits import TaskData
from wenxin_x.data.tokenizers.base import digest_of
from wenxin_x.errors import DataError
from wenxin_x.families.base import family_named
from wenxin_x.families.teaching import SOFT, Answer
from wenxin_x.improve.distillation.inputs import USED, ModelLabelled
from wenxin_x.improve.distillation.stored_outputs import question_keys
from wenxin_x.improve.distillation.teacher import EXAMPLES_AT_ONCE, Teacher, teaching_of
from wenxin_x.networks import Indices

logger = logging.getLogger("wenxin_x")

FORMAT_VERSION = 1
_TABLE = "rows"
# Each chunk may add an entry of the teacher's outputs, so many inputs take larger chunks.
_USUAL_CHUNKS, _LARGEST_CHUNK = 32, 16_384


class StudentRows:
    def __init__(self, entry: Entry) -> None:
        entry.verify()
        self.entry, self._table = entry, entry.table(_TABLE)
        self.num_rows = len(self._table)

    def take(self, row_indices: Indices, /) -> Rows:
        return self._table.take(row_indices)


def inputs_digest(others: ModelLabelled) -> str:
    digest = hashlib.sha256()
    for chunk in _chunks(iter(others), EXAMPLES_AT_ONCE):
        digest.update(_keys(chunk))
    return digest.hexdigest()


def _keys(examples: list[Example]) -> bytes:
    return question_keys(each._replace(target=each.text_negative) for each in examples).tobytes()


def _chunks(examples: Iterator[Example], size: int) -> Iterator[list[Example]]:
    return iter(lambda: list(islice(examples, size)), [])


def student_rows(data: TaskData, teacher: Teacher, others: ModelLabelled, digest: str) -> StudentRows:
    """`digest` is what `inputs_digest` has just given for `others`."""
    train, teaching = data.splits["train"], teaching_of(family_named(data.task.family))
    total = train.num_examples + sum(each[USED] for each in others.counts.values())
    size = min(max(total // _USUAL_CHUNKS, EXAMPLES_AT_ONCE), _LARGEST_CHUNK)

    def taught() -> Iterator[tuple[Encoded, list[Answer]]]:
        for encoded in train.chunks(size):
            yield encoded, teacher.answers(encoded.examples)
        again = hashlib.sha256()
        for chunk in _chunks(iter(others), size):
            again.update(_keys(chunk))
            answers = teacher.answers(chunk)
            labelled = [each._replace(target=own.target) for each, own in zip(chunk, answers, strict=True)]
            yield data.preprocessor.encode(labelled), answers
        if again.hexdigest() != digest:
            raise DataError(
                "The unlabelled text changed while it was being read.\n"
                "Fix: wait until it is completely written, then run again."
            )

    def build(writer: EntryWriter) -> None:
        done, computed, like = 0, teacher.computed, train.take(np.arange(1))
        for encoded, answers in taught():
            rows = {name: _column(encoded.rows, name, like[name]) for name in like}
            rows |= {"example": rows["example"] + done, SOFT: teaching.soft_column(encoded, answers)}
            writer.append(_TABLE, rows)
            done += len(answers)
            if computed < (computed := teacher.computed):
                logger.info("The teacher has answered %s of %s inputs.", f"{done:,}", f"{total:,}")

    recipe: dict[str, Any] = {"version": FORMAT_VERSION, "data": data.key, "teacher": teacher.digest}
    recipe |= {"terms": digest_of(asdict(teacher.terms)), "inputs": digest}
    origin = f"{data.task.name}, taught by {teacher.name}"
    return StudentRows(Store().get_or_build(STUDENT_ENTRY, recipe, build, origin=origin, quiet=True)[0])


def _column(rows: Rows, name: str, like: Any) -> Any:
    """A column that only the family's own loss reads of labelled rows, such as a pair's score, is zeros."""
    return rows[name] if name in rows else np.zeros(len(rows["example"]), like.dtype)
