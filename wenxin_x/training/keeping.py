"""The callbacks that write a run's folder, and the one that shows its progress."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from wenxin_x.data.splits import TaskData
from wenxin_x.model_io.folder import SavedModel, write_model_folder
from wenxin_x.model_io.history import ROWS_FILE, History
from wenxin_x.model_io.lora import FrozenBase, Lora, SavedAdapter
from wenxin_x.networks import Weights
from wenxin_x.runtime.progress import progress_bar
from wenxin_x.runtime.workers.joining import by_leader
from wenxin_x.training.checkpoints import TrainingState, add_checkpoint, finite_weights
from wenxin_x.training.loop import Loop, LoopCallback
from wenxin_x.training.run_folder import RunFolder

logger = logging.getLogger("wenxin_x")

SECONDS_BETWEEN_SAVES = 600  # without `save_every`


class Progress(LoopCallback):
    def __init__(self) -> None:
        self._held = ExitStack()

    def on_start(self, loop: Loop) -> None:
        shown = loop.team.leads and not loop.finishing
        self._report = self._held.enter_context(
            progress_bar(loop.position.step, loop.schedule.steps, shown=shown)
        )

    def on_step(self, loop: Loop) -> None:
        self._report(loop.stepped.step, loop.stepped.loss, loop.position.speed)

    def on_end(self, loop: Loop) -> None:
        self.close()

    def close(self) -> None:
        self._held.close()


class RunRecords(LoopCallback):
    """Writes steps.jsonl, and at the end metrics.json, which marks the run as finished."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder

    def on_start(self, loop: Loop) -> None:
        if loop.team.leads:
            self._folder.keep_steps(loop.position.step)

    def on_step(self, loop: Loop) -> None:
        if loop.team.leads:
            self._folder.log_step(*loop.stepped[:3])

    def on_end(self, loop: Loop) -> None:
        loop.summary = by_leader(loop.team, lambda: self._folder.finish(loop.summary))


class RowRecord(LoopCallback):
    """Records which rows the run and those before it train on, for the runs that will continue it."""

    def __init__(self, folder: RunFolder, data: TaskData, start: str) -> None:
        self._path, self._data, self._start = folder.path, data, start

    def on_start(self, loop: Loop) -> None:
        def record() -> None:
            if not (self._path / ROWS_FILE).exists():
                History.of_data(self._data).after(History.of_start(self._start)).write(self._path)

        by_leader(loop.team, record)


class BestModel(LoopCallback):
    def __init__(self, folder: RunFolder, model: SavedModel) -> None:
        self._folder, self._model = folder, model

    def on_evaluation(self, loop: Loop) -> None:
        def keep() -> None:
            if loop.is_best:
                model = replace(self._model, weights=self._weights(loop))
                write_model_folder(self._folder.model, model, loop.evaluation)

        by_leader(loop.team, keep)

    def _weights(self, loop: Loop) -> Mapping[str, Weights]:
        return finite_weights(loop.session, loop.position.step)


class BestMergedModel(BestModel):
    """Under LoRA the model is an ordinary one. Its factors are also kept beside it."""

    def __init__(
        self,
        folder: RunFolder,
        model: SavedModel,
        lora: Lora,
        base: FrozenBase,
        trained: Sequence[str],
        *,
        rounded: bool = False,
    ) -> None:
        """If the session has `rounded` the frozen weights, they are read from their files again."""
        super().__init__(folder, model)
        self._lora, self._base, self._trained, self._rounded = lora, base, trained, rounded

    def _weights(self, loop: Loop) -> Mapping[str, Weights]:
        trained = finite_weights(loop.session, loop.position.step, self._trained)
        factors = {name: trained[name] for name in self._lora.factors}
        if self._rounded:
            self._base.verify(self._lora.base)  # before anything is replaced
        # Before the model, so that a run which is killed between the two writes both again.
        SavedAdapter(self._lora, self._base.checksum, factors).write(self._folder.path)
        read = self._base.__getitem__ if self._rounded else lambda name: loop.session.weights([name])[name]
        return self._lora.merged(trained, self._base, read)


class Checkpoints(LoopCallback):
    """Saves every `every` steps or else by the clock, and when the run is interrupted."""

    def __init__(self, folder: RunFolder, every: int | None, base: FrozenBase | None = None) -> None:
        self._folder, self._every, self._base = folder, every, base

    def pauses_at(self, step: int) -> bool:
        return bool(self._every and step % self._every == 0)

    def on_start(self, loop: Loop) -> None:
        self._last_save = time.monotonic()

    def on_save(self, loop: Loop) -> None:
        step, late = loop.position.step, time.monotonic() - self._last_save > SECONDS_BETWEEN_SAVES
        # Clocks differ between workers, and all must act alike.
        due = self.pauses_at(step) if self._every else loop.team.any(late)
        if due or loop.interrupted:
            self.save(loop, self.write)
            self._last_save = time.monotonic()
        if loop.interrupted:
            logger.info(
                "Saved step %d and stopped. To continue, add: --output %s --resume", step, self._folder.path
            )

    def save(self, loop: Loop, write: Callable[[TrainingState], Any]) -> Any:
        state = TrainingState.of(loop.session, loop.position, loop.team, self._base)

        def after_the_log() -> Any:
            assert state, "the leader has one"
            self._folder.sync_steps()
            return write(state)

        # The others wait: if one left after a stop request, a launcher would end the leader mid-save.
        return by_leader(loop.team, after_the_log)

    def write(self, state: TrainingState) -> Any:
        add_checkpoint(self._folder.checkpoints, state)
