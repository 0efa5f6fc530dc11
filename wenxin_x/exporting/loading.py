"""Opens an exported folder."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from wenxin_x.exporting.folder import read_description
from wenxin_x.exporting.graphs import network_on_graphs
from wenxin_x.exporting.hugging_face import read_hugging_face
from wenxin_x.exporting.onnx_files import open_onnx
from wenxin_x.graphs.paddle_files import open_static
from wenxin_x.models.folder import SavedModel, restore_model
from wenxin_x.networks.base import Network

_OPENERS = {"onnx": open_onnx, "paddle": open_static}


def open_export(folder: Path) -> SavedModel:
    description = read_description(folder)
    weights = {name: np.array(values, np.float32) for name, values in description.get("weights", {}).items()}
    model = restore_model(folder, description, weights)
    if description["format"] == "hf":
        return read_hugging_face(folder, model)
    return replace(model, open_graphs=partial(_open_graphs, folder, description["format"], model))


def _open_graphs(folder: Path, format: str, model: SavedModel, device: str) -> Network:
    return network_on_graphs(model, lambda stem: _OPENERS[format](folder / stem, device=device))
