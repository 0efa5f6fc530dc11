"""An exported folder: its description, export.json, and how it is opened."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from wenxin_x._support.checksums import verify_checksums
from wenxin_x._support.files import read_json, write_json
from wenxin_x._support.version import VERSION
from wenxin_x.errors import ConfigError
from wenxin_x.graphs.onnx_files import open_onnx
from wenxin_x.graphs.paddle_files import open_static
from wenxin_x.graphs.tracing import Runner
from wenxin_x.model_io.folder import SavedModel, describe_model, restore_model
from wenxin_x.model_io.graphs import network_on_graphs
from wenxin_x.model_io.hugging_face import read_hugging_face
from wenxin_x.networks import Network

FORMAT_VERSION = 1
DESCRIPTION = "export.json"
THEIR_FORMATS = ("hf", "peft")  # Transformers loads these, and here they run on a back end
_OPENERS: dict[str, Callable[..., Runner] | None] = {
    "onnx": open_onnx,
    "paddle": open_static,
    **dict.fromkeys(THEIR_FORMATS),
}


def open_export(folder: Path) -> SavedModel:
    description = read_json(folder / DESCRIPTION, newest_version=FORMAT_VERSION)
    verify_checksums(folder)
    try:
        stored = {} if description["format"] in THEIR_FORMATS else description["weights"]
        model = restore_model(
            folder, description, {name: np.array(stored[name], np.float32) for name in stored}
        )
        opener = _OPENERS[description["format"]]
    except (KeyError, TypeError) as error:
        raise ConfigError(
            f"{folder / DESCRIPTION} is damaged ({error!r}).\nFix: copy the whole model folder again."
        ) from error
    if opener is None:
        return read_hugging_face(folder, model)

    def open_graphs(device: str) -> Network:
        return network_on_graphs(model, lambda stem: opener(folder / stem, device=device))

    return replace(model, open_graphs=open_graphs, precision=description.get("precision", "fp32"))


def is_export(path: Path) -> bool:
    return (path.expanduser() / DESCRIPTION).is_file()


def write_export_description(
    folder: Path, model: SavedModel, format: str, details: Mapping[str, Any]
) -> None:
    description = {
        "format_version": FORMAT_VERSION,
        "format": format,
        "precision": model.precision,
        "written_by": f"wenxin-x {VERSION}",
        **details,
        **describe_model(model),
    }
    write_json(folder / DESCRIPTION, description)
