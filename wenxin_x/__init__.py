"""Fine-tune NLP models from cached data sets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wenxin_x._support.version import VERSION
from wenxin_x.errors import ConfigError, DataError, TrainingError, WenxinXError, WenxinXWarning
from wenxin_x.runtime.fleetrun import undo_launcher

__version__ = VERSION

undo_launcher()  # here, because any entry point may be the first to download or to read a table

if TYPE_CHECKING:
    from wenxin_x.comparison.api import compare
    from wenxin_x.comparison.result import Comparison
    from wenxin_x.dataset.base import Dataset
    from wenxin_x.exporting.api import export
    from wenxin_x.improve.augmentation import augment
    from wenxin_x.improve.calibration import calibrate
    from wenxin_x.improve.cross_validation import train
    from wenxin_x.improve.distillation.api import distill
    from wenxin_x.improve.listing import runs
    from wenxin_x.improve.suspects.api import suspects
    from wenxin_x.improve.tuning.api import tune
    from wenxin_x.inference.evaluation import Evaluation
    from wenxin_x.inference.loading import load
    from wenxin_x.inference.model import Model
    from wenxin_x.inference.search.corpus import Corpus
    from wenxin_x.model_io.calibration import Calibration
    from wenxin_x.serving.api import serve
    from wenxin_x.training.additions import Callback, Event
    from wenxin_x.training.run_folder import Run

__all__ = [
    "Calibration",
    "Callback",
    "Comparison",
    "ConfigError",
    "Corpus",
    "DataError",
    "Dataset",
    "Evaluation",
    "Event",
    "Model",
    "Run",
    "TrainingError",
    "WenxinXError",
    "WenxinXWarning",
    "augment",
    "calibrate",
    "compare",
    "distill",
    "export",
    "load",
    "runs",
    "serve",
    "suspects",
    "train",
    "tune",
]

# Imported on first use, so that reading a cache does not pay for the training code.
_HOMES = {
    "Callback": "training.additions",
    "Event": "training.additions",
    "Calibration": "model_io.calibration",
    "Comparison": "comparison.result",
    "Corpus": "inference.search.corpus",
    "Dataset": "dataset.base",
    "Evaluation": "inference.evaluation",
    "Model": "inference.model",
    "Run": "training.run_folder",
    "augment": "improve.augmentation",
    "calibrate": "improve.calibration",
    "compare": "comparison.api",
    "distill": "improve.distillation.api",
    "export": "exporting.api",
    "load": "inference.loading",
    "serve": "serving.api",
    "suspects": "improve.suspects.api",
    "runs": "improve.listing",
    "train": "improve.cross_validation",
    "tune": "improve.tuning.api",
}


def __getattr__(name: str) -> Any:
    if name in ("dataset", "extend", "wenxin"):
        return import_module(f"wenxin_x.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'wenxin_x' has no attribute {name!r}")
    return getattr(import_module(f"wenxin_x.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
