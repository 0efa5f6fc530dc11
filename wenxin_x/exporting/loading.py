"""Opens an exported folder."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from wenxin_x.errors import ConfigError
from wenxin_x.exporting.folder import DESCRIPTION, read_description
from wenxin_x.exporting.graphs import network_on_graphs
from wenxin_x.exporting.hugging_face import read_hugging_face
from wenxin_x.exporting.onnx_files import open_onnx
from wenxin_x.graphs.paddle_files import open_static
from wenxin_x.graphs.tracing import Runner
from wenxin_x.models.folder import SavedModel, restore_model
from wenxin_x.networks.base import Network

_OPENERS: dict[str, Callable[..., Runner] | None] = {"onnx": open_onnx, "paddle": open_static, "hf": None}


def open_export(folder: Path) -> SavedModel:
    description = read_description(folder)
    try:
        stored = {} if description["format"] == "hf" else description["weights"]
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

    return replace(model, open_graphs=open_graphs)
