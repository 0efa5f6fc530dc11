"""Fills a cache entry: for each split, the model rows, the original examples and the dropped rows."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, replace
from itertools import compress
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datasets_cache import EntryWriter
from wenxin_x.data.corrections import READING
from wenxin_x.data.examples import Example, Rejected, Source
from wenxin_x.data.preprocessor import Preprocessor, truncated_examples
from wenxin_x.data.records import dropped_columns, example_columns
from wenxin_x.data.rows import Encoded
from wenxin_x.data.spec import DataSpec
from wenxin_x.data.spellings import Spellings
from wenxin_x.data.split_info import LAYOUT_VERSION, SplitInfo
from wenxin_x.data.survey import chunks_of, survey
from wenxin_x.data.task import TaskInfo
from wenxin_x.errors import DataError

logger = logging.getLogger("wenxin_x")

# A fast tokenizer releases the interpreter lock. While one chunk is inside it, a second thread turns the
# chunk before into arrays, and the caller's thread reads the next.
ENCODING_THREADS = 2
PROGRESS_EVERY = 500_000


class _SplitWriter:
    def __init__(
        self, writer: EntryWriter, name: str, spec: DataSpec, source: str, files: dict[str, int]
    ) -> None:
        self._writer = writer
        self._name = name
        self._spec = spec
        self.files = files  # numbered in reading order, and shared by the splits of one source
        self.info = SplitInfo(source=source, has_segments=False)

    def add(self, encoded: Encoded) -> None:
        examples, rows = encoded
        info = self.info
        lost = truncated_examples(rows)
        if len(lost) and not self._spec.may_truncate:
            raise too_long_error(examples[lost[0]], self._spec)
        if len(lost) and info.first_truncated is None:
            info.first_truncated = info.examples + int(lost[0])
        self._writer.append(f"{self._name}/rows", {**rows, "example": rows["example"] + info.examples})
        self._writer.append(f"{self._name}/examples", example_columns(examples, self._spec.rules, self.files))
        for column in rows:
            if column == "token_type_ids":
                info.has_segments |= bool(rows[column].values.any())
            elif column.endswith("_ids"):
                info.longest[column] = max(info.longest.get(column, 0), int(rows[column].lengths.max()))
        if (info.examples + len(examples)) // PROGRESS_EVERY > info.examples // PROGRESS_EVERY:
            logger.info("%s: %s examples so far.", self._name, f"{info.examples + len(examples):,}")
        self.note(self._spec.rules.build_notes(encoded))
        info.labelled = examples[0].target is not None
        info.examples += len(examples)
        info.rows += len(rows["example"])
        info.truncated += len(lost)

    def note(self, counts: Mapping[str, int]) -> None:
        for note, count in counts.items():
            self.info.notes[note] = self.info.notes.get(note, 0) + count

    def drop(self, rows: list[Rejected]) -> None:
        if rows:
            self._writer.append(f"{self._name}/dropped", dropped_columns(rows, self.files))
            self.info.dropped += len(rows)
            self.info.malformed += sum(not row.expected for row in rows)

    def finish(self) -> dict[str, Any]:
        self.info.files = [PurePath(file).name for file in self.files]
        return asdict(self.info)


def build_entry(
    writer: EntryWriter,
    sources: Mapping[str, Source],
    spec: DataSpec,
    task: TaskInfo,
    fingerprints: Mapping[str, Any],
) -> None:
    preprocessor, held = survey(sources, spec)
    if spec.rules.has_labels:
        spec = replace(spec, spellings=Spellings(preprocessor.labels, tags=spec.rules.has_words))
    splits = {name: _SplitWriter(writer, name, spec, name, {}) for name in sources}
    if held is not None:
        dev = _SplitWriter(writer, "dev", spec, "train", splits["train"].files)
        splits = {"train": splits["train"], "dev": dev, **splits}

    # Train goes last: a fault in a small split then shows before the long wait.
    for name in sorted(sources, key=lambda name: name == "train"):
        parts = _routed(sources[name], spec, splits, name, held if name == "train" else None)
        _encode_all(parts, preprocessor)
        splits[name].info.notes.update(getattr(sources[name], "notes", {}))
        if not splits[name].info.examples:
            raise DataError(
                f"The {name} split has no usable example ({splits[name].info.dropped:,} rows were dropped).\n"
                "Fix: check that its file is the right one, and not empty."
            )
    for name, source in sources.items():
        if source.fingerprint() != fingerprints[name]:
            raise _changed(name)

    preprocessor.save(writer.files)
    tokenizer = preprocessor.tokenizer
    metadata: dict[str, Any] = {
        "layout_version": LAYOUT_VERSION,
        **READING,
        "task": task.to_json(),
        "labels": list(preprocessor.labels),
        "splits": {name: split.finish() for name, split in splits.items()},
        "split_order": list(splits),
        # Batching reads these, so that it needs no tokenizer.
        "padding": {
            "pretrained": tokenizer.pretrained,
            "side": tokenizer.padding_side,
            "pad_id": tokenizer.pad_id,
            "pad_type_id": tokenizer.pad_type_id,
            "target_pad_id": preprocessor.target_tokenizer.pad_id,
            "max_length": spec.max_length,
            "max_pair_length": spec.max_pair_length or spec.max_length,
            "max_target_length": spec.max_target_length or spec.max_length,
        },
    }
    writer.metadata.update(metadata)


def too_long_error(example: Example, spec: DataSpec) -> DataError:
    limits = {name: getattr(spec, name) for name in ("max_length", "max_pair_length", "max_target_length")}
    given = ", ".join(f"{name}={limit}" for name, limit in limits.items() if limit)
    return DataError(
        f"{example.file}:{example.line}: this example has more tokens than fit ({given}).\n"
        "Fix: pass truncation_strategy=True to cut such rows, or raise the limit or the last bucket."
    )


def _changed(name: str) -> DataError:
    return DataError(
        f"The {name} data changed while it was being read, so nothing was cached.\n"
        "Fix: wait until it is completely written, then run again. A generator must repeat its rows."
    )


def _routed(
    source: Source,
    spec: DataSpec,
    splits: Mapping[str, _SplitWriter],
    name: str,
    held: NDArray[np.bool_] | None,
) -> Iterator[tuple[_SplitWriter, list[Example]]]:
    """Pair each chunk of examples with the split it goes to."""
    seen = 0
    for examples, dropped, files, notes in chunks_of(source, spec):
        splits[name].note(notes)
        for file in files:
            splits[name].files.setdefault(file, len(splits[name].files))
        splits[name].drop(dropped)
        start, seen = seen, seen + len(examples)
        if held is None:
            yield splits[name], examples
        else:
            yield splits[name], list(compress(examples, (~held[start:seen]).tolist()))
            yield splits["dev"], list(compress(examples, held[start:seen].tolist()))
    if held is not None and seen != len(held):
        raise _changed(name)


def _encode_all(parts: Iterator[tuple[_SplitWriter, list[Example]]], preprocessor: Preprocessor) -> None:
    if not preprocessor.tokenizer.parallel:
        for split, examples in parts:
            if examples:
                split.add(preprocessor.encode(examples))
        return
    pending: deque[tuple[Callable[[Encoded], None], Future[Encoded]]] = deque()
    with ThreadPoolExecutor(ENCODING_THREADS) as pool:
        for split, examples in parts:
            if examples:
                pending.append((split.add, pool.submit(preprocessor.encode, examples)))
            if len(pending) > ENCODING_THREADS:
                store, result = pending.popleft()
                store(result.result())
        for store, result in pending:
            store(result.result())
