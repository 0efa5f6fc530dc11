"""`wenxin-x check`: what in prepared data would cost accuracy or flatter a score. One pass, in chunks."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wenxin_x.data.duplicates import Fingerprints
from wenxin_x.data.encoders.labels import labels_of
from wenxin_x.data.examples import Example
from wenxin_x.data.misreads import misread_signs
from wenxin_x.data.prepared import PreparedData, PreparedSplit
from wenxin_x.data.preprocessor import truncated_examples
from wenxin_x.data.rows import Encoded
from wenxin_x.data.task import FAMILIES
from wenxin_x.data.understanding import understanding
from wenxin_x.data.unwritable import unwritable_examples

PLACES_SHOWN = 3
FINDINGS = {
    "dropped": "dropped rows",
    "truncated": "examples that lost tokens to truncation",
    "duplicates": "examples that repeat an earlier input",
    "conflicting_labels": "inputs with more than one target",
    "overlap_with_train": "examples that are also in train",
    "unwritable_targets": "targets that the tokenizer cannot write",
    "unknown_labels": "annotations of a type that train lacks",
}
SHARES_OF_EXAMPLES = ("truncated", "duplicates", "overlap_with_train", "unwritable_targets")


def audit(prepared: PreparedData) -> dict[str, Any]:
    """Return figures for each split, the findings with their first few places, and signs of a misread."""
    prepared.entry.verify()
    splits: dict[str, Any] = {}
    findings = []
    train_inputs = None
    for name, split in prepared.splits.items():  # train comes first
        tally = _Tally(prepared, split)
        inputs = tally.read(train_inputs)
        train_inputs = inputs if name == "train" else train_inputs
        splits[name] = tally.figures() | understanding(prepared, split)
        own = FAMILIES[prepared.task.family].findings_in(prepared.task, name)
        findings += [
            {
                "split": name,
                "kind": kind,
                "what": what,
                "count": tally.counts[kind],
                "places": tally.places[kind],
            }
            for kind, what in {**FINDINGS, **own}.items()
            if tally.counts.get(kind)
        ]
    return {
        "key": prepared.entry.key,
        "splits": splits,
        "findings": findings,
        "warnings": misread_signs(prepared),
    }


class _Tally:
    def __init__(self, prepared: PreparedData, split: PreparedSplit) -> None:
        self._split, self._unwritable = split, unwritable_examples(prepared, split)
        self._rules = FAMILIES[prepared.task.family]
        self._preprocessor = prepared.preprocessor
        self._labels = Counter(dict.fromkeys(prepared.labels if split.labelled else (), 0))
        self._lengths: Counter[int] = Counter()
        self._tokens = self._unknown_tokens = 0
        self.counts = {"examples": split.num_examples, "rows": split.num_rows, "dropped": split.info.dropped}
        dropped = islice(split.dropped(), PLACES_SHOWN)
        self.places = {"dropped": [f"{row.file}:{row.line}: {row.reason}" for row in dropped]}

    def read(self, train_inputs: NDArray[np.int64] | None) -> NDArray[np.int64]:
        """Count everything, and return the split's sorted input hashes."""
        fingerprints = Fingerprints(self._split.num_examples, self._rules.target_key)
        for encoded in self._split.chunks():
            fingerprints.add(encoded.examples)
            self._count_tokens(encoded)
            if self._split.labelled:
                self._count_targets(encoded)
        duplicates, conflicts = fingerprints.repeats()
        self._note_numbers("duplicates", duplicates)
        if self._split.labelled and not self._rules.writes_text:  # a source may have many good targets
            self._note_numbers("conflicting_labels", conflicts)
        if self._unwritable is not None:
            self._note_numbers("unwritable_targets", self._unwritable)
        if train_inputs is not None:
            self._note_numbers("overlap_with_train", fingerprints.among(train_inputs))
        return fingerprints.sorted_inputs()

    def _note(self, kind: str, examples: list[Example], count: int | None = None) -> None:
        self.counts[kind] = self.counts.get(kind, 0) + (len(examples) if count is None else count)
        places = self.places.setdefault(kind, [])
        for example in examples[: PLACES_SHOWN - len(places)]:
            named = "" if example.id is None else f" (id {example.id})"
            places.append(f"{example.file}:{example.line}{named}")

    def _note_numbers(self, kind: str, numbers: NDArray[Any]) -> None:
        shown = [self._split.examples(int(number), 1)[0] for number in numbers[:PLACES_SHOWN]]
        self._note(kind, shown, len(numbers))

    def _count_tokens(self, encoded: Encoded) -> None:
        examples, rows = encoded
        preprocessor = self._preprocessor
        self._note("truncated", [examples[number] for number in truncated_examples(rows)])
        # A windowed example's length is its last window's, plus a step for each window before that.
        windows = np.bincount(rows["example"])
        step = preprocessor.step if self._rules.windowed else 0
        lengths = rows["input_length"][np.cumsum(windows) - 1] + (windows - 1) * step
        if apart := not self._rules.windowed and len(windows) < len(rows["example"]):  # a row for each text
            lengths = np.maximum.reduceat(rows["input_length"], np.cumsum(windows) - windows)
        self._lengths.update(lengths.tolist())

        tokenizer = preprocessor.tokenizer
        joined = examples[0].text_pair is not None and not (preprocessor.separate_pair or apart)
        specials = (tokenizer.pair if joined else tokenizer.single).size
        for column in rows.keys() & {"input_ids", "pair_ids", "negative_ids"}:
            self._tokens += len(rows[column].values) - specials * len(rows[column])
            self._unknown_tokens += int(np.count_nonzero(rows[column].values == tokenizer.unk_id))

    def _count_targets(self, encoded: Encoded) -> None:
        examples = encoded.examples
        if self._labels:
            self._labels.update(chain.from_iterable(map(labels_of, examples)))
        for example in examples if self._rules.labels_parts else ():
            if unknown := sum(label not in self._preprocessor.label_ids for label in labels_of(example)):
                self._note("unknown_labels", [example], unknown)
        for kind, concerned, count in self._rules.audit(encoded):
            self._note(kind, concerned, count)

    def figures(self) -> dict[str, Any]:
        return {
            **self.counts,
            "truncated_share": self.counts["truncated"] / self.counts["examples"],
            "unknown_token_rate": self._unknown_tokens / max(self._tokens, 1),
            "labels": dict(self._labels),
            "lengths": _describe_lengths(self._lengths),
            "notes": self._split.info.notes,
        }


def _describe_lengths(counts: Counter[int]) -> dict[str, Any]:
    lengths = sorted(counts)
    running = np.cumsum([counts[length] for length in lengths])

    def quantile(share: float) -> int:
        return lengths[int(np.searchsorted(running, share * running[-1]))]

    return {
        "min": lengths[0],
        "median": quantile(0.5),
        "p95": quantile(0.95),
        "p99": quantile(0.99),
        "max": lengths[-1],
        "histogram": [
            {"from": low, "to": high, "count": sum(counts[n] for n in lengths if low <= n <= high)}
            for low, high in _bands(lengths[0], lengths[-1])
        ],
    }


def _bands(shortest: int, longest: int) -> Iterable[tuple[int, int]]:
    """Bands end at powers of two, which are the lengths that people choose between."""
    edges = [0, *(1 << power for power in range(3, 32))]
    return [(low + 1, high) for low, high in pairwise(edges) if high >= shortest and low < longest]
