"""K-fold and grid search: one config as many runs, in the folders of Wenxin's run_with_preprocess.py."""

import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, TypeAlias

from wenxin_x.data.formats.text import file_digest
from wenxin_x.data.tokenizers.base import digest_of
from wenxin_x.errors import ConfigError
from wenxin_x.improve.own_files import own_files
from wenxin_x.improve.sweep import STATE_FILE, open_sweep
from wenxin_x.improve.trials import Trial
from wenxin_x.training.run_folder import Run
from wenxin_x.wenxin.check_config import REPLACED_KEYS, TRAIN_CONFIG, CheckedConfig, Overrides, check_config
from wenxin_x.wenxin.check_readers import ConfigSource, open_config, subsection
from wenxin_x.wenxin.config_notes import ConfigNotes
from wenxin_x.wenxin.entry import names_a_file
from wenxin_x.wenxin.folds import Folds, KFoldConfig
from wenxin_x.wenxin.schema import BatchConfig, Optimization

logger = logging.getLogger("wenxin_x")

Raw: TypeAlias = dict[str, Any]
Point: TypeAlias = Mapping[str, Any]  # a value for each axis, by its path in the config

_GRID_SECTIONS = ("model.optimization", TRAIN_CONFIG)
_K_FOLD = "dataset_reader.k_fold"
_CONFIGS, _LOGS, _RECORD = Path("json_tmp"), Path("log"), Path(".wenxin-x-files.json")
# The options that decide a run's scores. A resumed sweep may change the others.
_DECIDING = ("encoding", "epochs", "max_steps", "batch_size", "learning_rate", "dropout", "seed", "precision")
_WEIGHTS_KEYS = ("params_path", "load_parameters", "load_checkpoint")  # these may name a folder


def _at(raw: Raw, path: str) -> Raw:
    return subsection(raw, *path.split("."))


def _axes(raw: Raw) -> dict[str, list[Any]]:
    keys = ((f"{path}.{key}", value) for path in _GRID_SECTIONS for key, value in _at(raw, path).items())
    return {path: values for path, values in keys if isinstance(values, list)}


