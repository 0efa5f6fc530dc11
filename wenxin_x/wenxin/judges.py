"""What scores a config's run, and reports on it in Wenxin's words."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from datasets_cache.publishing import published
from wenxin_x.data.examples import Example
from wenxin_x.data.splits import Split
from wenxin_x.families.base import Prediction
from wenxin_x.inference.evaluation import Evaluation
from wenxin_x.runtime.workers.joining import by_leader
from wenxin_x.training.evaluator import Evaluator
from wenxin_x.training.job import TrainingJob
from wenxin_x.training.loop import Loop, LoopCallback
from wenxin_x.training.selection import Selection
from wenxin_x.wenxin.check_config import CheckedConfig
from wenxin_x.wenxin.constants import FleetMode, InstanceName
from wenxin_x.wenxin.infilling.scoring import spaced_words
from wenxin_x.wenxin.senta.glue import SavedTestResults

logger = logging.getLogger("wenxin_x")

_PHASES = {"dev": InstanceName.EVALUATE, "test": InstanceName.TEST}


def config_judges(job: TrainingJob, config: CheckedConfig, device: str) -> list[LoopCallback]:
    scored = [split for name, split in job.data.splits.items() if name != "train"]
    writes_texts = config.design.heads[0].kind == "infilling"
    return [
        _TextEvaluator(job, scored, config) if writes_texts else _Evaluator(job, scored),
        *([SavedTestResults(job, config)] if config.test_file else []),
        Selection(None),
        _Log(config, device, scored=bool(scored)),
    ]


class _Evaluator(Evaluator):
    def record(self, loop: Loop, results: Sequence[Evaluation]) -> dict[str, Any]:
        number = loop.position.step + loop.finishing  # Wenxin numbers the closing one past the last batch
        record = {"step": number, "metrics": results[0].metrics}
        for split, result in zip(self.splits, results, strict=True):
            record[split.name] = result.metrics
            scores = ", ".join(f"{metric} {value:.4f}" for metric, value in result.metrics.items())
            logger.info("%s step %d: %s", _PHASES[split.name], number, scores)
        return record


class _TextEvaluator(_Evaluator):
    """ERNIE-GEN's, which also saves the texts that were written: a line for each row."""

    def __init__(self, job: TrainingJob, splits: Sequence[Split], config: CheckedConfig) -> None:
        super().__init__(job, splits)
        self._design, self._folder = config.design, config.output
        self._lines: dict[str, list[str]] = defaultdict(list)

    def notice(self, loop: Loop, split: Split, example: Example, prediction: Prediction) -> None:
        if self._design.settings["do_dec"]:
            super().notice(loop, split, example, prediction)
            self._lines[split.name].append(spaced_words(self._design.heads[0].names, *prediction["outputs"]))

    def record(self, loop: Loop, results: Sequence[Evaluation]) -> dict[str, Any]:
        record = super().record(loop, results)

        def save() -> None:
            for name, lines in self._lines.items():
                with published(self._folder / f"{_PHASES[name]}_{record['step']}") as file:
                    file.write_bytes("".join(f"{line}\n" for line in lines).encode())

        by_leader(loop.team, save)
        self._lines.clear()
        return record


class _Log(LoopCallback):
    """Wenxin's lines about the steps, and its entries in metrics.json."""

    def __init__(self, config: CheckedConfig, device: str, *, scored: bool) -> None:
        self._config, self._device, self._scored = config, device, scored

    def on_step(self, loop: Loop) -> None:
        step, loss, rate, _ = loop.stepped
        if step % self._config.trainer.train_log_step == 0:
            logger.info(
                "%s step %d/%d: loss %.4f, learning rate %.3g, %.1f examples/s",
                *(InstanceName.TRAINING, step, loop.schedule.steps, loss, rate, loop.position.speed),
            )

    def on_end(self, loop: Loop) -> None:
        history = loop.position.evaluations
        final = history[-1] if self._scored else {}
        shared = FleetMode.CPU_MODE if self._device == "cpu" else FleetMode.GPU_MODE
        loop.summary.pop("dev", None)
        loop.summary |= {name: final[name] for name in ("dev", "test") if name in final} | {
            "evaluations": history,
            "fleet_mode": (shared if loop.team.size > 1 else FleetMode.NO_FLEET).value,
            "ignored": self._config.notes.ignored,
        }
