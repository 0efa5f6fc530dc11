"""`convert_model`: a model that the original toolkit or Senta saved, as a model folder of ours."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

from wenxin_x._support.files import new_output, require_free_folder
from wenxin_x.errors import ConfigError
from wenxin_x.families.base import family_named
from wenxin_x.model_io.folder import SavedModel, write_model_folder
from wenxin_x.model_io.weights.paddle_saves import open_paddle_save
from wenxin_x.wenxin.check_config import Overrides, check_config
from wenxin_x.wenxin.check_readers import ConfigSource, open_config, subsection
from wenxin_x.wenxin.design import NAME
from wenxin_x.wenxin.job import network_config
from wenxin_x.wenxin.model import WenxinNetwork
from wenxin_x.wenxin.original import as_original, is_own, matched
from wenxin_x.wenxin.preprocessing import ReaderTokenizer
from wenxin_x.wenxin.registry import load_plugins

_PathLike = str | os.PathLike[str]


def convert_model(
    model: _PathLike,
    param_path: ConfigSource,
    *,
    output: _PathLike,
    plugins: Iterable[_PathLike] = (),
    encoding: str = "utf-8",
) -> dict[str, Any]:
    """Write a folder for `load`, `evaluate` and `export`. `param_path` is the config that trained `model`."""
    load_plugins(plugins)
    source, folder = Path(model).expanduser(), Path(output).expanduser()
    require_free_folder(folder)
    if is_own(source) or not source.exists():
        cause = "was saved by wenxin-x, and needs no conversion" if source.exists() else "does not exist"
        raise ConfigError(f"{source} {cause}.\nFix: name a step that the original toolkit or Senta saved.")
    raw, notes = open_config(param_path)
    if not subsection(raw, "trainer"):
        notes.fault("trainer", "this section is missing")
        notes.raise_faults("give the config that trained the model, because only that one describes it.")
    # The weights that it started from are no longer needed, and may be gone.
    starts = {"load_parameters": "", "load_checkpoint": "", "pre_train_model": [], "is_do_train": True}
    config = check_config(
        raw | {"trainer": raw["trainer"] | starts}, Overrides(device="cpu", encoding=encoding)
    )
    network = family_named(NAME).network(network_config(config.design))
    weights = matched(open_paddle_save(source), cast(WenxinNetwork, network), whole=True).weights()

    design = as_original(config.design)
    scored = {name: reader for name, reader in config.readers.items() if name != "train_reader"}
    entries = {name.removesuffix("_reader"): reader.stored.key for name, reader in scored.items()}
    readers = ReaderTokenizer(design, config.sections, encoding, entries)
    saved = SavedModel(
        network=network_config(design),
        task=readers.task(),
        preprocessor=readers.preprocessor(),
        weights=weights,
        paired=len(readers.texts) > 1,
    )
    with new_output(folder) as partial:
        write_model_folder(partial, saved, {})
    return {"path": str(folder), "type": design.type, "weights": len(weights), "unused": weights.unused}
