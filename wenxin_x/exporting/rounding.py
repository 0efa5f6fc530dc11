"""An ONNX export in int8, whose scales are as coarse as this model's own logits allow."""

import logging
from pathlib import Path
from typing import Any

from wenxin_x.errors import ConfigError
from wenxin_x.exporting.observation import Inputs, Observation, observe
from wenxin_x.exporting.verification import logit_error
from wenxin_x.graphs.onnx_files import save_onnx
from wenxin_x.graphs.quantised import Int8Ops
from wenxin_x.model_io.exported import THEIR_FORMATS, write_export_description
from wenxin_x.model_io.folder import SavedModel
from wenxin_x.model_io.graphs import describe_graphs, trace_model
from wenxin_x.model_io.lora import in_body

logger = logging.getLogger("wenxin_x")

_CLOSE_ENOUGH = 0.08  # a larger error of the logits comes from outliers, which finer scales confine


def check_precision(precision: str, format: str) -> None:
    if precision not in ("fp32", "int8"):
        raise ConfigError(
            f"precision is {precision}, but an export is in fp32 or int8.\nFix: give one of those."
        )
    if precision == "int8" and format != "onnx":
        cause = (
            "holds the plain fp32 weights that Transformers and PEFT load"
            if format in THEIR_FORMATS
            else "runs on Paddle Inference, whose int8 needs scales that are fixed by calibration data"
        )
        raise ConfigError(
            f"Only an onnx export can be in int8. The format {format} {cause}.\n"
            "Fix: use --format onnx; or export in fp32, and give `predict` the run with --precision int8."
        )


def write_rounded(folder: Path, model: SavedModel, inputs: Inputs, expected: Observation) -> dict[str, Any]:
    """Write the graphs, and return what export.json says of them."""
    if not model.family.writes_text:  # a decoder waits for memory, so it would gain nothing by this
        details = _write(folder, model, blocks=False)
        write_export_description(folder, model, "onnx", details)
        if (error := logit_error(observe(str(folder), "onnx", inputs, ()), expected)) <= _CLOSE_ENOUGH:
            return details
        logger.info(
            "With one scale for each token, the logits are off by %.0f%%. Taking finer ones.", 100 * error
        )
    return _write(folder, model, blocks=True)


def _write(folder: Path, model: SavedModel, *, blocks: bool) -> dict[str, Any]:
    graphs = trace_model(model, Int8Ops(model.weights, in_body, blocks=blocks))
    for stem, graph in graphs.items():
        (folder / f"{stem}.onnx.data").unlink(missing_ok=True)  # onnx would append to it
        save_onnx(graph, model.weights, folder / stem)
    return describe_graphs(model, graphs) | {"scales": "block" if blocks else "token"}
