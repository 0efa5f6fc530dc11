"""`train`: a config's job, taken through the one training loop."""

import logging
import math
import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from wenxin_x._support.suggest import unknown_name
from wenxin_x.errors import ConfigError
from wenxin_x.graphs.training import with_static_forward
from wenxin_x.runtime.backend import AdamW, Backend, Execution, open_backend
from wenxin_x.runtime.interrupts import stop_requests
from wenxin_x.runtime.precision import LossScaling
from wenxin_x.runtime.team import Team
from wenxin_x.runtime.workers.joining import by_leader, join_team, workers_to_launch
from wenxin_x.runtime.workers.launching import launch
from wenxin_x.training.checkpoints import TrainingState
from wenxin_x.training.run_folder import Run, locked
from wenxin_x.training.start import open_session
from wenxin_x.training.stepper import Stepper
from wenxin_x.wenxin.check_config import SCALING_KEYS, CheckedConfig, Overrides, check_config
from wenxin_x.wenxin.check_readers import ConfigSource
from wenxin_x.wenxin.constants import FleetMode, InstanceName
from wenxin_x.wenxin.model import WenxinNetwork
from wenxin_x.wenxin.output import OutputFolder
from wenxin_x.wenxin.registry import find, load_plugins, plugin_files
from wenxin_x.wenxin.running import ModelRows, evaluate
from wenxin_x.wenxin.starting import find_start

logger = logging.getLogger("wenxin_x")


def train(param_path: ConfigSource, *, plugins: Iterable[str | os.PathLike[str]] = (), **options: Any) -> Run:
    """Train as a Wenxin config says. `options` override it, and `plugins` are files that register classes."""
    known = [field.name for field in fields(Overrides)]
    for name in options.keys() - known:
        raise unknown_name("option for a Wenxin config", name, known)
    if options.get("output") is not None:
        options["output"] = os.fspath(options["output"])
    given = Overrides(**{name: value for name, value in options.items() if value is not None})
    load_plugins(plugins)
    job = check_config(param_path, given)
    if workers := workers_to_launch(given.workers, open_backend(given.backend, job.device)):
        arguments = {
            "config": dict(param_path) if isinstance(param_path, Mapping) else os.fspath(param_path),
            "plugins": plugin_files(_classes(job)),
            "options": asdict(given),
        }
        metrics = launch(
            _work, {"arguments": arguments}, workers=workers, backend=given.backend, device=job.device
        )
    else:
        metrics = _run(job)
    return Run(job.output, metrics)


def _classes(job: CheckedConfig) -> list[type]:
    readers = job.readers.values()
    columns = [field for reader in readers for field in reader.fields.values()]
    parts = [*readers, *columns, *(field.tokenizer for field in columns if field.tokenizer)]
    return [*map(type, parts), find(WenxinNetwork.kind, job.design.type)]


def _work(arguments: Mapping[str, Any]) -> dict[str, Any]:
    load_plugins(arguments["plugins"])
    return _run(check_config(arguments["config"], Overrides(**arguments["options"])))


def _run(job: CheckedConfig) -> dict[str, Any]:
    backend = open_backend(job.options.backend, job.device)
    training = _Training(job, backend, join_team(backend))
    with ExitStack() as held:
        by_leader(training.team, lambda: training.claim(held))
        return training.run()


