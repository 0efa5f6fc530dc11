"""Finds or builds a data set's cache entry, then tells the user what became of the rows."""

import logging
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice

from wenxin_x.data.build import build_entry, too_long_error
from wenxin_x.data.corrections import find_or_build, mark_corrected
from wenxin_x.data.examples import Source
from wenxin_x.data.misreads import check_declared, check_stored
from wenxin_x.data.prepared import PreparedData, PreparedSplit
from wenxin_x.data.screening import ROWS_SHOWN, bad_rows_error
from wenxin_x.data.spec import DataSpec
from wenxin_x.data.spellings import Spellings, count_labels
from wenxin_x.data.survey import chunks_of
from wenxin_x.data.task import FAMILIES, TaskInfo
from wenxin_x.data.tokenizers import Tokenizer
from wenxin_x.data.understanding import find_layouts, report_examples
from wenxin_x.data.unwritable import check_targets
from wenxin_x.errors import WenxinXWarning

logger = logging.getLogger("wenxin_x")


def prepare(
    sources: Mapping[str, Source],
    spec: DataSpec,
    task: TaskInfo,
    *,
    origin: str,
    official_sizes: Mapping[str, int],
) -> PreparedData:
    """A hit raises and reports all that a build would: nothing depends on what was cached before."""
    check_declared(spec.labels)
    layouts = find_layouts(sources)
    fingerprints = {name: source.fingerprint() for name, source in sources.items()}
    entry, hit = find_or_build(
        task.name,
        spec.recipe(fingerprints),
        lambda writer: build_entry(writer, sources, spec, task, fingerprints),
        lambda: _read_through(sources, spec),
        origin,
    )
    prepared = PreparedData(
        entry,
        hit=hit,
        task=task,
        tokenizer=spec.tokenizer if isinstance(spec.tokenizer, Tokenizer) else None,
        find_files=lambda name, stored: _current_files(sources[name], stored),
    )
    for split in prepared.splits.values():
        if split.info.malformed and not spec.skip_bad_rows:
            raise bad_rows_error(list(islice((row for row in split.dropped() if not row.expected), 1000)))
        if split.info.first_truncated is not None and not spec.may_truncate:
            raise too_long_error(split.examples(split.info.first_truncated, 1)[0], spec)
    check_stored(prepared, spec)
    check_targets(prepared, allowed=spec.allow_unknown_targets)
    for split in prepared.splits.values():
        _report_rows(split, task)
    prepared.layouts = layouts
    report_examples(prepared, spec)
    _report_splits(prepared, spec, sources, official_sizes)
    return prepared


def _read_through(sources: Mapping[str, Source], spec: DataSpec) -> None:
    """Read every row as a build would, but tokenise none."""
    found: Counter[str] = Counter()
    for source in sources.values():
        for chunk in chunks_of(source, spec):
            if spec.rules.has_labels and spec.labels is None:
                found.update(count_labels(chunk.examples))
    if len(Spellings.commonest(found, tags=spec.rules.has_words).labels) < len(found):
        mark_corrected()


def _current_files(source: Source, stored: Sequence[str]) -> Sequence[str]:
    """The same bytes may have moved, or been renamed, since the entry was built."""
    files: dict[str, None] = {}
    for row in source:
        files[row.file] = None
        if len(files) == len(stored):
            return list(files)
    return stored


def _warn(message: str) -> None:
    warnings.warn(message, WenxinXWarning, stacklevel=2)


def _report_rows(split: PreparedSplit, task: TaskInfo) -> None:
    info = split.info
    if info.dropped:
        shown = [f"\n  {row.file}:{row.line}: {row.reason}" for row in islice(split.dropped(), ROWS_SHOWN)]
        rest = f"\n  and {info.dropped - len(shown):,} more" if info.dropped > len(shown) else ""
        message = f"{split.name}: {info.dropped:,} of the rows read were dropped:{''.join(shown)}{rest}"
        if info.malformed:
            _warn(message)
        else:
            logger.info("%s", message)
    for note, count in info.notes.items():
        logger.info("%s: %s: %s.", split.name, note, f"{count:,}")
    if info.truncated:
        what = FAMILIES[task.family].cut_note
        share = info.truncated / info.examples
        logger.info("%s", f"{split.name}: {info.truncated:,} of {info.examples:,} ({share:.1%}) {what}.")


def _unseen_dev(splits: Mapping[str, PreparedSplit], fraction: float, earlier: str) -> str:
    if "dev" not in splits:
        return (
            f"There is no dev file, and too few rows that {earlier} was not trained on to hold one out. "
            "Name one with --dev."
        )
    size = splits["dev"].num_examples
    small = 2 * size < fraction * (size + splits["train"].num_examples)
    return (
        f"There is no dev file, so {size:,} training examples that {earlier} was not trained on were held "
        f"out as dev. {'So few may not show what the model forgets. ' * small}Name a dev file with --dev, or "
        "keep them all in train with --dev-fraction 0."
    )


def _report_splits(
    prepared: PreparedData, spec: DataSpec, sources: Mapping[str, Source], official_sizes: Mapping[str, int]
) -> None:
    splits = prepared.splits
    if spec.holds_out_dev(sources):
        if spec.earlier and len(spec.earlier.rows.trained):
            _warn(_unseen_dev(splits, spec.dev_fraction, spec.earlier.name))
        elif "dev" in splits:
            manner = spec.rules.holdout().manner
            _warn(
                f"There is no dev file, so {splits['dev'].num_examples:,} training examples were held out as "
                f"dev ({manner}, split_seed={spec.split_seed}). Name a dev file with --dev, or keep them all "
                "in train with --dev-fraction 0."
            )
        else:
            _warn("There is no dev file, and train is too small to hold one out. Name one with --dev.")
    for name, official in official_sizes.items():
        parts = [split.info for split in splits.values() if split.info.source == name]
        read = sum(info.examples + info.dropped for info in parts)
        if parts and read != official:
            _warn(
                f"{prepared.task.name}: the {name} split has {read:,} rows, but the official one has "
                f"{official:,}. Scores will not be comparable with published ones."
            )