def _named_files(value: Any, key: str = "") -> Iterator[str]:
    """Yield the vocabularies, weights and other files that a config names, but not its data."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _named_files(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _named_files(item, key)
    elif value and (key in _WEIGHTS_KEYS or (key != "data_path" and names_a_file(value))):
        yield str(value)


def _output(raw: Raw, overrides: Overrides) -> str:
    return str(overrides.output or _at(raw, "trainer").get("output_path") or "./output")


def is_sweep(source: ConfigSource, overrides: Overrides) -> bool:
    """A list under a key that nothing reads, such as `betas`, does not make one by itself."""
    raw = open_config(source)[0]
    folder = Path(_output(raw, overrides)).expanduser()
    # Earlier releases ignored k_fold, and their one run may be unfinished.
    single = overrides.resume and (folder / "run.json").is_file() and not (folder / STATE_FILE).exists()
    read = {*Optimization.model_fields, *BatchConfig.model_fields}
    grid = any(path.rpartition(".")[2] in read for path in _axes(raw))
    return "trainer" in raw and bool(grid or (_at(raw, "dataset_reader").get("k_fold") and not single))


class _Plan:
    """Every run's config. All that can be refused is, before anything is written."""

    def __init__(self, source: ConfigSource, overrides: Overrides) -> None:
        self._raw, notes = open_config(source)
        self._origin = "The config" if isinstance(source, Mapping) else os.fspath(source)
        self.overrides = replace(overrides, output=None, resume=False)
        self.output = _output(self._raw, overrides)
        self.k_fold, self.points = self._read_k_fold(notes), self._read_grid(notes)
        notes.raise_faults()
        # Wenxin leaves is_eval_dev alone, but only dev scores may choose a winner.
        dev_path = _at(self._raw, "dataset_reader.dev_reader.config").get("data_path")
        self._scores_dev = bool(self.k_fold or (dev_path and Path(str(dev_path)).exists()))
        self.checked = self._check()
        self.folds = Folds(self.k_fold, self.checked.readers) if self.k_fold else None
        self._known_digests: dict[str, list[str]] = {}

    def _read_k_fold(self, notes: ConfigNotes) -> KFoldConfig | None:
        readers = _at(self._raw, "dataset_reader")
        if not (given := readers.pop("k_fold", None)):
            return None
        if "dev_reader" not in readers:
            notes.fault("dataset_reader.dev_reader", "k_fold needs this reader, to score the held-out fold")
        if f"{TRAIN_CONFIG}.data_path" in _axes(self._raw):
            notes.fault(f"{TRAIN_CONFIG}.data_path", "k_fold replaces it, so it cannot be a list")
        return notes.parse(KFoldConfig, given, _K_FOLD)

    def _read_grid(self, notes: ConfigNotes) -> list[Point]:
        axes = _axes(self._raw)
        for path in (path for path, values in axes.items() if not values):
            notes.fault(path, "this list is empty; give the values to try")
        for option, path in REPLACED_KEYS.items():
            if axes.get(path) and getattr(self.overrides, option) is not None:
                logger.info("%s is overridden by an option, so its values are not tried.", path)
                section, _, key = path.rpartition(".")
                _at(self._raw, section)[key] = axes.pop(path)[0]
        return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]

    def _check(self) -> CheckedConfig:
        """A fault of some settings only fails their runs, and a fault of all is refused here."""
        whole = dict.fromkeys(("train", "dev"), Path(self.k_fold.data_path)) if self.k_fold else {}
        faults = []
        for point in self.points:
            try:
                return check_config(self.scored(self.config(0, point, whole)), self.overrides)
            except ConfigError as error:
                faults.append(str(error))
        raise ConfigError(faults[0].replace("The config", self._origin, 1))

    def config(self, number: int, point: Point, data_paths: Mapping[str, Path]) -> Raw:
        raw = deepcopy(self._raw)
        for path, value in point.items():
            section, _, key = path.rpartition(".")
            _at(raw, section)[key] = value
        for split, data_path in data_paths.items():
            _at(raw, f"dataset_reader.{split}_reader.config")["data_path"] = str(data_path)
        if data_paths:
            _at(raw, "dataset_reader.dev_reader.config").update(shuffle=False, epoch=1)
        trainer = _at(raw, "trainer")
        trainer["output_path"] = f"{self.output}_{number}"
        if isinstance(test_save := trainer.get("test_save"), str) and test_save:
            trainer["test_save"] = f"{test_save.split(',')[0]}_{number}"
        return raw

    def scored(self, raw: Raw) -> Raw:
        return raw | {"trainer": _at(raw, "trainer") | {"is_eval_dev": 1}} if self._scores_dev else raw

    def trials(self) -> list[Trial]:
        """Folds vary slowest."""
        pairs = product(self.k_fold.used if self.k_fold else [None], self.points)
        return [
            Trial(
                number=number,
                path=str(Path(f"{self.output}_{number}").expanduser()),
                settings={path.rpartition(".")[2]: value for path, value in point.items()},
                fold=fold,
                recipe=self._recipe(self.config(number, point, {})),
            )
            for number, (fold, point) in enumerate(pairs)
        ]

    def _recipe(self, raw: Raw) -> dict[str, str]:
        _at(raw, "trainer").pop("output_path")
        _at(raw, "trainer").pop("test_save", None)
        recipe: Raw = {
            f"the section {name}": raw.get(name) for name in ("dataset_reader", "model", "trainer")
        }
        recipe["num_fold"] = self.k_fold and self.k_fold.num_fold
        for option in _DECIDING:
            recipe[f"--{option.replace('_', '-')}"] = getattr(self.overrides, option)
        for name in self.checked.readers:
            own = _at(raw, f"dataset_reader.{name}.config").get("data_path")
            cut = self.k_fold.data_path if self.k_fold and name != "test_reader" else None
            recipe[f"the data of {name}"] = self._digests(cut or str(own))
        recipe |= {f"the content of {path}": self._digests(path) for path in _named_files(raw)}
        return {name: digest_of(value)[:16] for name, value in recipe.items() if value is not None}

    def _digests(self, name: str) -> list[str]:
        if name not in self._known_digests:
            path = Path(name)
            files = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
            self._known_digests[name] = [file_digest(file) for file in files if file.is_file()]
        return self._known_digests[name]


def train_sweep(source: ConfigSource, overrides: Overrides, train: Callable[[Raw, Overrides], Run]) -> Run:
    """Return the folder that holds sweep.json, with the summary as its metrics."""
    plan = _Plan(source, overrides)
    folder = Path(plan.output).expanduser()
    if "dev_reader" not in plan.checked.readers:
        logger.warning("Warning: there is no dev data, so no winner can be named. Add dev_reader or k_fold.")
    with own_files(_RECORD) as files, open_sweep(folder, plan.trials(), resume=overrides.resume) as sweep:
        folds = plan.folds
        data_paths = {fold: folds.write(fold, files) for fold in folds.config.used} if folds else {}

        def execute(trial: Trial, resume: bool) -> Run:
            point = plan.points[trial.number % len(plan.points)]
            raw = plan.config(trial.number, point, {} if trial.fold is None else data_paths[trial.fold])
            text = json.dumps(raw, ensure_ascii=False, indent=4, default=str)
            files.write(_CONFIGS / f"tmp_{trial.number}.json", [text])
            with _logged_to(files.log(_LOGS / f"trainer.log.{trial.number}")):
                return train(plan.scored(raw), replace(plan.overrides, resume=resume))

        return Run(folder, sweep.run(execute))


@contextmanager
def _logged_to(path: Path) -> Iterator[None]:
    handler, level = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace"), logger.level
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger.addHandler(handler)
    logger.setLevel(min(logger.getEffectiveLevel(), logging.INFO))
    try:
        yield
    except Exception as error:
        # Only the file gets the traceback; the sweep tells the user the cause.
        details = type(error), error, error.__traceback__
        handler.handle(logger.makeRecord(logger.name, logging.ERROR, "", 0, "The run failed.", (), details))
        raise
    finally:
        logger.setLevel(level)
        logger.removeHandler(handler)
        handler.close()