class _Training:
    """All that can be refused is, before anything is written."""

    def __init__(self, job: CheckedConfig, backend: Backend, team: Team) -> None:
        self.job, self.team, options = job, team, job.options
        precision = job.precision(backend.device)
        if team.leads:
            job.notes.log_ignored()
        self.rows = {name: ModelRows(job.design, reader) for name, reader in job.readers.items()}
        self.model: WenxinNetwork = find(WenxinNetwork.kind, job.design.type)(job.design)
        self.schedule, start = job.schedule(team.size), find_start(job, self.model)
        if start.state and start.state.position.step >= self.schedule.steps:
            raise ConfigError(
                f"trainer.load_checkpoint: it is at step {start.state.position.step}, and this config has "
                f"{self.schedule.steps} steps.\nFix: raise epoch, or start anew with load_parameters."
            )
        scaling = LossScaling(**job.model.optimization.model_dump(include=set(SCALING_KEYS)))
        execution = Execution(
            precision=precision,
            loss_scaling=scaling if precision == "fp16" else None,
            recompute=options.recompute,
            frozen=frozenset(start.frozen),
            team=team,
            shard=options.shard and team.size > 1,
        )
        self.session, self.position = open_session(
            backend, self.model.params, start.weights, self._optimizer(), execution, start.state
        )
        self.static = not job.model.is_dygraph and options.backend == "paddle"
        design = replace(job.design, frozen=start.frozen)
        self.output = OutputFolder(job.output, design, self._meta(backend))
        on_cpu = backend.device == "cpu"
        self.fleet = (
            FleetMode.NO_FLEET if team.size == 1 else FleetMode.CPU_MODE if on_cpu else FleetMode.GPU_MODE
        )
        self.saved: dict[str, str] = {}
        self._announce(backend)

    def _optimizer(self) -> AdamW:
        given = self.job.model.optimization
        if self.job.design.ernie:
            return AdamW(epsilon=given.epsilon, weight_decay=given.weight_decay)
        return AdamW(weight_decay=0.0, clip_norm=math.inf)

    def _meta(self, backend: Backend) -> dict[str, Any]:
        trainer = self.job.trainer
        return {
            "framework_version": backend.version,
            "model_type": "",
            "pretrain_model_version": "",
            "pretrain_model_type": ",".join(each.name for each in trainer.pre_train_model),
            "job_type": trainer.extra_param.meta.get("job_type", "custom"),
            "net_type": self.job.design.type,
            "task_type": "train",
            "deploy_type": 4,
            "is_dynamic": int(not self.static),
        }

    def _announce(self, backend: Backend) -> None:
        if self.team.leads:
            logger.info(
                "Training %s on %s %s (%s, %s graph, %d worker(s)): steps %d to %d of batch %d, into %s",
                self.job.design.type,
                self.job.options.backend,
                backend.version,
                backend.device,
                "static" if self.static else "dynamic",
                self.team.size,
                self.position.step + 1,
                self.schedule.steps,
                self.schedule.order.batch_size,
                self.output.path,
            )

    def claim(self, held: ExitStack) -> None:
        self.output.path.mkdir(parents=True, exist_ok=True)
        held.enter_context(locked(self.output.path))
        self.output.start(self.position.step)
        self.output.prepare_static_model(self.model, self.session.weights())

    def run(self) -> dict[str, Any]:
        job, team, last = self.job, self.team, self.schedule.steps
        eval_step = job.options.eval_every or job.trainer.eval_step
        save_step = job.options.save_every or job.trainer.save_model_step
        network = with_static_forward(self.model) if self.static else self.model
        stepper = Stepper(
            self.rows["train_reader"],
            network,
            self.schedule,
            self.session,
            team=team,
            accumulate=job.options.accumulate,
        )
        steps = stepper.steps(self.position, lambda step: step % eval_step == 0 or step % save_step == 0)
        with stop_requests() as stop:
            for step, loss, rate, latest in steps:
                if team.leads:
                    self._log(step, loss, rate)
                if step % eval_step == 0 and step < last:
                    self._evaluate(step)
                stopping = latest and step < last and team.any(stop.is_set())
                if step % save_step == 0 or stopping:
                    self._save(step, inference=step % save_step == 0)
                if stopping:
                    logger.info(
                        "Stopped. To continue, set load_checkpoint to %s", self.saved.get("checkpoint")
                    )
                    raise KeyboardInterrupt
            # Wenxin numbers its closing evaluation and its last folders one past the last batch.
            self._evaluate(last + 1)
            self._save(last + 1, inference=True)
        summary: dict[str, Any] = by_leader(team, lambda: self.output.log.finish(self._summary()).metrics)
        return summary

    def _log(self, step: int, loss: float, rate: float) -> None:
        self.output.log.log_step(step, loss, rate)
        if step % self.job.trainer.train_log_step == 0:
            speed = self.position.examples / self.position.seconds
            logger.info(
                "%s step %d/%d: loss %.4f, learning rate %.3g, %.1f examples/s",
                *(InstanceName.TRAINING, step, self.schedule.steps, loss, rate, speed),
            )

    def _evaluate(self, number: int) -> None:
        def score_all() -> dict[str, Any]:
            result: dict[str, Any] = {"step": number}
            for name, phase in (("dev", InstanceName.EVALUATE), ("test", InstanceName.TEST)):
                if rows := self.rows.get(f"{name}_reader"):
                    result[name] = evaluate(self.model, self.session, rows)
                    scores = ", ".join(f"{metric} {value:.4f}" for metric, value in result[name].items())
                    logger.info("%s step %d: %s", phase, number, scores)
            return result

        if len(self.rows) > 1:
            self.position.evaluations.append(by_leader(self.team, score_all))

    def _save(self, number: int, *, inference: bool) -> None:
        state = TrainingState.of(self.session, self.position, self.team)

        def write() -> dict[str, str]:
            assert state is not None
            saved: dict[str, Path] = {"checkpoint": self.output.save_checkpoint(number, state)}
            if inference:
                saved["inference_model"] = self.output.save_inference_model(number, state.weights)
                logger.info("%s step %d: %s", InstanceName.SAVE_INFERENCE, number, saved["inference_model"])
            return {kind: str(path) for kind, path in saved.items()}

        self.saved = by_leader(self.team, write)

    def _summary(self) -> dict[str, Any]:
        position = self.position
        final = position.evaluations[-1] if len(self.rows) > 1 else {}
        return {
            **{name: final[name] for name in ("dev", "test") if name in final},
            "train": {
                InstanceName.STEP: position.step,
                "examples_per_second": position.examples / position.seconds,
            },
            "evaluations": position.evaluations,
            **self.saved,
            "fleet_mode": self.fleet.value,
            "ignored": self.job.notes.ignored,
        }
