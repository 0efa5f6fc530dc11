"""`wenxin_x.suspects`."""

import copy
import inspect
import logging
import os
import shutil
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from wenxin_x._support.files import check_output, new_output
from wenxin_x._support.suggest import unknown_name
from wenxin_x.architectures.base import preset_named
from wenxin_x.data.arguments import check_count
from wenxin_x.data.encoders.labels import labels_of
from wenxin_x.data.examples import Example
from wenxin_x.data.folds import assign_folds
from wenxin_x.data.language import SMALL_ENGLISH_SENTENCE_MODEL
from wenxin_x.data.prepared import PreparedData
from wenxin_x.data.relabelling.matching import Decision
from wenxin_x.data.rules import DataRules
from wenxin_x.dataset.base import Dataset, refuse_unknown
from wenxin_x.dataset.checks import require_plain_labels
from wenxin_x.dataset.few_shot import for_few_shot, sentence_model_for
from wenxin_x.dataset.given import as_dataset
from wenxin_x.errors import ConfigError, DataError, WenxinXWarning
from wenxin_x.improve.series import checked_folder
from wenxin_x.improve.suspects.chances import fine_tuned_chances, vectors_of
from wenxin_x.improve.suspects.heads import out_of_fold_chances
from wenxin_x.improve.suspects.output import Listing, Suspect, earlier_decisions
from wenxin_x.improve.suspects.ranking import Verdict, confused_pairs, given_labels, verdicts
from wenxin_x.improve.suspects.terms import term_weights
from wenxin_x.inference.loading import load
from wenxin_x.inference.writers import choose_format
from wenxin_x.model_io.folder import find_model_folder
from wenxin_x.running.api import plan_job

logger = logging.getLogger("wenxin_x")

_FORMATS = ("jsonl", "csv", "tsv", "xlsx")
_FOR_VECTORS = ("precision", "batch_size")  # those of train's keywords that `load` takes too
_FOLDS_OF_HEADS, _FOLDS_OF_RUNS = 10, 5
_MOST_CHANCES = 100_000_000
_LEAST_AGREEMENT = 0.5  # below it, the list is mostly the model's own mistakes
_LEAST_GAIN = 0.1  # the share of the commonest label's mistakes that a useful model mends


