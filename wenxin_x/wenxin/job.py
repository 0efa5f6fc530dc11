"""A checked config, translated into a job for the one training path."""

import logging
import math
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast
from uuid import uuid4

from wenxin_x.architectures.base import NetworkConfig
from wenxin_x.data.arguments import from_keywords
from wenxin_x.data.tokenizers.base import digest_of
from wenxin_x.errors import WenxinXWarning
from wenxin_x.families.base import family_named
from wenxin_x.graphs.training import with_static_forward
from wenxin_x.networks import Network
from wenxin_x.runtime.backend import AdamW, Backend, open_backend
from wenxin_x.runtime.precision import TrainingPrecision
from wenxin_x.runtime.team import Team, launched_rank, launched_workers
from wenxin_x.runtime.workers.joining import workers_to_launch
from wenxin_x.training.blueprint import Blueprint
from wenxin_x.training.job import RunOptions, TrainingJob
from wenxin_x.training.loop import LoopCallback
from wenxin_x.training.run_folder import RunFolder
from wenxin_x.training.settings import TrainSettings
from wenxin_x.wenxin.check_config import SCALING_KEYS, CheckedConfig, Overrides, check_config
from wenxin_x.wenxin.check_readers import ConfigSource
from wenxin_x.wenxin.design import NAME, Design
from wenxin_x.wenxin.earlier_runs import as_begun, reads_senta_keys
from wenxin_x.wenxin.field_embedding import starting_from, with_field_embedding
from wenxin_x.wenxin.judges import config_judges
from wenxin_x.wenxin.model import WenxinNetwork
from wenxin_x.wenxin.output import SENTA_KEYS, OutputFolder, StepFolders
from wenxin_x.wenxin.preprocessing import ReaderTokenizer
from wenxin_x.wenxin.registry import load_plugins, plugin_files
from wenxin_x.wenxin.schedule import ConfigSchedule
from wenxin_x.wenxin.senta.glue import hides_test_labels
from wenxin_x.wenxin.senta.scoring import METRIC_KEY
from wenxin_x.wenxin.splits import ReaderData
from wenxin_x.wenxin.starting import find_start, within_schedule

logger = logging.getLogger("wenxin_x")


def network_config(design: Design) -> NetworkConfig:
    head = design.heads[0]
    return NetworkConfig(body=design, head=head.kind, outputs=head.outputs, towers=len(design.texts) > 1)


@dataclass(frozen=True, kw_only=True)
class ConfigJob(TrainingJob):
    source: ConfigSource
    config: CheckedConfig
    backend: Backend

    @property
    def _static(self) -> bool:
        return not self.config.model.is_dygraph and self.options.backend == "paddle"

    @cached_property
    def schedule(self) -> ConfigSchedule:
        settings, reader, given = (
            self.settings,
            self.config.readers["train_reader"],
            self.config.model.optimization,
        )
        order = reader.batch_order(settings.batch_size, settings.seed)
        falling = settings.max_steps or order.decay_steps(settings.epochs)
        decay = given.warmup_steps or int(falling * given.warmup_proportion), falling
        noam = given.decay == "noam_decay"
        return ConfigSchedule(settings, order, decay if settings.schedule == "linear" else None, noam=noam)

    def optimizer(self) -> AdamW:
        if self.config.design.ernie:
            return AdamW(
                epsilon=self.config.model.optimization.epsilon, weight_decay=self.settings.weight_decay
            )
        return AdamW(weight_decay=0.0, clip_norm=math.inf)

    def training_network(self) -> Network:
        network = super().training_network()
        return with_static_forward(network) if self._static else network

    def folder(self, path: Path) -> RunFolder:
        return OutputFolder(path)

    def judges(self, best: dict[str, Any] | None = None) -> list[LoopCallback]:
        return config_judges(self, self.config, self.backend.device)

    def keepers(self, folder: RunFolder) -> list[LoopCallback]:
        trainer = self.config.trainer
        meta = {
            "framework_version": self.backend.version,
            "model_type": "",
            "pretrain_model_version": "",
            "pretrain_model_type": ",".join(each.name for each in trainer.pre_train_model),
            "job_type": trainer.extra_param.meta.get("job_type", "custom"),
            "net_type": self.config.design.type,
            "task_type": "train",
            "deploy_type": 4,
            "is_dynamic": int(not self._static),
        }
        return [StepFolders(cast(OutputFolder, folder), self.settings.save_every, self.model, meta)]

    def describe(self, backend: Backend, team: Team) -> dict[str, Any]:
        description: dict[str, Any] = super().describe(backend, team) | {
            "id": uuid4().hex,
            "keeps_last": True,
            SENTA_KEYS: reads_senta_keys(self.config),
            "readers": {name: reader.stored.key for name, reader in self.config.readers.items()},
        }
        config = self.config
        # Whatever else decides the steps, so that a resumed run notices a change.
        description["settings"] |= {
            "shuffle": config.readers["train_reader"].config.shuffle,
            "warmup_steps": config.model.optimization.warmup_steps,
            "epsilon": self.optimizer().epsilon,
            "network": digest_of(self.blueprint.config.to_json())[:12],
        }
        if config.model.optimization.decay == "noam_decay":
            description["settings"]["lr_scheduler"] = "noam_decay"
        return description

    def hand_over(self, folder: Path) -> tuple[Callable[..., TrainingJob], dict[str, Any]]:
        readers = self.config.readers.values()
        fields = [field for reader in readers for field in reader.fields.values()]
        parts = [
            *readers,
            *fields,
            *(field.tokenizer for field in fields if field.tokenizer),
            self.blueprint.network,
        ]
        return _received, {
            "source": dict(self.source) if isinstance(self.source, Mapping) else os.fspath(self.source),
            "plugins": plugin_files(map(type, parts)),
            "overrides": asdict(self.config.options),
        }


