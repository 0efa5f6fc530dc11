"""`wenxin_x.export`: refuses early, writes beside the target, checks, and only then publishes."""

import logging
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from datasets_cache.publishing import NO_ROOM
from wenxin_x._support.checksums import record_checksums
from wenxin_x._support.files import new_output, read_json, require_free_folder
from wenxin_x._support.suggest import unknown_name
from wenxin_x.errors import ConfigError, TrainingError
from wenxin_x.exporting.agreement import agreement_on_dev
from wenxin_x.exporting.probes import choose_probes
from wenxin_x.exporting.rounding import check_precision, write_rounded
from wenxin_x.exporting.verification import observe_run, verify, verify_in_transformers
from wenxin_x.graphs import onnx_files
from wenxin_x.graphs.paddle_files import paddle_graphs, paddle_installed, save_static
from wenxin_x.graphs.tracing import Graph
from wenxin_x.model_io.calibration import model_digest, write_calibration
from wenxin_x.model_io.exported import THEIR_FORMATS, write_export_description
from wenxin_x.model_io.folder import SavedModel
from wenxin_x.model_io.graphs import describe_graphs, trace_model
from wenxin_x.model_io.hugging_face import transformers_config, write_hugging_face
from wenxin_x.model_io.load import open_trained
from wenxin_x.model_io.peft import PeftWriter
from wenxin_x.training import run_folder

logger = logging.getLogger("wenxin_x")

_FORMATS = ("paddle", "onnx", *THEIR_FORMATS)
_BACKENDS = ("paddle", "torch", "mindspore")


@dataclass(frozen=True, slots=True)
class Export:
    """A published export. `check` is what its export.json records under that name."""

    path: Path
    format: str
    check: dict[str, Any]


def export(
    run: str | os.PathLike[str],
    *,
    format: str,
    output: str | os.PathLike[str],
    backend: str | None = None,
    precision: Literal["fp32", "int8"] = "fp32",
) -> Export:
    """Write a self-contained model folder in the format "paddle", "onnx" or "hf", or a "peft" adapter.

    `output` appears only once the export has given the run's own logits and answers. `backend` computes
    those; by default it is the one that trained the run or, if that is not installed, any other.
    An "onnx" export in "int8" need only come close, and `check["dev"]` says how close it comes on dev.
    """
    name, target = os.fspath(run), Path(output).expanduser()
    if format not in _FORMATS:
        raise unknown_name("format", format, _FORMATS)
    check_precision(precision, format)
    require_free_folder(target)

    model = open_trained(name).with_length_limit()
    if model.open_graphs:
        raise ConfigError(f"{name} is already an exported graph.\nFix: export the run that it was made from.")
    if model.headless:
        raise ConfigError(
            f"{name} is pretrained only: it has no head for a task, and does not say how to pool its vectors."
            f"\nFix: fine-tune it with `wenxin-x train --model {name}`, then export the run folder."
        )
    model, rounded = replace(model, precision=precision), precision == "int8"
    write = _preflight(name, model, format)
    backend = backend or _own_backend(Path(name).expanduser())

    with _room_for(target), new_output(target) as partial:
        partial.mkdir()
        probes = choose_probes(model)
        logger.info("Predicting %d texts with %s on %s.", len(probes.inputs), name, backend)
        expected = observe_run(name, backend, probes)
        model.preprocessor.save(partial)
        details = write_rounded(partial, model, probes.inputs, expected) if rounded else write(partial) or {}
        write_export_description(partial, model, format, details)
        logger.info("Checking the export against those predictions.")
        engine = backend if format in THEIR_FORMATS else format
        check = {"backend": backend, **verify(partial, engine, probes, expected, rounded=rounded)}
        if rounded:
            check["dev"] = agreement_on_dev(name, backend, partial)
        if format in THEIR_FORMATS:
            check["transformers_difference"] = verify_in_transformers(partial, model, probes.inputs, expected)
        write_export_description(partial, model, format, {"check": check, **details})
        record_checksums(partial, with_tensors=True)
        if model.calibration:  # outside the checksums, so that the export can be calibrated again
            write_calibration(partial, model.calibration, model_digest(partial))
    return Export(target, format, check)


@contextmanager
def _room_for(target: Path) -> Iterator[None]:
    """Report a full disk under the user's name for the export, and without advice that is meant for a run."""
    try:
        yield
    except (OSError, TrainingError) as error:
        number = getattr(error, "errno", None) or getattr(error.__cause__, "errno", 0)
        if number not in NO_ROOM:
            raise
        raise OSError(number, os.strerror(number), str(target)) from error


def _preflight(run: str, model: SavedModel, format: str) -> Callable[[Path], dict[str, Any] | None]:
    """Find whatever stands in the way before any slow work.

    Return a function that writes the format's files, and gives what export.json says of them.
    """
    if format == "peft":
        return PeftWriter.of(run, model).write
    if format == "hf":
        transformers_config(model)
        return lambda folder: write_hugging_face(folder, model)
    if format == "onnx":
        onnx_files.library("onnx")
        onnx_files.library("onnxruntime")
    elif "mindspore" not in sys.modules or not paddle_installed():
        paddle_graphs()
    graphs = trace_model(model)
    return lambda folder: _write_graphs(folder, model, format, graphs)


def _own_backend(run: Path) -> str:
    records = [path for folder in (run, *run.parents[:2]) if (path := folder / "run.json").is_file()]
    own = [read_json(path, newest_version=run_folder.FORMAT_VERSION).get("backend") for path in records[:1]]
    installed = [name for name in (*own, *_BACKENDS) if name in _BACKENDS and find_spec(name)]
    return installed[0] if installed else _BACKENDS[0]


def _write_graphs(
    folder: Path, model: SavedModel, format: str, graphs: Mapping[str, Graph]
) -> dict[str, Any]:
    save = onnx_files.save_onnx if format == "onnx" else save_static
    for stem, graph in graphs.items():
        save(graph, model.weights, folder / stem)
    return describe_graphs(model, graphs)
