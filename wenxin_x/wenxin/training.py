"""`train`, and `upgrade_model` for what the first release saved."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from wenxin_x._support.checksums import record_checksums
from wenxin_x._support.suggest import unknown_name
from wenxin_x.errors import ConfigError
from wenxin_x.model_io.folder import SavedModel, write_description
from wenxin_x.reports.language import check_language
from wenxin_x.reports.tensorboard import require_tensorboard
from wenxin_x.running.run import run_job
from wenxin_x.runtime.team import launched_rank
from wenxin_x.training.additions import Additions, Callback, Loss, Metric
from wenxin_x.training.run_folder import Run, check_available
from wenxin_x.wenxin.check_config import Overrides, check_config
from wenxin_x.wenxin.check_readers import ConfigSource, open_config
from wenxin_x.wenxin.design import Design
from wenxin_x.wenxin.job import network_config, translate
from wenxin_x.wenxin.preprocessing import ReaderTokenizer
from wenxin_x.wenxin.registry import load_plugins
from wenxin_x.wenxin.sweeps import is_sweep, train_sweep

_PathLike = str | os.PathLike[str]


def train(
    param_path: ConfigSource,
    *,
    plugins: Iterable[_PathLike] = (),
    callbacks: Sequence[Callback] = (),
    loss: Loss | None = None,
    metrics: Mapping[str, Metric] | None = None,
    **options: Any,
) -> Run:
    """Train as a Wenxin config says. `options` override it, and `plugins` are files that register classes.

    With `k_fold` or a grid, the result's `metrics` hold the `runs`, each of the `settings`, and the `best`.
    """
    known = [field.name for field in fields(Overrides)]
    for name in options.keys() - known:
        raise unknown_name("option for a Wenxin config", name, known)
    if options.get("output") is not None:
        options["output"] = os.fspath(options["output"])
    overrides = Overrides(**{name: value for name, value in options.items() if value is not None})
    additions = Additions.given(callbacks, loss, metrics)
    check_language(overrides.report_language)
    if overrides.tensorboard:
        require_tensorboard()
    load_plugins(plugins)
    if not (isinstance(param_path, Mapping) or Path(param_path).expanduser().is_file()):
        param_path = open_config(param_path)[0]  # a pipe can be read only once
    if is_sweep(param_path, overrides):
        return train_sweep(param_path, overrides, partial(_train_once, additions=additions))
    return _train_once(param_path, overrides, additions)


def _train_once(source: ConfigSource, overrides: Overrides, additions: Additions) -> Run:
    job = translate(source, overrides)
    additions.check_names(job.data.task.metrics)
    if overrides.resume and launched_rank() == 0:
        check_available(job.config.output, resume=True)
    return run_job(replace(job, additions=additions))


def upgrade_model(model: _PathLike, param_path: ConfigSource, *, plugins: Iterable[_PathLike] = ()) -> None:
    """Add the readers and vocabularies of its training config to a step's folder that lacks them."""
    load_plugins(plugins)
    folder, config = Path(model).expanduser(), check_config(param_path, Overrides(device="cpu"))
    design = Design.load(folder)
    if (design.type, design.vocabularies) != (config.design.type, config.design.vocabularies):
        raise ConfigError(
            f"{folder} was trained with another model or vocabulary than this config names.\n"
            "Fix: give the config that it was trained with."
        )
    readers = ReaderTokenizer(design, config.sections, config.options.encoding)
    saved = SavedModel(
        network=network_config(design),
        task=readers.task(),
        preprocessor=readers.preprocessor(),
        weights={},
        paired=len(readers.texts) > 1,
    )
    write_description(folder, saved)
    record_checksums(folder)