def suspects(
    data: Any = None,
    *,
    task: str | None = None,
    model: str | os.PathLike[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    format: str | None = None,
    overwrite: bool = False,
    top: int | None = None,
    folds: int | None = None,
    seed: int = 42,
    fine_tune: bool = False,
    resume: bool = False,
    backend: str = "paddle",
    device: str = "auto",
    **options: Any,
) -> dict[str, Any]:
    """Rank the training rows whose label is probably wrong. docs/suspects.md describes the result.

    `data`, `task` and `options` are as in `train`, whose settings apply with `fine_tune`. The rows listed are
    those for which another label is suggested, or else the `top` most suspect.
    """
    check_count("seed", seed, least=0)
    if top is not None:
        check_count("top", top)
    model = None if model is None else os.fspath(model)
    options = {name: value for name, value in options.items() if value is not None}
    settings = {name: options.pop(name) for name in inspect.signature(plan_job).parameters if name in options}
    refuse_unknown(options, suspects, plan_job)
    if preset_named(model) and not fine_tune:
        logger.info("%s has no pretrained vectors, so it is trained on each fold.", model)
        fine_tune = True
    if folds is None:
        folds = _FOLDS_OF_RUNS if fine_tune else _FOLDS_OF_HEADS
    check_count("folds", folds, least=2)
    if not fine_tune and (unused := [name for name in settings if name not in _FOR_VECTORS]):
        option = f"--{unused[0].replace('_', '-')}"
        raise ConfigError(
            f"{option} is for training a model on each fold.\nFix: add --fine-tune, or leave it out."
        )
    if target := None if output is None else Path(output).expanduser():
        format = choose_format(target, format)
        if format not in _FORMATS:
            raise unknown_name("format of suspects", format, _FORMATS)

    dataset, model = _opened(data, task, model, options, fine_tune, bool(settings.get("few_shot")))
    rules, in_file = dataset._options.rules, _training_examples(dataset)
    if target:
        for source in _input_files(dataset):
            check_output(source, target, overwrite=True)
        check_output(Path(os.devnull), target, overwrite=overwrite)
    folder = checked_folder(f"{target}.folds" if target else None, resume=resume) if fine_tune else None
    prepared = dataset._prepare()
    examples = _checked_examples(prepared, rules)
    given = given_labels(examples, prepared.labels, rules)
    running = {"backend": backend, "device": device, **settings}
    if model and find_model_folder(Path(model).expanduser()):
        doubt = f"If {model} was trained on these rows, it has learnt their wrong labels, and will miss them."
        warnings.warn(doubt, WenxinXWarning, stacklevel=2)

    with ExitStack() as cleanup:
        if fine_tune:
            folder = folder or Path(cleanup.enter_context(TemporaryDirectory()))
            running |= {"model": model, "seed": seed}
            chances, model = fine_tuned_chances(
                prepared, examples, folder, running, folds=folds, resume=resume
            )
        else:
            assigned = assign_folds(examples, rules, folds, seed)
            vectors = vectors_of(examples, rules, load(str(model), **running))
            logger.info("Fitting light heads on %d folds.", folds)
            if rules.has_words:
                assigned = assigned.repeat([len(labels_of(each)) for each in examples])
            terms, exclusive = term_weights(examples, rules), rules.one_label or rules.has_words
            chances = out_of_fold_chances(vectors, terms, given, assigned, exclusive=exclusive)

    found = verdicts(examples, prepared.labels, rules, given, chances)
    decided = dataset._corrections.decisions if dataset._corrections else {}
    ranked = _ranked(found, examples, in_file, decided.get("train", {}), rules, top)
    names_files = len({each.file for each in in_file}) > 1
    listing = Listing(
        rules, prepared.labels, paired=examples[0].text_pair is not None, names_files=names_files
    )
    earlier = earlier_decisions(decided)
    if target:
        with new_output(target, overwrite=overwrite) as partial:
            listing.write(partial, str(format), [*ranked, *earlier])
        if folder:
            shutil.rmtree(folder)
    return {
        "model": model,
        "examples": len(examples),
        "agreement": _agreement(found, rules, fine_tune),
        "reviewed": len(earlier),
        "confused": confused_pairs(found, rules),
        "suspects": list(map(listing.record, ranked)),
    }


def _opened(
    data: Any,
    task: str | None,
    model: str | None,
    options: Mapping[str, Any],
    fine_tune: bool,
    few_shot: bool,
) -> tuple[Dataset, str | None]:
    """Return the data set, with no dev split held out of it, and the model."""
    dataset = as_dataset(data, task, model, options)
    if not isinstance(dataset, Dataset):
        raise ConfigError("suspects needs the files' own rows.\nFix: pass the data set, and not its batches.")
    require_plain_labels("suspects", dataset._options.rules)
    dataset, is_own_object = copy.copy(dataset), dataset is data
    if few_shot:
        opened, model = for_few_shot(dataset, model, None if is_own_object else options)
        assert isinstance(opened, Dataset)
        dataset = opened
    elif not fine_tune and model is None:
        model = sentence_model_for(dataset, "sentence", SMALL_ENGLISH_SENTENCE_MODEL)
        if not is_own_object:
            dataset._settings = replace(dataset._settings, tokenizer=options.get("tokenizer", model))
    dataset._settings = replace(dataset._settings, dev_fraction=0)
    return dataset, model


def _training_examples(dataset: Dataset) -> list[Example]:
    sources = dataset._sources()
    if "train" not in sources:
        raise DataError(
            f"This data has no train split, only {', '.join(sources)}.\nFix: give --data the file to check."
        )
    return [each for each in sources["train"] if isinstance(each, Example)]


def _input_files(dataset: Dataset) -> set[Path]:
    files = {row.file for source in dataset._sources().values() for row in source}
    return set(map(Path, filter(None, [*files, dataset._corrections_file])))


def _checked_examples(data: PreparedData, rules: DataRules) -> list[Example]:
    split = data.splits["train"]
    if not split.labelled or len(data.labels) < 1 + (rules.one_label or rules.has_words):
        raise DataError(
            f"train has {len(data.labels) * split.labelled} different labels, so none can be checked.\n"
            "Fix: check that --label names the right column."
        )
    examples = list(split.all_examples())
    if (rows := sum(len(each.words or "-") for each in examples)) * len(data.labels) > _MOST_CHANCES:
        raise DataError(
            f"{rows:,} rows or words with {len(data.labels):,} labels are too many to hold in memory.\n"
            "Fix: check a part of the data at a time."
        )
    return examples


def _ranked(
    found: Sequence[Verdict],
    examples: Sequence[Example],
    in_file: Sequence[Example],
    decided: Mapping[int, Decision],
    rules: DataRules,
    top: int | None,
) -> list[Suspect]:
    """A row that a person has decided on is not put to them again."""
    listed = []
    for (given, suggested, chance), row in zip(found, _rows(examples, in_file, decided), strict=True):
        if row not in decided and (top or suggested != given):
            if rules.has_words:  # the file's own spelling of a tag is not disputed
                tags = zip(labels_of(in_file[row]), given, suggested, strict=True)
                suggested = tuple(spelt if old == new else new for spelt, old, new in tags)
            listed.append((chance, row, suggested))
    return [
        Suspect(row, in_file[row], suggested, round(1 - chance, 6))
        for chance, row, suggested in sorted(listed)[:top]
    ]


def _rows(
    examples: Sequence[Example], in_file: Sequence[Example], decided: Mapping[int, Decision]
) -> Iterator[int]:
    """Yield each example's number in the file, where those that were dropped count too."""
    rest = (row for row in range(len(in_file)) if row not in decided or decided[row].target is not None)
    for each in examples:
        row = next(
            (at for at in rest if (in_file[at].line, in_file[at].text) == (each.line, each.text)), None
        )
        if row is None:
            raise DataError(f"{each.file} changed while it was being read.\nFix: run the command again.")
        yield row


def _agreement(found: Sequence[Verdict], rules: DataRules, fine_tune: bool) -> float:
    rows: list[tuple[object, object]] = [(each.given, each.suggested) for each in found]
    words = (pair for each in found for pair in zip(each.given, each.suggested, strict=True))
    answers = list(words) if rules.has_words else rows
    share = _share_alike(answers)
    commonest = max(Counter(given for given, _ in answers).values()) / len(answers)
    # A whole set of labels is hard to get right, and O is hard to beat, so there any gain will do.
    gain = _LEAST_GAIN if rules.one_label else 0
    if share < _LEAST_AGREEMENT or (share < 1 and share <= commonest + gain * (1 - commonest)):
        advice = "more --epochs, or a larger --model" if fine_tune else "--fine-tune, or another --model"
        warnings.warn(
            f"The model agrees with {share:.0%} of the labels, and always answering the commonest would with "
            f"{commonest:.0%}. So this ranking says little. Try {advice}.",
            WenxinXWarning,
            stacklevel=3,
        )
    return _share_alike(rows)


def _share_alike(pairs: Sequence[tuple[object, object]]) -> float:
    return sum(given == suggested for given, suggested in pairs) / len(pairs)
