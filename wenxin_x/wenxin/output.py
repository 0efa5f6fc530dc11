"""The folders under `output_path`, with Wenxin's names."""

import itertools
import logging
import shutil
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from datasets_cache.publishing import published, remove_leftovers
from wenxin_x._support.checksums import record_checksums
from wenxin_x._support.files import read_json, write_json
from wenxin_x._support.tensor_files import write_tensors
from wenxin_x.errors import ConfigError, WenxinXWarning
from wenxin_x.graphs.paddle_files import paddle_installed
from wenxin_x.graphs.tracing import Graph
from wenxin_x.model_io.folder import SavedModel, write_description
from wenxin_x.networks import Weights
from wenxin_x.runtime.workers.joining import by_leader
from wenxin_x.training.checkpoints import TrainingState, read_checkpoint, write_checkpoint
from wenxin_x.training.keeping import Checkpoints
from wenxin_x.training.loop import Loop
from wenxin_x.training.run_folder import RunFolder
from wenxin_x.wenxin.constants import InstanceName
from wenxin_x.wenxin.model import WenxinNetwork
from wenxin_x.wenxin.static_model import save_graphs, trace_model

logger = logging.getLogger("wenxin_x")

WEIGHTS_FILE = "model.safetensors"
INFERENCE_STEP = "inference_step_"
ORIGIN_FILE, ORIGIN_VERSION = "origin.json", 1
SENTA_KEYS = "reads_senta_keys"  # in run.json and origin.json; see earlier_runs.py


def read_origin(checkpoint: Path) -> dict[str, Any]:
    """Return the run that wrote a checkpoint and the key of its data, if it says."""
    path = checkpoint / ORIGIN_FILE
    return read_json(path, newest_version=ORIGIN_VERSION) if path.is_file() else {}


class OutputFolder(RunFolder):
    """Wenxin overwrites an earlier run's files; here they are moved to `replaced/N` first."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.checkpoints, self.inference = path / "save_checkpoints", path / "save_inference_model"

    @contextmanager
    def claim(self, description: Mapping[str, Any], *, resume: bool) -> Iterator[None]:
        """A run's data key covers only train_reader. Runs of earlier releases list no other."""
        with super().claim(description, resume=resume):
            before = self.description().get("readers", {}) if resume else {}
            for name, key in description["readers"].items():
                if before.get(name, key) != key:
                    raise ConfigError(
                        f"{self.path} cannot be resumed: {name}'s data or fields changed (the run used cache "
                        f"entry {before[name]}).\nFix: restore them, or go on with load_checkpoint."
                    )
            yield

    def _make_room(self) -> None:
        for folder in (self.checkpoints, self.inference):
            remove_leftovers(folder)
        for name in ("metrics.json", "run.json", "report.html", "findings", "tensorboard"):
            self.set_aside(self.path / name)
        for texts in (*self.path.glob("evaluate_[0-9]*"), *self.path.glob("test_[0-9]*")):
            self.set_aside(texts)
        if self._steps.exists() and self._steps.stat().st_size:
            shutil.copy(self._steps, self._replaced)

    def newest_state(self) -> TrainingState | None:
        """An earlier run's checkpoints may lie beside this one's."""
        run = self.description()["id"]
        own = [
            path
            for path in self.checkpoints.glob("checkpoints_step_*")
            if read_origin(path).get("run") == run
        ]
        return read_checkpoint(max(own, key=lambda path: (len(path.name), path.name))) if own else None

    @cached_property
    def _replaced(self) -> Path:
        folders = (self.path / "replaced" / str(number) for number in itertools.count(1))
        folder = next(each for each in folders if not each.exists())
        folder.mkdir(parents=True)
        logger.info("%s holds an earlier run. What this one replaces is moved to %s.", self.path, folder)
        return folder

    def set_aside(self, path: Path) -> None:
        if path.exists():
            path.rename(self._replaced / path.name)


class StepFolders(Checkpoints):
    """Saves an inference model with each regular checkpoint, and both once more at the end."""

    _folder: OutputFolder

    def __init__(
        self, folder: OutputFolder, every: int | None, model: SavedModel, meta: Mapping[str, Any]
    ) -> None:
        super().__init__(folder, every)
        self._model, self._meta = model, meta
        self._graphs: Mapping[str, Graph] = {}

    def on_start(self, loop: Loop) -> None:
        super().on_start(loop)
        by_leader(loop.team, lambda: self._try_static_model(loop.session.weights()))

    def _try_static_model(self, weights: Mapping[str, Weights]) -> None:
        """Save one and discard it, so that the user hears of a fault before the training and not after."""
        with _static_or_warning("No static model will be saved"):
            if not paddle_installed():
                raise ConfigError("Paddle is not installed.")
            graphs = trace_model(cast(WenxinNetwork, self._model.build_network()))
            self._folder.inference.mkdir(exist_ok=True)
            with TemporaryDirectory(dir=self._folder.inference, prefix=".", suffix=".partial") as trial:
                save_graphs(graphs, weights, Path(trial))
            self._graphs = graphs

    def on_end(self, loop: Loop) -> None:
        # Wenxin numbers its last folders one past the last batch.
        loop.summary |= self.save(loop, partial(self.write, closing=True))

    def write(self, state: TrainingState, *, closing: bool = False) -> dict[str, str]:
        number = state.position.step + closing
        saved = {"checkpoint": self._folder.checkpoints / f"checkpoints_step_{number}"}
        with self._step_folder(saved["checkpoint"]) as folder:
            write_checkpoint(folder, state)
            run = self._folder.description()
            origin = {"run": run["id"], "data": self._model.data_key, SENTA_KEYS: run.get(SENTA_KEYS, False)}
            write_json(folder / ORIGIN_FILE, {"format_version": ORIGIN_VERSION, **origin})
        if closing or self.pauses_at(number):
            saved["inference_model"] = path = self._folder.inference / f"{INFERENCE_STEP}{number}"
            with self._step_folder(path) as folder:
                self._write_inference_model(folder, path, state.weights)
            logger.info("%s step %d: %s", InstanceName.SAVE_INFERENCE, number, path)
            latest = {"model_folder": path.relative_to(self._folder.path).as_posix()}
            write_json(self._folder.path / "run.json", self._folder.description() | latest)
        return {kind: str(path) for kind, path in saved.items()}

    @contextmanager
    def _step_folder(self, path: Path) -> Iterator[Path]:
        path.parent.mkdir(exist_ok=True)
        with published(path) as folder:
            folder.mkdir()
            write_description(folder, self._model)
            write_json(folder / "model.meta", self._meta)
            yield folder
            record_checksums(folder)
            self._folder.set_aside(path)

    def _write_inference_model(self, folder: Path, path: Path, weights: Mapping[str, Weights]) -> None:
        write_tensors(folder / WEIGHTS_FILE, weights)
        write_json(folder / "infer_data_params.json", {"fields": list(self._model.network.body.inputs())})
        with _static_or_warning(f"{path} has no static model"), TemporaryDirectory(dir=folder) as whole:
            save_graphs(self._graphs, weights, Path(whole))
            for file in list(Path(whole).iterdir()):
                file.rename(folder / file.name)


@contextmanager
def _static_or_warning(consequence: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a framework can raise anything, and the weights are worth more
        message = f"{consequence}, so predict will run the weights instead. Cause: {error}"
        warnings.warn(message, WenxinXWarning, stacklevel=3)
