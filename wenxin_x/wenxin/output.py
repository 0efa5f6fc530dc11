"""The folders under `output_path`, with Wenxin's names."""

import itertools
import logging
import shutil
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from datasets_cache.publishing import published, remove_leftovers
from wenxin_x._support.files import write_json
from wenxin_x._support.tensor_files import write_tensors
from wenxin_x.errors import ConfigError, WenxinXWarning
from wenxin_x.graphs.paddle_files import paddle_installed
from wenxin_x.graphs.tracing import Graph
from wenxin_x.networks.params import Weights
from wenxin_x.training.checkpoints import TrainingState, write_checkpoint
from wenxin_x.training.run_folder import RunFolder
from wenxin_x.wenxin.design import Design
from wenxin_x.wenxin.model import WenxinNetwork
from wenxin_x.wenxin.static_model import save_graphs, trace_model

logger = logging.getLogger("wenxin_x")

WEIGHTS_FILE = "model.safetensors"
INFERENCE_STEP = "inference_step_"


class OutputFolder:
    """Wenxin overwrites an earlier run's files; here they are moved to `replaced/N` first."""

    def __init__(self, path: Path, design: Design, meta: Mapping[str, Any]) -> None:
        self.path, self.log = path, RunFolder(path)
        self._design, self._meta = design, meta
        self._graphs: Mapping[str, Graph] = {}

    def start(self, step: int) -> None:
        """The caller holds the folder's lock."""
        for kind in ("save_checkpoints", "save_inference_model"):
            remove_leftovers(self.path / kind)
        self._set_aside(self.path / "metrics.json")
        if (steps := self.path / "steps.jsonl").exists() and steps.stat().st_size:
            shutil.copy(steps, self._replaced)
        self.log.keep_steps(step)

    def prepare_static_model(self, model: WenxinNetwork, weights: Mapping[str, Weights]) -> None:
        """Save one and discard it, so that the user hears of a fault before the training and not after."""
        with _static_or_warning("No static model will be saved"):
            if not paddle_installed():
                raise ConfigError("Paddle is not installed.")
            graphs = trace_model(model)
            (parent := self.path / "save_inference_model").mkdir(exist_ok=True)
            with TemporaryDirectory(dir=parent, prefix=".", suffix=".partial") as trial:
                save_graphs(graphs, weights, Path(trial))
            self._graphs = graphs

    @cached_property
    def _replaced(self) -> Path:
        folders = (self.path / "replaced" / str(number) for number in itertools.count(1))
        folder = next(each for each in folders if not each.exists())
        folder.mkdir(parents=True)
        logger.info("%s holds an earlier run. What this one replaces is moved to %s.", self.path, folder)
        return folder

    def _set_aside(self, path: Path) -> None:
        if path.exists():
            path.rename(self._replaced / path.name)

    @contextmanager
    def _step_folder(self, path: Path) -> Iterator[Path]:
        path.parent.mkdir(exist_ok=True)
        with published(path) as partial:
            partial.mkdir()
            self._design.save(partial)
            write_json(partial / "model.meta", self._meta)
            yield partial
            self._set_aside(path)

    def save_checkpoint(self, number: int, state: TrainingState) -> Path:
        path = self.path / "save_checkpoints" / f"checkpoints_step_{number}"
        self.log.sync_steps()
        with self._step_folder(path) as folder:
            write_checkpoint(folder, state)
        return path

    def save_inference_model(self, number: int, weights: Mapping[str, Weights]) -> Path:
        path = self.path / "save_inference_model" / f"{INFERENCE_STEP}{number}"
        with self._step_folder(path) as folder:
            write_tensors(folder / WEIGHTS_FILE, weights)
            write_json(folder / "infer_data_params.json", {"fields": list(self._design.inputs())})
            with _static_or_warning(f"{path} has no static model"), TemporaryDirectory(dir=folder) as whole:
                save_graphs(self._graphs, weights, Path(whole))
                for file in list(Path(whole).iterdir()):
                    file.rename(folder / file.name)
        return path


@contextmanager
def _static_or_warning(consequence: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a framework can raise anything, and the weights are worth more
        message = f"{consequence}, so predict will run the weights instead. Cause: {error}"
        warnings.warn(message, WenxinXWarning, stacklevel=3)
