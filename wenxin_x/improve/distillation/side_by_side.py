"""The callback that sets a student beside its teacher: in score, size and speed."""

import math
import time
from collections import deque
from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

from wenxin_x.data.examples import Example
from wenxin_x.improve.distillation.teacher import doing, teaching_of
from wenxin_x.inference.loading import load
from wenxin_x.inference.model import Model
from wenxin_x.reports.reporter import only_warning
from wenxin_x.runtime.workers.joining import by_leader
from wenxin_x.training.job import TrainingJob
from wenxin_x.training.loop import Loop, LoopCallback
from wenxin_x.training.run_folder import RunFolder

# A few seconds of a large teacher on a CPU.
_TIMED_EXAMPLES, _TIMED_CHARACTERS, _TURNS = 256, 16_000, 3


class SideBySide(LoopCallback):
    """Adds `distillation` to metrics.json. `teacher` holds the keywords that load it."""

    def __init__(
        self, job: TrainingJob, folder: RunFolder, teacher: Mapping[str, Any], known: Mapping[str, Any]
    ) -> None:
        self._job, self._folder, self._teacher, self._known = job, folder, teacher, known

    def on_end(self, loop: Loop) -> None:
        teacher, student = by_leader(loop.team, self._measured)
        loop.summary["distillation"] = {
            "teacher": {"model": self._teacher["model"], "metrics": self._known["metrics"], **teacher},
            "student": {"model": self._job.settings.model, "metrics": loop.summary.get("dev", {}), **student},
            "rows": self._known["rows"],
        }

    def _measured(self) -> list[dict[str, float | None]]:
        """Both are loaded as a user would load them, and take turns on the same inputs."""
        unknown: dict[str, float | None] = dict.fromkeys(("parameters", "megabytes", "examples_per_second"))
        sides, options = [dict(unknown), dict(unknown)], self._job.options
        with only_warning("the teacher's and the student's size and speed were not measured"):
            where: dict[str, Any] = {"backend": options.backend, "device": options.device}
            loaded = load(**self._teacher, **where), load(self._folder.model, **where)
            models, examples = [doing(each, self._job.model.family) for each in loaded], self._inputs()
            for side, model, whole in zip(sides, models, loaded, strict=True):
                side |= _size(model, whole._origin.name)
            turns = [[_seconds(model, examples) for model in models] for _ in range(_TURNS)]
            for side, seconds in zip(sides, zip(*turns, strict=True), strict=True):
                side["examples_per_second"] = len(examples) / min(seconds)  # the first turn warms it up
        return sides

    def _inputs(self) -> list[Example]:
        data, teaching = self._job.data, teaching_of(self._job.model.family)
        splits = filter(None, (data.dev, data.splits["train"]))  # a small dev alone is over too soon to time
        first = [each for split in splits for each in split.examples(0, _TIMED_EXAMPLES)]
        examples = [teaching.questions(each)[0] for each in first[:_TIMED_EXAMPLES]]
        lengths = accumulate(len(each.text) + len(each.text_pair or "") for each in examples)
        return examples[: 1 + sum(total <= _TIMED_CHARACTERS for total in lengths)]


def _size(model: Model, name: str) -> dict[str, float]:
    """Weights are stored as float32, but a graph's may be quantised."""
    parameters = sum(math.prod(param.shape) for param in model._saved.build_network().params)
    size = 4 * parameters
    if model._saved.open_graphs:
        size = sum(path.stat().st_size for path in Path(name).expanduser().rglob("*") if path.is_file())
    return {"parameters": parameters, "megabytes": size / 1e6}


def _seconds(model: Model, examples: Sequence[Example]) -> float:
    started = time.perf_counter()
    deque(model._stream(examples, None), 0)
    return time.perf_counter() - started