def _received(source: ConfigSource, plugins: Sequence[str], overrides: Mapping[str, Any]) -> TrainingJob:
    load_plugins(plugins)
    logging.disable(logging.INFO)  # the parent has said all that there is to say of the config
    try:
        with warnings.catch_warnings(action="ignore", category=WenxinXWarning):
            return translate(source, Overrides(**overrides))
    finally:
        logging.disable(logging.NOTSET)


def translate(source: ConfigSource, overrides: Overrides) -> ConfigJob:
    """All that can be refused is, before anything is written."""
    config, vectors = with_field_embedding(as_begun(check_config(source, overrides)))
    backend = open_backend(overrides.backend, config.device)
    workers = workers_to_launch(overrides.workers, backend) or launched_workers()
    precision = config.precision(backend.device)
    if launched_rank() == 0:
        config.notes.log_ignored()
    stored = {name.removesuffix("_reader"): reader.stored for name, reader in config.readers.items()}
    if hides_test_labels(config):
        logger.info("test_reader has no real labels, so it is predicted and not scored.")
        del stored["test"]
    network = family_named(NAME).network(network_config(config.design))
    start = find_start(config, cast(WenxinNetwork, network))
    if vectors:
        start = start._replace(weights=starting_from(vectors, network.params, config.seed))
    design = replace(start.design, frozen=start.frozen)
    network = family_named(NAME).network(network_config(design))
    entries = {split: rows.key for split, rows in stored.items()}
    data = ReaderData(ReaderTokenizer(design, config.sections, overrides.encoding, entries), stored)
    options = {**asdict(overrides), "output": str(config.output), "device": config.device, "progress": False}
    job = ConfigJob(
        data=data,
        settings=_settings(config, data.task.metrics, workers, precision),
        blueprint=Blueprint(network_config(design), network, start.weights, start.frozen),
        options=from_keywords(RunOptions, options),
        source=source,
        config=config,
        backend=backend,
    )
    if launched_rank() == 0:
        _warn_of_idle_steps(job)
    return replace(job, start_state=within_schedule(start, job.schedule.steps)) if start.state else job


def _warn_of_idle_steps(job: ConfigJob) -> None:
    """Wenxin's decay counts only whole batches, which matters with few rows or with many small files."""
    steps, idle = job.schedule.steps, job.schedule.idle_steps
    if idle >= max(steps / 5, 5):
        warnings.warn(
            f"The last {idle:,} of {steps:,} steps have the learning rate 0, because Wenxin's decay counts "
            "only whole batches. Use a smaller batch_size, or set the steps with --max-steps.",
            WenxinXWarning,
            stacklevel=3,
        )


def _settings(
    config: CheckedConfig, metrics: Sequence[str], workers: int, precision: TrainingPrecision
) -> TrainSettings:
    given, trainer, optimization = config.options, config.trainer, config.model.optimization
    batches, ernie = config.readers["train_reader"].config, config.design.ernie
    decays = bool(ernie and optimization.decay)
    main = next((name for name in metrics if name.endswith("f1")), metrics[0])
    return TrainSettings(
        model=config.design.type,
        metric=metrics[0] if METRIC_KEY in config.design.settings else main,
        epochs=given.epochs or batches.epoch,
        max_steps=given.max_steps,
        # Workers that all read the same batch take the step that one would.
        batch_size=given.batch_size or batches.batch_size * (workers if batches.need_data_distribute else 1),
        accumulate=given.accumulate,
        learning_rate=given.learning_rate or optimization.learning_rate,
        schedule="linear" if decays else "constant",
        warmup=optimization.warmup_proportion if decays and not optimization.warmup_steps else 0.0,
        weight_decay=optimization.weight_decay if ernie else 0.0,
        dropout=given.dropout,
        label_smoothing=config.design.settings.get("label_smooth", 0.0),
        seed=config.seed,
        eval_every=given.eval_every or trainer.eval_step,
        save_every=given.save_every or trainer.save_model_step,
        precision=precision,
        loss_scaling=optimization.model_dump(include=set(SCALING_KEYS)) if precision == "fp16" else None,
        recompute=given.recompute,
        shard=given.shard,
    )
